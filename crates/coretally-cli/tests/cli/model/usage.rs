use std::fs;

use super::{json, model, modelling};
use crate::support::{assert_fails, coretally, text};

#[test]
fn a_target_that_is_not_there_lists_those_that_are() {
    let choice = "-p coretally-scenarios --bin scenarios";
    assert_fails(&mut model("--bin other", ""), 2, choice);
    assert_fails(&mut model("--bench other", ""), 2, "no bench target");
}

#[test]
fn a_file_of_tests_that_is_run_as_a_benchmark_says_that_nothing_ran() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = "[package]\nname = 'tests'\nedition = '2024'\n[workspace]";
    fs::create_dir(folder.path().join("benches")).unwrap();
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.path().join("benches/only.rs"), "#[test] fn one() {}").unwrap();
    let run = |arguments: &str| {
        let mut command = modelling(&format!("--bench only --format json {arguments}"));
        command.current_dir(&folder);
        command
    };
    assert_fails(
        &mut run(""),
        1,
        "add `-- --test` to run its #[test] functions",
    );
    assert_fails(&mut run("-- --test other"), 1, "ran nothing");
    run("-- --test --test-threads=1").assert().success();
}

#[test]
fn a_saved_run_is_not_given_the_name_of_another_format() {
    for name in ["run.html", "run.png"] {
        assert_fails(
            &mut model(&format!("--save {name}"), "echo"),
            2,
            "end the name in .json",
        );
    }
}

#[test]
fn a_workload_that_cannot_run_is_refused_before_anything_is_built() {
    for (flags, message) in [
        ("--bin other bench kv", "--bench NAME"),
        ("bench kv --threads 49", "49"),
        ("bench read --memory local,node8", "node 8"),
        ("bench counters --size 1M", "leave --size out"),
        ("bench read --threads 1,2 --budget 1s", "leave --budget out"),
        ("bench read --margin 5%", "for a comparison"),
    ] {
        assert_fails(modelling(flags).env("PATH", ""), 2, message);
    }
}

#[test]
fn bad_costs_are_refused_before_anything_is_built() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("costs.json");
    for (costs, message) in [
        (r#"{"dram": 1}"#, "local_dram"),
        (r#"{"block": 0}"#, "block is 0"),
        (r#"{"Remote-DRAM": -1}"#, "remote_dram is -1"),
        (r#"{"l2": "9"}"#, "l2 is \"9\", which is not a number"),
        (r#"{"l2": -1}"#, "l2 is -1"),
        ("[]", "not a JSON object"),
    ] {
        fs::write(&file, costs).unwrap();
        let flags = format!("--costs {}", file.display());
        assert_fails(&mut model(&flags, "echo"), 1, message);
    }
}

#[test]
fn a_matrix_sets_the_costs_of_memory() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("matrix.json");
    text(coretally("matrix --size 1M --duration 20ms --output").arg(&file));
    let matrix: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let cells = crate::support::list(&matrix["cells"]).iter();
    let mut cycles = cells.map(|cell| crate::support::figure(cell, "latency_ns") * 2.1);
    let costs = &json(&format!("--costs {}", file.display()), "echo")["costs"];
    assert!(
        cycles.any(|cycles| costs["local_dram"] == cycles),
        "{costs}"
    );
}

//! `--threads`, `--pin` and `--memory`, on a program that does not use the library.

use serde_json::Value;

use super::{json, model, modelling};
use crate::support::{assert_fails, coretally, list, text};

#[test]
fn a_program_sees_and_runs_on_the_cpus_of_its_pin() {
    for (flags, expected) in [
        ("--threads 3", "counted [3, 3, 3, 3]\nran on {0, 1, 2}\n"),
        (
            "--threads 3 --pin scatter",
            "counted [3, 3, 3, 3]\nran on {0, 6, 12}\n",
        ),
        ("--pin 47,5", "counted [2, 2, 2, 2]\nran on {5, 47}\n"),
        ("", "counted [48, 48, 48, 48]\n"),
    ] {
        let printed = text(&mut model(flags, "pool"));
        assert!(printed.starts_with(expected), "{flags}: {printed}");
    }
}

#[test]
fn pages_go_where_the_memory_flag_says() {
    let nodes_read = |memory: &str| {
        let run = json(&format!("--pin chip1 --memory {memory}"), "pool");
        let cells = list(&run["cache"]["dram"]).iter();
        let read = cells.filter(|cell| cell["read_bytes"].as_u64() > Some(0));
        Vec::from_iter(read.map(|cell| cell["node"].as_u64().unwrap()))
    };
    assert_eq!(nodes_read("local"), [1]);
    assert_eq!(nodes_read("node5"), [5]);
    assert_eq!(nodes_read("interleave"), [0, 1, 2, 3, 4, 5, 6, 7]);
    let remote = nodes_read("remote");
    assert!(!remote.is_empty() && !remote.contains(&1), "{remote:?}");
}

#[test]
fn several_counts_give_a_curve_in_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.json").display().to_string();
    let run = json(&format!("--threads 1,4,2 --save {file}"), "pool {threads}");
    let column = |key: &str| {
        let points = list(&run["scaling"]["points"]).iter();
        Vec::from_iter(points.map(|point| point[key].as_f64().unwrap()))
    };
    assert_eq!(column("threads_started"), [1.0, 4.0, 2.0]);
    let speedups = column("speedup");
    assert!(
        speedups[0] == 1.0 && 1.7 < speedups[2] && 2.8 < speedups[1],
        "{speedups:?}"
    );
    assert_eq!(list(&run["threads"]).len(), 1 + 4);
    assert!(!run["warnings"].to_string().contains("ignored"));

    let report = |format: &str| text(&mut coretally(&format!("report {file} --format {format}")));
    assert!(report("text").contains("the run with 4 threads"));
    assert_eq!(report("html").matches("class=\"curve\"").count(), 4);
}

#[test]
fn a_program_that_ignores_the_count_is_pointed_out() {
    let is_warned = |run: Value| run["warnings"].to_string().contains("ignored --threads");
    assert!(is_warned(json("--threads 1,2", "pool 3")));
    assert!(is_warned(json("--threads 2", "pool 3")));
    assert!(!is_warned(json("--threads 1,2", "pool")));
}

#[test]
fn a_bad_placement_is_refused_before_anything_is_built() {
    for (flags, message) in [
        ("--threads 49", "49"),
        ("--memory node8", "node 8"),
        ("--pin chip9", "chip"),
        ("--threads 2 bench kv", "write --threads=2 after `bench`"),
    ] {
        assert_fails(modelling(flags).env("PATH", ""), 2, message);
    }
}

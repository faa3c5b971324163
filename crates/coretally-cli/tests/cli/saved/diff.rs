use assert_cmd::assert::Assert;
use serde_json::{Value, json};

use super::{csv_rows, file, sample};
use crate::support::{coretally, list};

/// The sample, with so many ops by each worker in the same time.
fn run(ops: u64) -> Value {
    let mut run = sample("run-1");
    for worker in run["phases"][0]["readings"]["workers"]
        .as_array_mut()
        .unwrap()
    {
        worker["ops"] = ops.into();
    }
    run
}

fn diff(old: &Value, new: &Value, flags: &str) -> Assert {
    let files = [old, new].map(|saved| file(saved.to_string()));
    let mut command = coretally(&format!("diff {flags}"));
    command.args(files.iter().map(|file| file.path())).assert()
}

fn stdout(done: &Assert) -> String {
    String::from_utf8_lossy(&done.get_output().stdout).into()
}

#[track_caller]
fn assert_tells(done: &Assert, message: &str) {
    let errors = String::from_utf8_lossy(&done.get_output().stderr);
    assert!(errors.contains(message), "no {message:?} in: {errors}");
}

#[test]
fn shows_changes_and_claims_no_verdict() {
    let shown = stdout(&diff(&run(1000), &run(800), "").success().stderr(""));
    let row = |name| shown.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(
        row("ops_per_second").ends_with("-20.0%  software"),
        "{shown}"
    );
    assert!(
        row("cycles_per_op").ends_with("+25.0%  estimated"),
        "{shown}"
    );
    assert!(shown.contains("no interval") && !shown.contains("slower"));

    let rows = csv_rows(&stdout(&diff(&run(1000), &run(800), "--format csv")));
    let change: f64 = rows[0]["change"].parse().unwrap();
    assert!(rows[0]["figure"] == "ops_per_second" && (change + 0.2).abs() < 1e-9);
}

#[test]
fn the_gate_trips_only_past_the_threshold_and_only_for_the_worse() {
    for (ops, flags, status) in [
        (950, "5%", 0),
        (949, "5%", 1),
        (2000, "5%", 0),
        (1000, "0", 0),
        (950, "5% --figure cycles_per_op", 1),
        (2000, "5% --figure CYCLES_PER_OP,ns_per_op", 0),
    ] {
        diff(&run(1000), &run(ops), &format!("--threshold {flags}")).code(status);
    }
}

#[test]
fn the_gate_sees_a_role_that_lost_what_another_gained() {
    let [old, new] = [[1000, 1000], [500, 1500]].map(|ops| {
        let mut run = sample("run-1-roles");
        for (worker, ops) in ops.into_iter().enumerate() {
            run["phases"][0]["readings"]["workers"][worker]["ops"] = ops.into();
        }
        run
    });
    assert_tells(&diff(&old, &new, "--threshold 5%").code(1), "mixed/writer");
    diff(
        &old,
        &new,
        "--threshold 5% --only mixed --only mixed/reader",
    )
    .success();
}

#[test]
fn a_tripped_gate_still_gives_its_result() {
    let done = diff(&run(1000), &run(500), "--threshold 5% --format json").code(1);
    assert_tells(
        &done,
        "the gate failed: ops_per_second of \"triad\" went from",
    );
    let result: Value = serde_json::from_str(&stdout(&done)).unwrap();
    assert_eq!(result["gate"]["passed"], false);
    let judged = list(&result["changes"])
        .iter()
        .filter(|change| !change["passed"].is_null());
    assert_eq!(
        Vec::from_iter(judged.map(|change| &change["change"])),
        [-0.5]
    );
}

#[test]
fn a_gate_that_cannot_be_checked_does_not_pass() {
    let (old, gate) = (run(1000), "--threshold 5%");
    let done = diff(&old, &old, &format!("{gate} --figure instructions_per_op")).code(1);
    assert_tells(&done, "no PMU");
    assert_tells(
        &diff(&old, &old, &format!("{gate} --figure cycles")).code(2),
        "cycles_per_op",
    );
    assert_tells(
        &diff(&old, &old, &format!("{gate} --only get")).code(2),
        "triad",
    );

    let mut more = old.clone();
    more["phases"] = vec![old["phases"][0].clone(); 2].into();
    assert_tells(&diff(&more, &old, gate).code(1), "\"triad#2\" is now n/a");
    diff(&more, &old, &format!("{gate} --only triad")).success();
    assert_tells(
        &diff(&old, &more, gate).success(),
        "only the new file has the phase",
    );
}

#[test]
fn a_cost_that_was_zero_trips_the_gate_when_it_appears() {
    let mut new = run(1000);
    new["phases"][0]["readings"]["workers"][0]["blocks"][0][2] = 1.into();
    diff(
        &run(1000),
        &new,
        "--threshold 50% --figure Heap.bytes_allocated_per_op",
    )
    .code(1);
}

#[test]
fn warns_when_machines_settings_or_sources_differ() {
    let mut new = run(1000);
    new["context"]["machine"]["model"] = "Other".into();
    new["context"]["settings"][1]["value"] = "scatter".into();
    for worker in new["phases"][0]["readings"]["workers"]
        .as_array_mut()
        .unwrap()
    {
        worker["events"][0] = worker["events"][3].clone();
        worker["events"][0]["counted"]["source"] = "hardware".into();
    }
    let done = diff(&run(1000), &new, "").success();
    assert_tells(&done, "the machines differ");
    assert_tells(&done, "pin was compact and is scatter");
    assert_tells(
        &done,
        "the sources of cycles_per_op differ: estimated, then hardware",
    );
}

#[test]
fn gates_comparisons_and_matrices_in_each_figure_s_direction() {
    for (name, pointer, figure, more_is_better) in [
        ("compare-1", "/arms/1/speedup", "--figure speedup", true),
        (
            "matrix-1",
            "/cells/0/figures/dram_gib_per_second/value",
            "",
            true,
        ),
        (
            "matrix-1",
            "/cells/0/figures/latency_ns/value",
            "--figure latency_ns",
            false,
        ),
    ] {
        let (less, mut more) = (sample(name), sample(name));
        let value = more.pointer_mut(pointer).unwrap();
        *value = (value.as_f64().unwrap() * 2.0).into();
        let flags = format!("--threshold 5% {figure}");
        diff(&less, &more, &flags).code(i32::from(!more_is_better));
        diff(&more, &less, &flags).code(i32::from(more_is_better));
    }
}

#[test]
fn takes_only_two_of_one_kind() {
    let other = json!({"kind": "topology", "version": 1});
    assert_tells(&diff(&run(1), &other, "").code(1), "give two of one kind");
    assert_tells(
        &diff(&other, &other, "").code(1),
        "its kind is \"topology\"",
    );
}

//! Phases, arms and the set-up of a run.

use super::*;

fn names(run: &Value) -> Vec<(&str, &str)> {
    let parts = list(&run["parts"]).iter();
    let names = parts.map(|part| ["arm", "phase"].map(|key| part[key].as_str().unwrap_or("")));
    names.map(|[arm, phase]| (arm, phase)).collect()
}

#[test]
fn each_view_covers_one_phase_of_one_arm() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.json");
    let run = json(small_machine("bench counters --ops 500 --threads 1,4 --save").arg(&file));
    let arms = list(&run["reports"][0]["arms"]).iter();
    let arms = Vec::from_iter(arms.map(|arm| arm["name"].as_str().unwrap()));
    let phases = |arm| ["shared", "packed", "padded"].map(|phase| (arm, phase));
    let expected = [&[("", "")][..], &phases(arms[0]), &phases(arms[1])].concat();
    assert_eq!(names(&run), expected);

    let view = |view, arm, phase| {
        let mut command = coretally(view);
        command.arg(&file).args(["--arm", arm, "--phase", phase]);
        command
    };
    let false_sharing = |arm, phase| {
        let lines = json(&mut view("lines", arm, phase));
        lines["summary"]["reloads"]["false_sharing"]
            .as_u64()
            .unwrap()
    };
    let packed = false_sharing(arms[1], "packed");
    assert!(packed > 5 * false_sharing(arms[1], "padded"));
    assert!(packed > 5 * false_sharing(arms[0], "packed"));

    // Four timed rounds of four workers, and no round that warms up.
    let blocks = json(&mut view("blocks", arms[1], "shared"));
    let atomics = list(&blocks["blocks"]).iter();
    let atomics = atomics.filter_map(|block| block["atomic_executions"].as_u64());
    assert_eq!(atomics.max(), Some(4 * 4 * 500));
    assert!(text(&mut view("routines", arms[1], "shared")).contains("counters"));
}

#[test]
fn skipping_the_set_up_changes_a_phase_little_and_saving_changes_nothing() {
    let run = |flags: &str| {
        let words = format!("--phase-cycles 10M {flags} bench kv --size 2M");
        json(&mut small_machine(&words))
    };
    let (skipped, whole) = (run(""), run("--whole"));
    assert!(skipped["parts"][0]["skipped_accesses"].as_u64().unwrap() > 0);
    assert_eq!(whole["parts"][0]["skipped_accesses"], 0);
    for name in ["cycles_per_op", "cache-misses_per_op"] {
        let of = |run: &Value| figure(&run["reports"][0]["phases"][0]["all"], name);
        let ratio = of(&skipped) / of(&whole);
        assert!((0.9..1.1).contains(&ratio), "{name}: {ratio}");
    }
    assert_eq!(run("--save /dev/null")["reports"], skipped["reports"]);
}

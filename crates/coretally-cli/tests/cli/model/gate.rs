//! `diff` on modelled runs.

use std::fs;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{json, model};
use crate::confined::{confined, forbidding};
use crate::support::{self, assert_fails, coretally, text};

fn saved(run: &Value) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, run.to_string()).unwrap();
    file
}

/// What `diff` says on standard error, if its gate fails.
fn failure(flags: &str, old: &Value, new: &Value) -> Option<String> {
    let files = [old, new].map(saved);
    let mut command = coretally(&format!("diff {flags}"));
    let output = command
        .args(files.iter().map(|file| file.path()))
        .output()
        .unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        output.status.code(),
        Some(errors.contains("the gate failed").into()),
        "{errors}"
    );
    (!output.status.success()).then_some(errors)
}

#[test]
fn new_sharing_fails_by_default_and_is_named() {
    let [padded, shared, same] =
        ["padded", "arc", "one-field"].map(|name| json("", &format!("sharing {name}")));
    let errors = failure("", &padded, &shared).unwrap();
    assert!(
        errors.contains("false_sharing of \"Turnstile.left\" went from 0 to"),
        "{errors}"
    );
    let errors = failure("", &padded, &same).unwrap();
    assert!(
        errors.contains("transfers of \"Turnstile.entered\"") && !errors.contains("false_sharing"),
        "{errors}"
    );
    assert_eq!(
        failure("--threshold 5% --figure false_sharing", &padded, &same),
        None
    );
    assert_eq!(failure("", &shared, &padded), None);
    let files = [&padded, &shared].map(saved);
    let output = coretally("diff")
        .args(files.iter().map(|file| file.path()))
        .output()
        .unwrap();
    let shown = String::from_utf8(output.stdout).unwrap();
    assert!(
        shown.contains("sharing.rs:") && shown.contains("Move apart"),
        "{shown}"
    );
    assert_eq!(failure("", &shared, &json("--seed 1", "sharing arc")), None);

    let renamed = shared.to_string().replace("Turnstile", "Gate");
    assert_eq!(
        failure("", &shared, &serde_json::from_str(&renamed).unwrap()),
        None
    );
}

/// A run whose phases have these names and ops, and the cache lines of these runs.
fn with_phases(phases: [(&str, u64, &Value); 2]) -> Value {
    let mut run = phases[1].2.clone();
    let part = |(name, ops, run): (&str, u64, &Value)| {
        serde_json::json!({
            "phase": name, "ops": ops, "skipped_accesses": 0,
            "threads": run["threads"], "lines": run["lines"], "cache": run["cache"],
        })
    };
    run["parts"] = phases.map(part).into();
    run
}

#[test]
fn each_phase_is_judged_by_its_own_ops() {
    let [padded, shared] = ["padded", "arc"].map(|name| json("", &format!("sharing {name}")));
    let run = |gets, puts| with_phases([("get", gets, &padded), ("put", puts, &shared)]);
    let old = run(10_000_000, 100_000);
    assert_eq!(failure("", &old, &run(5_000_000, 100_000)), None);
    let errors = failure("", &old, &run(10_000_000, 50_000)).unwrap();
    assert!(
        errors.contains("transfers_per_op of \"put/Turnstile.") && !errors.contains("\"get"),
        "{errors}"
    );
    assert_eq!(failure("--only get", &old, &run(10_000_000, 50_000)), None);

    let only = |phase: &str| {
        let file = saved(&old);
        support::json(coretally(&format!("report --phase {phase}")).arg(file.path()))
    };
    assert_eq!(failure("", &only("put"), &old), None);
    assert!(failure("", &only("put"), &only("get")).is_some());
}

#[test]
fn a_run_that_could_have_no_contention_or_was_cut_short_does_not_pass() {
    let old = json("", "sharing padded");
    assert!(
        failure("", &old, &json("", "echo"))
            .unwrap()
            .contains("no two threads ran")
    );
    let stopped = model("--max-cycles 100k --format json", "sharing padded")
        .output()
        .unwrap();
    let errors = failure("", &old, &serde_json::from_slice(&stopped.stdout).unwrap()).unwrap();
    assert!(errors.contains("did not run to its end"), "{errors}");
}

#[test]
fn runs_on_other_machines_or_with_other_costs_are_refused() {
    let old = json("", "sharing padded");
    let mut slower = old.clone();
    slower["costs"]["atomic"] = 1234.into();
    for (new, cause) in [
        (
            json("--machine xeon-64", "sharing padded"),
            "different modelled machines",
        ),
        (slower, "different costs"),
    ] {
        let files = [&old, &new].map(saved);
        assert_fails(
            coretally("diff").args(files.iter().map(|file| file.path())),
            1,
            cause,
        );
    }
}

#[test]
fn a_file_of_the_first_release_can_be_compared() {
    let path = "tests/samples/model-1.json";
    let shown = text(&mut coretally(&format!("diff {path} {path}")));
    assert!(
        shown.contains("The gate passed") && shown.contains("false_sharing"),
        "{shown}"
    );
}

#[test]
fn data_keeps_its_place_in_a_line_where_addresses_cannot_be_fixed() {
    let offsets =
        |run: &Value| run["lines"]["by_field"]["groups"][0]["members"][0]["offsets"].clone();
    for place in ["stack", "static", "arc"] {
        let scenario = format!("sharing {place}");
        let (fixed, usual) = (json("", &scenario), model("--format json", &scenario));
        for _ in 0..2 {
            let mut command = confined("", forbidding(&[libc::SYS_personality]));
            command.args(usual.get_args());
            command.envs(
                usual
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            );
            let run: Value = serde_json::from_str(&support::text(&mut command)).unwrap();
            assert!(run["warnings"].to_string().contains("personality"));
            assert!(
                offsets(&run).is_array() && offsets(&run) == offsets(&fixed),
                "{place}"
            );
            assert_eq!(
                failure("", &fixed, &run).or(failure("", &run, &fixed)),
                None
            );
        }
    }
}

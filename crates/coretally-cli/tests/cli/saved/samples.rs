//! A kept sample of each kind and version. Samples are added, and never changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use assert_cmd::Command;
use serde_json::Value;

use super::{csv_rows, file, report, sample, sample_path};
use crate::support::{coretally, json, list, text};

/// Later versions may add keys, but must keep every value.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => {
            for (key, then) in fields {
                let path = format!("{path}/{key}");
                let now = now.get(key).unwrap_or_else(|| panic!("{path} is gone"));
                assert_keeps(now, then, &path);
            }
        }
        Value::Array(items) => {
            assert_eq!(list(now).len(), items.len(), "{path}");
            items
                .iter()
                .enumerate()
                .for_each(|(at, then)| assert_keeps(&now[at], then, &format!("{path}/{at}")));
        }
        // The advice on a missing figure may improve.
        _ if path.ends_with("/reason") => assert_eq!(now.is_null(), then.is_null(), "{path}"),
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn every_kept_sample_still_gives_its_figures() {
    let modelled = [
        "model-1",
        "model-1-compare",
        "model-1-run",
        "model-1-parts",
        "machine-1",
    ];
    for name in super::SAMPLES.iter().chain(&modelled) {
        let now = json(coretally("report").arg(sample_path(name)));
        assert_keeps(&now, &sample(name), name);
    }
}

#[test]
fn a_modelled_run_still_serves_every_view() {
    for (command, name, words) in [
        ("report", "model-1", "Move apart: Turnstile.entered"),
        ("lines", "model-1", "Move apart: Turnstile.entered"),
        ("cache", "model-1", "chip 1 L1D"),
        ("routines", "model-1", "scenarios::sharing::count"),
        ("blocks", "model-1", "sharing.rs"),
        ("lines --phase packed", "model-1-parts", "False sharing"),
        ("topology --machine", "machine-1", "2 cores"),
        ("report", "model-1-run", "== read: "),
        ("report", "model-1-compare", "baseline"),
    ] {
        let shown = text(coretally(command).arg(sample_path(name)));
        assert!(shown.contains(words), "{shown}");
    }
    let mut run = sample("model-1-run");
    run["reports"][0]["version"] = 999.into();
    let shown = text(&mut report(&file(run.to_string()), "text"));
    assert!(shown.contains("reports cannot be shown"), "{shown}");
}

#[test]
fn a_modelled_runs_summary_shows_alike_lines_once() {
    let mut run = sample("model-1");
    let lines = run["lines"]["lines"].as_array_mut().unwrap();
    lines.insert(0, lines[0].clone());
    let shown = text(&mut report(&file(run.to_string()), "text"));
    assert_eq!(shown.matches("Move apart").count(), 1, "{shown}");
    assert!(shown.contains("reloads, in 2 lines"), "{shown}");
}

#[test]
fn a_modelled_comparisons_speed_ups_are_modelled() {
    let comparison = file(sample("model-1-compare")["reports"][0].to_string());
    let rows = csv_rows(&text(&mut report(&comparison, "csv")));
    let speedups = rows
        .iter()
        .filter(|row| row["figure"].starts_with("speedup"));
    let sources = BTreeSet::from_iter(speedups.map(|row| &*row["source"]));
    assert_eq!(sources, ["modelled"].into());
}

#[test]
fn regions_are_still_exported_as_they_were() {
    let path = sample_path("run-1-regions");
    for format in ["folded", "sniper", "sniper-full"] {
        let kept = fs::read_to_string(path.with_extension(format)).unwrap();
        assert_eq!(text(&mut report(&path, format)), kept);
    }
}

/// Later versions may add columns and rows.
#[track_caller]
fn assert_keeps_rows(now: &mut Command, name: &str) {
    let kept = fs::read_to_string(sample_path(name).with_extension("csv")).unwrap();
    let now = csv_rows(&text(now));
    for mut row in csv_rows(&kept) {
        row.remove("note");
        let is_same = |now: &BTreeMap<_, _>| row.iter().all(|(c, cell)| now.get(c) == Some(cell));
        assert!(now.iter().any(is_same), "{name} lost {row:?}");
    }
}

#[test]
fn every_kept_sample_still_gives_its_csv_rows() {
    for name in super::SAMPLES {
        assert_keeps_rows(&mut report(&sample_path(name), "csv"), name);
    }
}

#[test]
fn kinds_that_are_never_loaded_are_still_written_as_they_were() {
    let runs = "tests/samples/run-1-roles.json tests/samples/run-1-roles.json";
    for (name, command) in [
        ("topology-1", "topology --machine opteron-48 --threads 2"),
        (
            "diff-1",
            &format!("diff {runs} --threshold 5% --only mixed/reader"),
        ),
    ] {
        assert_keeps(&json(&mut coretally(command)), &sample(name), name);
        assert_keeps_rows(coretally(command).args(["--format", "csv"]), name);
    }
}

/// What they hold depends on the machine.
const VARYING: [&str; 2] = ["/files", "/machine"];

/// Every key with those above it. Which of a figure's keys are there depends on the machine.
fn keys(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| keys(item, path, found)),
        Value::Object(fields) if !fields.contains_key("value") && !VARYING.contains(&path) => {
            for (key, value) in fields {
                let path = format!("{path}/{key}");
                keys(value, &path, found);
                found.insert(path);
            }
        }
        _ => {}
    }
}

#[test]
fn what_doctor_saves_keeps_its_keys() {
    let saved = file("");
    // A busy machine's counters may fail the check, and the file is written all the same.
    coretally("doctor --check --save")
        .arg(saved.path())
        .output()
        .unwrap();
    let live = serde_json::from_slice(&fs::read(&saved).unwrap()).unwrap();
    let (mut now, mut then) = Default::default();
    keys(&live, "", &mut now);
    keys(&sample("doctor-1"), "", &mut then);
    let gone = Vec::from_iter(then.difference(&now));
    assert!(gone.is_empty() && then.len() > 10, "{gone:?}");
}

//! Contended lines in real runs. The judging itself is tested on made-up samples.

use serde_json::Value;

use super::{PROGRAM, Saved};
use crate::support::list;

/// This much CPU time of threads that run side by side gives 600 samples.
const ENOUGH_MS: u64 = 300;

/// The lines and the summary, unless the program itself says that its threads seldom ran at once.
fn lines(mode: &str) -> Option<(Value, String)> {
    let saved = Saved::run("--pin compact --rate 1999", &PROGRAM, mode);
    let (together_ms, summary) = saved.summary.split_once(" ms together\n").unwrap();
    let together_ms: u64 = together_ms.parse().unwrap();
    if together_ms < ENOUGH_MS {
        eprintln!("skipped {mode}: the threads ran at once for only {together_ms} ms");
        return None;
    }
    Some((saved.json("lines")["lines"].clone(), summary.into()))
}

#[test]
fn neighbouring_fields_are_named_wherever_they_lie() {
    for (lines, summary) in ["static", "heap"].into_iter().filter_map(lines) {
        let line = &lines[0];
        assert_eq!(line["sharing"], "false", "{summary}");
        assert!(line["local_transfers"].is_null() && list(&line["samples"]["threads"]).len() == 2);
        for words in [
            "gate.entered",
            "gate.left",
            "profiled.c:",
            "fields of one value",
        ] {
            assert!(summary.contains(words), "no {words:?} in {summary}");
        }
    }
}

#[test]
fn one_counter_is_true_sharing_and_padded_ones_are_none() {
    if let Some((lines, summary)) = lines("same") {
        assert!(
            lines[0]["sharing"] == "true" && summary.contains("padding won't help"),
            "{summary}"
        );
    }
    if let Some((lines, summary)) = lines("padded") {
        assert!(
            list(&lines).is_empty() && summary.contains("none seen"),
            "{summary}"
        );
    }
}

#[test]
fn threads_that_wake_each_other_in_turn_are_not_accused() {
    for flags in ["--rate 997", "--ptrace --rate 499"] {
        let saved = Saved::run(&format!("--pin compact {flags}"), &PROGRAM, "turns");
        let samples = &saved.json("lines")["summary"]["samples"];
        assert!(samples["all"].as_u64() > Some(0), "{}", saved.summary);
        assert_eq!(samples["false_sharing"], 0, "{}", saved.summary);
    }
}

//! Profiles of tests/programs/profiled.c, which `scripts/lab/test` builds for the guest.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::guest::as_nobody;
use crate::support::{coretally, json, list, text};

const PROGRAM: &str = concat!(env!("CARGO_BIN_EXE_coretally"), "-profiled");
const SAVED: &str = "/tmp/profile.json";

/// Profiles a mode of the program as an ordinary user, and returns the summary.
pub(crate) fn profile(flags: &str, mode: &str) -> String {
    let mut command = as_nobody(&format!("profile --save {SAVED} {flags} {PROGRAM} {mode}"));
    fs::set_permissions(PROGRAM, fs::Permissions::from_mode(0o755)).unwrap();
    text(&mut command)
}

/// A view of the latest profile.
pub(crate) fn view(name: &str) -> Value {
    json(coretally(name).arg(SAVED))
}

/// The latest profile's share of samples in the stacks that have these frames, as in `main;outer`.
pub(crate) fn share_in(frames: &str) -> f64 {
    let folded = text(coretally("routines --format folded").arg(SAVED));
    let stacks = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let samples = |frames| -> f64 {
        let matching = stacks.clone().filter(|(stack, _)| stack.contains(frames));
        matching.map(|(_, n)| n.parse::<f64>().unwrap()).sum()
    };
    samples(frames) / samples("")
}

/// Checks that the mode `stream` has all its memory on node 0. `flags` pin it to chip 1.
pub(crate) fn assert_streams_from_afar(flags: &str) {
    profile(&format!("{flags} --memory node0"), "stream");
    let profile = view("report");
    let memory = &profile["memory"];
    let mut mappings = list(&memory["mappings"]).iter();
    let buffer = mappings.find(|row| row["name"].as_str().unwrap().contains("MiB at"));
    let buffer = buffer.unwrap_or_else(|| panic!("no buffer in {memory}"));
    assert_eq!(buffer["remote_samples"], buffer["samples"], "{memory}");

    let cells = list(&memory["cells"]);
    assert!(cells.iter().all(|cell| cell["chip"] == 1), "{memory}");
    let to_node_0 = cells.iter().find(|cell| cell["node"] == 0).unwrap();
    let stacks = list(&profile["routines"]["stacks"]).iter();
    let by_routine: u64 = stacks
        .map(|stack| stack["remote_samples"].as_u64().unwrap())
        .sum();
    assert_eq!(to_node_0["samples"], by_routine);
}

//! Runs each example as a user would.

use std::process::Command;

#[track_caller]
fn assert_prints(program: &str, expected: &[&str]) {
    let mut command = Command::new(program);
    let output = command.env("CORETALLY_DURATION", "50ms").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    for part in expected {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[test]
fn map() {
    assert_prints(
        env!("CARGO_BIN_EXE_map"),
        &["== get:", "cycles/op", "worker 0"],
    );
}

#[test]
fn bandwidth() {
    assert_prints(
        env!("CARGO_BIN_EXE_bandwidth"),
        &["from chip", "Buffers of", " GiB/s: "],
    );
}

#[test]
fn counters() {
    let expected = [
        "on all cores",
        "of chip",
        "chips' means",
        "depth 7",
        "(software)",
    ];
    assert_prints(env!("CARGO_BIN_EXE_counters"), &expected);
}

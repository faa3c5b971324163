use std::path::PathBuf;

use assert_cmd::Command;
use serde_json::Value;

/// The command with these words as its first arguments.
pub(crate) fn coretally(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_coretally"));
    command.args(words.split_whitespace());
    command
}

#[track_caller]
pub(crate) fn text(command: &mut Command) -> String {
    String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap()
}

#[track_caller]
pub(crate) fn json(command: &mut Command) -> Value {
    serde_json::from_str(&text(command.args(["--format", "json"]))).unwrap()
}

/// Checks that it fails with this status, says this on standard error, and prints no result.
#[track_caller]
pub(crate) fn assert_fails(command: &mut Command, status: i32, message: &str) {
    let assertion = command.assert().code(status).stdout("");
    let errors = String::from_utf8_lossy(&assertion.get_output().stderr);
    assert!(errors.contains(message), "no {message:?} in: {errors}");
}

#[track_caller]
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
pub(crate) fn figure(row: &Value, name: &str) -> f64 {
    let figure = &row["figures"][name];
    figure["value"]
        .as_f64()
        .unwrap_or_else(|| panic!("{name} is {figure}"))
}

/// A path in the public data.
pub(crate) fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CORETALLY_DATA").expect("CORETALLY_DATA")).join(path)
}

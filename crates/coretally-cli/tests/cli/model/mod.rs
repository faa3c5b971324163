//! `coretally model`, on the programs in `scenarios/` and on the built-in workloads. The first test
//! that needs either builds it.

mod contention;
mod faults;
mod gate;
mod library;
mod lines;
mod locks;
mod machines;
mod placement;
mod routines;
mod tests;
mod threads;
mod usage;
mod waits;

use std::path::Path;

use assert_cmd::Command;

use crate::support::coretally;

/// The command with these flags, by default on `opteron-48`.
fn modelling(flags: &str) -> Command {
    let mut command = coretally("model");
    command.env(
        "CORETALLY_CACHE",
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"),
    );
    // A backtrace reads the process's mappings, and those include the probe's.
    command.env_remove("RUST_BACKTRACE");
    if !flags.contains("--machine") {
        command.args(["--machine", "opteron-48"]);
    }
    command.args(flags.split_whitespace());
    command
}

/// The same, on the scenario that these words choose.
fn model(flags: &str, scenario: &str) -> Command {
    let mut command = modelling(&format!("--locked -p coretally-scenarios {flags}"));
    command.arg("--").args(scenario.split_whitespace());
    command
}

fn json(flags: &str, scenario: &str) -> serde_json::Value {
    let mut command = model(&format!("{flags} --format json"), scenario);
    serde_json::from_str(&crate::support::text(&mut command)).unwrap()
}

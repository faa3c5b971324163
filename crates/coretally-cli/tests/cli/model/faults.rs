use std::path::Path;

use assert_cmd::Command;

use super::model;
use crate::support::{assert_fails, text};

#[test]
fn the_answers_are_those_of_real_threads() {
    let on_48 = text(&mut model("", "answers"));
    // Without the command, the probe stands aside.
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../coretally/release/scenarios");
    let native = text(Command::new(built).arg("answers"));
    assert!(native.contains("locks 17997000 17997000\n"), "{native}");
    assert!(on_48.starts_with(&native), "{on_48}");
    assert!(text(&mut model("--machine pu:2", "answers")).starts_with(&native));
}

#[test]
fn arguments_arrive_as_they_are() {
    let words = ["two words", "$HOME;*", "--seed", ""];
    let printed = text(model("", "echo").args(words));
    assert!(printed.starts_with(&format!("{words:?}\n")), "{printed}");
}

#[test]
fn a_bad_end_is_the_programs() {
    for (fault, message) in [
        ("panic", "the program scenarios panicked"),
        ("exit", "the program scenarios exited with status 7"),
        ("abort", "the program scenarios crashed (signal: 6"),
    ] {
        assert_fails(&mut model("", &format!("fault {fault}")), 1, message);
    }
}

#[test]
fn a_deadlock_names_its_threads_and_calls() {
    for message in [
        "(left) waits in futex under",
        "lock_contended at",
        "faults.rs:",
    ] {
        assert_fails(&mut model("", "fault deadlock"), 1, message);
    }
}

#[test]
fn a_call_that_is_not_covered_is_named() {
    assert_fails(
        &mut model("", "fault pipe"),
        1,
        "thread 1 (reader) waits in read",
    );
}

#[test]
fn an_endless_loop_is_stopped() {
    let stopped = model("--max-cycles 1000000", "fault spin").assert().code(1);
    assert!(String::from_utf8_lossy(&stopped.get_output().stderr).contains("--max-cycles"));
}

#[test]
fn a_sleep_takes_virtual_time() {
    assert!(text(&mut model("", "fault sleep")).starts_with("slept for 3600 s"));
}

use super::model;
use crate::support::{assert_fails, text};

#[test]
fn the_answers_are_those_of_real_threads() {
    let native = include_str!("../../../../../scenarios/tests/answers.txt");
    for machine in ["opteron-48", "pu:2"] {
        let modelled = text(&mut model(&format!("--machine {machine}"), "answers"));
        assert!(modelled.starts_with(native), "{modelled}");
    }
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
        "deadlock in the program scenarios",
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
        &mut model("", "fault flock"),
        1,
        "thread 1 (second) waits in flock",
    );
}

#[test]
fn real_waits_that_end_are_no_fault() {
    assert!(text(&mut model("", "fault slow")).starts_with("2\n"));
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

//! The tests of `coretally model` expect what an ordinary build prints.

use std::process::Command;

#[test]
fn the_answers_are_those_on_file() {
    let mut program = Command::new(env!("CARGO_BIN_EXE_scenarios"));
    let printed = program.arg("answers").output().unwrap().stdout;
    assert_eq!(
        String::from_utf8(printed).unwrap(),
        include_str!("answers.txt")
    );
}

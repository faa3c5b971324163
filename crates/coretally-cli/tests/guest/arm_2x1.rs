//! The command on two Arm chips of one core, a node each.

use crate::guest::*;
use crate::profiled::{assert_streams_from_afar, profile, view};

#[test]
fn profile_tells_false_sharing_from_true_and_from_none() {
    let _level = Changed::paranoid(2);
    let summary = profile("--pin 0,1", "static");
    assert_eq!(view("lines")["lines"][0]["sharing"], "false", "{summary}");
    for words in ["gate.entered", "gate.left", "profiled.c:"] {
        assert!(summary.contains(words), "no {words:?} in {summary}");
    }
    assert!(
        !view("report")["warnings"]
            .to_string()
            .contains("no debug information")
    );

    let summary = profile("--pin 0,1", "same");
    assert_eq!(view("lines")["lines"][0]["sharing"], "true", "{summary}");
    let summary = profile("--pin 0,1", "padded");
    assert!(summary.contains("False sharing: none seen"), "{summary}");
}

#[test]
fn profile_finds_the_node_of_a_programs_memory() {
    let _level = Changed::paranoid(2);
    assert_streams_from_afar("--pin 1");
}

//! What is refused, and what is read with a warning.

use std::fs;

use super::recordings::{Turns, make_perf_data};
use crate::support::assert_fails;

#[test]
fn flags_that_make_no_sense_are_wrong_usage() {
    let turns = Turns::new();
    for (words, message) in [
        ("cache --l1d-size 3K", "not a power of two"),
        ("cache --cores 0", "0 cores"),
        ("cache --warmup-fraction 2", "from 0 to 1"),
        (
            "cache --machine opteron-48 --ll-size 1M",
            "cannot be used with",
        ),
        ("cache --config a.conf --cores 2", "cannot be used with"),
        ("cache --machine opteron-48 --cores 49", "only 48"),
        ("cache --memory node1", "no such node"),
        ("lines --sort size", "total, local, remote"),
        ("routines --sort size", "cycles, instructions"),
    ] {
        assert_fails(&mut turns.run(words), 2, message);
    }
}

#[test]
fn files_of_another_kind_are_refused_by_name() {
    let turns = Turns::new();
    make_perf_data(&turns.path("perf.data"), "");
    fs::write(
        turns.path("cycle.conf"),
        "num_cores 1\nA { core 0 size 1K assoc 2 parent A }",
    )
    .unwrap();
    turns.run("blocks -o saved.json").assert().success();
    for (words, message) in [
        ("cache nothing", "nothing: "),
        ("lines symbols", "symbols"),
        ("blocks perf.data", "`coretally lines`"),
        ("lines saved.json", "`coretally report`"),
        ("lines trace --symbols nothing", "nothing: "),
        ("cache trace --config cycle.conf", "cycle.conf, line 2"),
        ("cache trace --miss-file no/folder.gz", "no/folder.gz"),
    ] {
        assert_fails(&mut turns.bare(words), 1, message);
    }
}

#[test]
fn what_is_read_in_part_says_so() {
    let turns = Turns::new();
    make_perf_data(&turns.path("perf.data"), "");
    let whole = fs::read(turns.path("trace/0.trace")).unwrap();
    fs::write(turns.path("cut.trace"), &whole[..1000]).unwrap();
    for (words, message) in [
        ("blocks cut.trace", "cut.trace, entry"),
        ("cache trace --skip-refs 1M", "nothing is counted"),
        ("routines trace --warmup-refs 1M", "during the warm-up"),
        ("lines perf.data --cores 2", "flags are ignored"),
    ] {
        let output = turns.bare(words).assert().success().get_output().clone();
        let warnings = String::from_utf8_lossy(&output.stderr);
        assert!(warnings.contains(message), "{words}: {warnings}");
    }
}

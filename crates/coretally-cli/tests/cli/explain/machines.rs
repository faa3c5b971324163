//! The hierarchies that traces run on.

use std::fs;

use serde_json::{Value, json};

use super::recordings::{Turns, column, find};
use crate::support::{data, json, list};

const TWO_CHIPS: &str = "num_cores 2
    A { core 0 size 1K assoc 2 parent LA }  LA { size 8K assoc 2 }
    B { core 1 size 1K assoc 2 parent LB }  LB { size 8K assoc 2 }";

#[test]
fn a_placement_decides_which_node_each_chip_reads() {
    let turns = Turns::new();
    fs::write(turns.path("two.conf"), TWO_CHIPS).unwrap();
    for hierarchy in [
        ["--config", "two.conf"],
        ["--machine", "pack:2 numa:1 core:1 pu:1"],
    ] {
        let nodes = |memory| {
            let report = json(
                turns
                    .run("cache")
                    .args(["--memory", memory])
                    .args(hierarchy),
            );
            column(&report["dram"], "node")
        };
        // The first thread touches every page first.
        assert_eq!(nodes("local"), json!([0, 0]));
        assert_eq!(nodes("remote"), json!([1, 1]));
        assert_eq!(nodes("node1"), json!([1, 1]));
        assert_eq!(nodes("interleave"), json!([0, 1, 0, 1]));
    }
}

#[test]
fn a_machine_without_caches_gets_the_usual_ones() {
    let report = json(
        Turns::new()
            .run("cache")
            .args(["--machine", "pack:2 core:1 pu:2"]),
    );
    let names = ["L1D0", "L1D1", "L1I0", "L1I1", "L2_0", "L2_1"];
    assert_eq!(column(&report["caches"], "name"), json!(names));
}

#[test]
fn smt_siblings_share_their_caches() {
    let machine = ["--machine", "l2:1 l1d:2 core:1 pu:2"];
    let turns = Turns::new();
    let shared = |pin| {
        let report = json(turns.run("lines").args(["--pin", pin]).args(machine));
        list(&report["lines"]).len()
    };
    assert_eq!((shared("smt"), shared("compact")), (0, 1));
}

#[test]
fn flags_change_a_configuration_or_a_machine() {
    let turns = Turns::new();
    fs::write(turns.path("two.conf"), TWO_CHIPS).unwrap();
    let flags = "--coherence --replace-policy fifo --data-prefetcher nextline --cpu-scheduling";
    for (hierarchy, first) in [("--config two.conf", "A"), ("--machine opteron-48", "L1D0")] {
        let report = json(&mut turns.run(&format!("cache {hierarchy} {flags}")));
        let cache = find(&report["caches"], "name", first);
        assert_eq!(cache["replacement"], "FIFO");
        assert!(cache["prefetch_misses"] != 0 && cache["write_invalidations"] != 0);
        assert_eq!(report["cores"][1]["cpus"], json!([6]));
    }
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn every_public_machine_runs_a_trace() {
    let turns = Turns::new();
    let files = data("machines").read_dir().unwrap();
    let files = Vec::from_iter(files.map(|file| file.unwrap().path()).filter(|path| {
        path.extension().is_some_and(|end| end == "xml") && !path.ends_with("cxlmem+dax.v3.xml")
    }));
    assert!(files.len() > 10);
    for file in files {
        let report = json(
            turns
                .run("cache --memory interleave")
                .arg("--machine")
                .arg(&file),
        );
        let first = list(&report["caches"]).iter().filter(|c| c["level"] == 1);
        let count = |cache: &Value, key| cache[key].as_u64().unwrap();
        let accesses: u64 = first.map(|c| count(c, "hits") + count(c, "misses")).sum();
        assert_eq!(accesses, 500, "{file:?}");
    }
}

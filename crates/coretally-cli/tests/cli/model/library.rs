//! The library on a modelled machine, through the built-in workloads.

mod parts;
mod tokio;

use coretally::Compare;
use serde_json::Value;

use super::modelling;
use crate::support::{coretally, figure, json, list, text};

/// The runtime's own dirty lines are pushed out too.
const TOLERANCE: f64 = 0.015;
const CHIPS: u64 = 8;
/// What the six workers of a chip read in 32 ops of 16 KiB.
const BYTES_PER_CHIP: f64 = (6 * 32 * (16 << 10)) as f64;
/// Two chips whose caches hold little, so that little must be set up.
const SMALL: &str =
    "pack:2 [numa(memory=1073741824)] l2:1(size=262144) l1d:2(size=32768) core:1 pu:1";

fn run(flags: &str) -> Value {
    json(&mut modelling(flags))
}

fn small_machine(words: &str) -> assert_cmd::Command {
    let mut command = modelling("--machine");
    command.arg(SMALL).args(words.split_whitespace());
    command
}

/// Below twice the last level, which is 80M, a worker that is out of step finds its array there.
/// This size is not a whole number of ops, and they must still be of 16 KiB.
fn stream(memory: &str) -> Value {
    let run = run(&format!(
        "bench read --size 100M --ops 32 --memory {memory}"
    ));
    run["reports"][0]["phases"][0].clone()
}

/// The share of what it read that each chip took from each node.
fn shares(phase: &Value) -> [[f64; 8]; 8] {
    let mut shares = [[0.0; 8]; 8];
    for cell in list(&phase["dram"]) {
        assert_eq!(cell["source"], "modelled");
        let [chip, node, bytes] = ["chip", "node", "bytes"].map(|key| cell[key].as_u64().unwrap());
        shares[chip as usize][node as usize] = bytes as f64 / BYTES_PER_CHIP;
    }
    shares
}

#[test]
fn a_streams_matrix_is_the_arithmetic() {
    type Share = fn(usize, usize) -> f64;
    let expected: [(_, Share); 3] = [
        ("local", |chip, node| f64::from(chip == node)),
        ("interleave", |_, _| 1.0 / CHIPS as f64),
        ("node0", |_, node| f64::from(node == 0)),
    ];
    let [local, interleave, node0] = expected.map(|(memory, share)| {
        let phase = stream(memory);
        for (chip, row) in shares(&phase).iter().enumerate() {
            let is_right = |node: usize| (row[node] - share(chip, node)).abs() < TOLERANCE;
            assert!((0..8).all(is_right), "{memory}, chip {chip}: {row:?}");
        }
        figure(&phase["all"], "cycles_per_op")
    });
    // One controller serves every chip.
    assert!(local < interleave && 2.0 * interleave < node0);

    // All other nodes are equally far, and are dealt out evenly.
    let remote = shares(&stream("remote"));
    for n in 0..8 {
        let (from, to) = (
            remote[n].iter().sum(),
            remote.iter().map(|row| row[n]).sum(),
        );
        let is_whole = |share: f64| (share - 1.0).abs() < TOLERANCE;
        assert!(
            remote[n][n] < TOLERANCE && is_whole(from) && is_whole(to),
            "{remote:?}"
        );
    }
}

#[test]
fn a_comparison_ranks_local_first() {
    let run = run(
        "--phase-cycles 10M bench read --threads 12 --size 15M --memory local,remote,interleave,node0",
    );
    let arms = list(&run["reports"][0]["arms"]);
    let verdicts = Vec::from_iter(arms.iter().map(|arm| arm["verdict"].as_str().unwrap()));
    assert_eq!(
        verdicts,
        ["baseline", "slower", "slower", "slower"],
        "{}",
        run["reports"][0]["arms"][1]["speedup"]
    );
    // The workers fill chips 0 and 1.
    for (arm, share) in arms.iter().zip([0.0, 1.0, 0.875]) {
        let found = figure(arm, "cross_chip_dram_share");
        assert!((found - share).abs() < TOLERANCE, "{found} for {share}");
    }
    assert_eq!(list(&arms[0]["rounds"]).len() + 1, Compare::MODELLED_ROUNDS);
}

#[test]
fn no_arm_runs_twice_in_a_row() {
    let flags = "--phase-cycles 1M bench counters --threads 1,2,3";
    let output = small_machine(flags).output().unwrap();
    let progress = String::from_utf8_lossy(&output.stderr);
    let arms = progress
        .lines()
        .filter_map(|line| line.split_once(" of 15: "));
    let threads = String::from_iter(arms.map(|(_, name)| &name[..1]));
    assert_eq!(threads, "123".repeat(Compare::MODELLED_ROUNDS));
}

fn sources<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    found.extend(value.get("source"));
    let fields = value.as_object().into_iter().flat_map(|map| map.values());
    fields
        .chain(value.as_array().into_iter().flatten())
        .for_each(|v| sources(v, found));
}

#[test]
fn a_phase_by_duration_is_bounded_and_all_its_figures_are_modelled() {
    let run = run("--phase-cycles 4800000 bench chase --size 192K --latency");
    let (report, mut found) = (&run["reports"][0], Vec::new());
    sources(report, &mut found);
    found.dedup();
    assert_eq!(found, ["modelled"]);
    assert!(run["warnings"].to_string().contains("--phase-cycles"));

    let phase = &report["phases"][0];
    assert_eq!(
        (list(&phase["workers"]).len(), list(&phase["chips"]).len()),
        (48, 8)
    );
    let all = &phase["all"];
    let cycles = figure(all, "cycles_per_op") * all["ops"].as_f64().unwrap();
    assert!((4.5e6..5.5e6).contains(&cycles), "{cycles}");
    assert!((figure(all, "ticks_per_op") / figure(all, "ns_per_op") - 2.1).abs() < 0.02);
    assert!(all["figures"]["instructions_per_op"]["value"].is_null());
}

#[test]
fn every_workload_runs_and_passes_its_own_check() {
    let streams = ["read", "write", "copy", "triad", "chase"].map(|name| (name, name));
    for (name, last_phase) in [("kv --size 256K", "update"), ("counters", "padded")]
        .into_iter()
        .chain(streams)
    {
        let run = json(&mut small_machine(&format!(
            "--phase-cycles 2M bench {name}"
        )));
        let phase = list(&run["reports"][0]["phases"]).last().unwrap();
        assert_eq!(phase["name"], last_phase);
        assert!(figure(&phase["all"], "cycles_per_op") > 1.0, "{phase}");
    }
}

#[test]
fn a_workload_shows_its_report_and_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.json");
    let shown = text(small_machine("bench counters --ops 2000 --seed 3 --save").arg(&file));
    assert!(shown.contains("== packed: 8,000 ops"), "{shown}");
    assert!(
        shown.contains("bench counters --ops=2000") && shown.contains("seed 3"),
        "{shown}"
    );
    assert_eq!(text(coretally("report").arg(&file)), shown);
    assert!(text(coretally("lines").arg(&file).arg("--phase=packed")).contains("counters.rs"));
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn any_xml_machine_will_do() {
    let xml = crate::support::data("machines/48amd64-4pa2n6c-sparse.xml");
    let flags = format!("--phase-cycles 1000000 --machine {}", xml.display());
    let run = run(&format!("{flags} bench counters"));
    let report = &run["reports"][0];
    let cpus = Vec::from_iter(
        list(&report["phases"][0]["workers"])
            .iter()
            .map(|w| &w["cpu"]),
    );
    let topology = json(coretally("topology --machine").arg(xml));
    assert_eq!(cpus, Vec::from_iter(list(&topology["workers"])));
    assert_eq!(list(&report["warnings"]).len(), 1, "{}", report["warnings"]);
}

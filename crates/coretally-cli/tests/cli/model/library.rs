use serde_json::Value;

use super::json;
use crate::support::{figure, list};

/// The runtime's own dirty lines are pushed out too.
const TOLERANCE: f64 = 0.015;
const CHIPS: u64 = 8;
/// What the six workers of a chip read in the `stream` scenario.
const BYTES_PER_CHIP: f64 = (6 * (2 << 20)) as f64;

/// The share of what it read that each chip took from each node.
fn shares(memory: &str) -> [[f64; 8]; 8] {
    let run = json("", &format!("stream {memory}"));
    let mut shares = [[0.0; 8]; 8];
    for cell in list(&run["reports"][0]["phases"][1]["dram"]) {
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
    for (memory, share) in expected {
        for (chip, row) in shares(memory).iter().enumerate() {
            let is_right = |node: usize| (row[node] - share(chip, node)).abs() < TOLERANCE;
            assert!((0..8).all(is_right), "{memory}, chip {chip}: {row:?}");
        }
    }
    // All other nodes are equally far, and are dealt out evenly.
    let remote = shares("remote");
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
    let run = json("--phase-cycles 40000000", "placements");
    let arms = list(&run["reports"][0]["arms"]);
    let verdicts = Vec::from_iter(arms.iter().map(|arm| arm["verdict"].as_str().unwrap()));
    assert_eq!(
        verdicts,
        ["baseline", "slower", "slower", "slower"],
        "{}",
        run["reports"][0]["arms"][1]["speedup"]
    );
    let speedups = Vec::from_iter(arms.iter().map(|arm| arm["speedup"].as_f64().unwrap()));
    assert!(speedups[3] < speedups[2] / 2.0, "{speedups:?}");
}

fn sources<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    found.extend(value.get("source"));
    let fields = value.as_object().into_iter().flat_map(|map| map.values());
    (fields.chain(value.as_array().into_iter().flatten())).for_each(|v| sources(v, found));
}

#[test]
fn a_phase_by_duration_is_bounded_and_all_its_figures_are_modelled() {
    let run = json("--phase-cycles 4800000", "regions");
    let (report, mut found) = (&run["reports"][0], Vec::new());
    sources(report, &mut found);
    found.dedup();
    assert_eq!(found, ["modelled"]);
    assert!(report["warnings"].to_string().contains("--phase-cycles"));

    let phase = &report["phases"][0];
    assert_eq!(
        (list(&phase["workers"]).len(), list(&phase["chips"]).len()),
        (48, 8)
    );
    let all = &phase["all"];
    let cycles = figure(all, "cycles_per_op") * all["ops"].as_f64().unwrap();
    assert!((4.5e6..5.5e6).contains(&cycles), "{cycles}");
    assert!((figure(all, "ticks_per_op") / figure(all, "ns_per_op") - 2.5).abs() < 0.02);
    assert!(all["figures"]["instructions_per_op"]["value"].is_null());
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn any_xml_machine_will_do() {
    let xml = crate::support::data("machines/48amd64-4pa2n6c-sparse.xml");
    let flags = format!("--phase-cycles 1000000 --machine {}", xml.display());
    let run = json(&flags, "regions");
    let report = &run["reports"][0];
    let cpus = Vec::from_iter(
        list(&report["phases"][0]["workers"])
            .iter()
            .map(|w| &w["cpu"]),
    );
    let topology = crate::support::json(crate::support::coretally("topology --machine").arg(xml));
    assert_eq!(cpus, Vec::from_iter(list(&topology["workers"])));
    assert_eq!(list(&report["warnings"]).len(), 1, "{}", report["warnings"]);
}

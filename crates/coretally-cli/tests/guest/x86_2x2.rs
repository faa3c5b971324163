//! Two chips of two cores, a node each: CPUs 0-1 and 2-3. No PMU.

use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::guest::*;
use crate::pages::*;
use crate::profiled::assert_streams_from_afar;
use crate::support::{assert_fails, coretally, figure, json, list, text};

#[test]
fn pages_lie_where_the_placement_says() {
    assert_placements(
        &[0, 3],
        &[
            ("local", &[&[0], &[1]]),
            ("remote", &[&[1], &[0]]),
            ("interleave", &[&[0, 1]]),
            ("node1", &[&[1]]),
        ],
    );
}

#[test]
fn declared_traffic_goes_from_each_chip_to_the_other_node() {
    let run = json(coretally(READ).args(["--memory", "remote"]));
    let cells = list(&run["phases"][0]["dram"]).iter();
    let cells = cells.map(|cell| format!("{}>{} {}", cell["chip"], cell["node"], cell["bytes"]));
    assert_eq!(Vec::from_iter(cells), ["0>1 1048576", "1>0 1048576"]);
}

#[test]
fn a_copy_between_vecs_goes_from_each_chip_to_the_nodes_that_hold_them() {
    const BYTES: usize = 4 << 20;
    let runtime = coretally::Runtime::pinned().pin("0,3".parse().unwrap());
    let on_node_1 = runtime.clone().memory("node1".parse().unwrap());
    let from = on_node_1.place(|| vec![1_u8; BYTES]).unwrap();
    let report = runtime.ops(2).run(|worker| {
        let mut to = vec![2_u8; BYTES];
        worker.measure("copy", || {
            to.copy_from_slice(&from);
            worker.add_bytes(&from, BYTES as u64);
            worker.add_bytes(&to, BYTES as u64);
        });
    });
    let report = report.unwrap();
    println!("{report}");
    let cells = report.phases()[0].dram().into_iter();
    let mib = |bytes: u64| (bytes as f64 / 1048576.0).round();
    let cells = cells.map(|cell| (cell.chip.0, cell.node.unwrap().0, mib(cell.bytes)));
    let cells = Vec::from_iter(cells.filter(|cell| cell.2 > 0.0));
    assert_eq!(cells, [(0, 0, 8.0), (0, 1, 8.0), (1, 1, 16.0)]);
    assert!(report.to_string().contains("to node 0"));
}

#[test]
fn a_stat_block_lies_on_its_workers_node() {
    assert_stat_blocks_stay_near("0-3");
    assert_stat_blocks_stay_near("3,0");
}

#[test]
fn a_cpuset_confines_workers_and_pages() {
    let cpuset = [("cpuset.cpus", "1-2"), ("cpuset.mems", "1")];
    let run = json(&mut in_group(&cpuset, READ));
    assert_eq!(homes_in(&run), [(1, vec![1]), (2, vec![1])]);
    assert_says(&run["warnings"], "node 0 has no memory");
    let mut elsewhere = in_group(&cpuset, "bench read --memory node0");
    assert_fails(&mut elsewhere, 2, "the allowed nodes are 1");
    let mut elsewhere = in_group(&cpuset, "bench read --pin 0");
    assert_fails(&mut elsewhere, 2, "the allowed CPUs are 1-2");
}

#[test]
fn numactl_confines_workers_and_pages() {
    let mut command = under("numactl --membind 1 --physcpubind 0,3", READ);
    let found = homes(command.args(["--memory", "interleave"]));
    assert_eq!(found, [(0, vec![1]), (3, vec![1])]);
}

#[test]
fn a_preferred_node_confines_nothing() {
    let mut command = under("numactl --preferred 1 --physcpubind 0,3", READ);
    assert_eq!(homes(&mut command), [(0, vec![0]), (3, vec![1])]);
}

#[test]
fn offline_cpus_get_no_workers_even_cpu_0() {
    let _offline = [Changed::offline(0), Changed::offline(2)];
    let run = json(&mut with_controllers(READ));
    assert_eq!(homes_in(&run), [(1, vec![0]), (3, vec![1])]);
    assert_eq!(list(&run["phases"][0]["dram"])[0]["source"], "hardware");
}

#[test]
fn a_buffer_too_large_for_its_node_or_group_is_refused() {
    let mut command = coretally("bench read --size 300M --memory node1");
    assert_fails(&mut command, 1, "does not fit: node 1");
    let mut command = in_group(&[("memory.max", "32M")], "bench read --size 64M");
    assert_fails(&mut command, 1, "control group");
}

/// The stand-in reads one line each nanosecond, on each chip, with or without workers.
#[test]
fn the_memory_controllers_give_each_chips_traffic() {
    let words = "bench read --size 1M --pin 2,3 --duration 500ms";
    let run = json(&mut with_controllers(words));
    let phase = &run["phases"][0];
    let cells = list(&phase["dram"]);
    let counted = &phase["readings"]["pmu"]["controllers"]["instances"];
    assert_eq!((cells.len(), list(counted).len()), (2, 4));
    for (chip, cell) in cells.iter().enumerate() {
        assert!(cell["chip"] == chip && cell["node"].is_null(), "{cell}");
        assert!(cell["source"] == "hardware" && cell["method"] == "controllers");
        let raw = &counted[2 * chip]["reading"]["counted"];
        let enabled_ns = |end: &str| raw[end]["enabled_ns"].as_f64().unwrap();
        let lines = cell["read_bytes"].as_f64().unwrap() / 64.0;
        assert_near(lines, enabled_ns("end") - enabled_ns("start"), 0.1);
        assert!(lines >= phase["span_ns"].as_f64().unwrap());
    }
    let rate = |cell: &Value| cell["gib_per_second"].as_f64().unwrap();
    let dram = "dram_gib_per_second";
    assert_near(
        figure(&phase["all"], dram),
        cells.iter().map(rate).sum(),
        1e-9,
    );
    assert_near(figure(&phase["chips"][0], dram), rate(&cells[1]), 1e-9);
    assert_says(&phase["workers"][0]["figures"][dram], "a whole chip");
    assert!(phase["readings"]["workers"][0]["buffers"][0]["moved"].as_u64() > Some(0));

    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, run.to_string()).unwrap();
    let shown = text(coretally("report").arg(saved.path()));
    assert!(shown.contains("served by chip 0") && shown.contains("the whole machine"));
}

/// The stand-in's writes are page faults, in MiB of 64-byte lines.
#[test]
fn a_shared_event_has_its_scale_and_unit() {
    let event = "uncore_imc/cas_count_write/";
    let words = format!("bench kv --size 512K --ops 1 --pin 0 --events {event},page-faults");
    let load = &json(&mut with_controllers(&words))["phases"][0];
    let name = format!("{event}_per_op");
    let faults = figure(&load["chips"][0], &name) * f64::from(1 << 14);
    let own_faults = figure(&load["all"], "page-faults_per_op");
    assert!(own_faults > 0.0 && (1.0..2.0).contains(&(faults / own_faults)));
    assert_says(&load["all"]["figures"][&name], "in MiB");
}

#[test]
fn the_self_check_sees_that_the_stand_in_is_no_memory_controller() {
    let limit = [("memory.max", "24M")];
    let honest = json(&mut in_group(&limit, "doctor --check"));
    assert_eq!(honest["checks"][2]["verdict"], "not_counted");

    let wrapper = format!("{} ; {STAND_IN}", enter_group(&limit));
    let mut command = under(&wrapper, "doctor --check --format json");
    let assertion = command.assert().code(1);
    let findings: Value = serde_json::from_slice(&assertion.get_output().stdout).unwrap();
    let wrong = list(&findings["checks"]).iter().filter(|check| {
        check["verdict"] == "too_high" && check["name"].to_string().contains("controllers")
    });
    let chips: Vec<_> = wrong.map(|check| &check["chip"]).collect();
    assert_eq!(chips, [0, 0, 1, 1]);
}

#[test]
fn without_a_pmu_no_privilege_is_asked_for() {
    let _level = Changed::paranoid(3);
    let findings = json(&mut as_nobody("doctor"));
    assert_eq!(ability(&findings, "cycles")["source"], "estimated");
    assert_says(&ability(&findings, "cycles")["reason"], "no PMU");
    assert_says(&ability(&findings, "DRAM per chip")["reason"], "a VM");
    assert_eq!(ability(&findings, "page-faults")["source"], "software");
}

#[test]
fn heap_arms_are_placed_rightly_or_flagged() {
    crate::heap::assert_placed_rightly_or_flagged("0,2");
}

#[test]
fn plain_runs_are_placed_rightly_or_warn() {
    crate::heap::assert_plain_runs_are_placed_rightly_or_warn();
}

#[test]
fn freed_pages_are_placed_anew() {
    crate::heap::assert_freed_pages_are_placed_anew();
}

#[test]
fn the_built_in_workloads_use_no_old_pages() {
    for words in [READ, "bench kv --size 2M --ops 100"] {
        for memory in ["local", "remote", "interleave"] {
            let run = json(coretally(words).args(["--memory", memory]));
            let warnings = run["warnings"].to_string();
            assert!(!warnings.contains("did not hold"), "{memory}: {warnings}");
        }
    }
}

#[test]
fn a_buffer_whose_pages_moved_is_reported() {
    for is_moved in [false, true] {
        let runtime = coretally::Runtime::pinned().threads(1);
        let report = runtime.run(|worker| {
            let buffer = worker.buffer(1 << 16, 1_u8);
            worker.measure_once("move", || move_to(&buffer[0], i32::from(is_moved)));
        });
        let warnings = report.unwrap().warnings().concat();
        assert_eq!(warnings.contains("pages moved"), is_moved, "{warnings}");
    }
}

#[test]
fn the_matrix_shows_the_firmwares_distances() {
    let matrix = json(&mut coretally("matrix --size 512K --duration 100ms"));
    let cells = list(&matrix["cells"]);
    let is_near = cells.iter().map(|cell| cell["distance"] == 10);
    assert!(is_near.eq([true, false, false, true]), "{matrix}");
    assert!(cells.iter().all(|cell| figure(cell, "latency_ns") > 0.0));
}

/// A comparison runs its command sixteen times, which takes too long here. These are its two arms.
#[test]
fn stat_puts_a_programs_pages_on_the_local_or_the_remote_node() {
    let fill = "dd if=/dev/zero of=/dev/null bs=1M count=1";
    for (memory, node, other) in [("local", "1", "0"), ("remote", "0", "1")] {
        let words = format!("stat --format json --pin node1 --memory {memory} -- {fill}");
        let run: Value = serde_json::from_str(&text(&mut as_nobody(&words))).unwrap();
        let program = &run["phases"][0]["readings"]["program"];
        let bytes = |node| program["bytes_by_node"]["Ok"][node].as_u64().unwrap_or(0);
        assert!(
            bytes(node) >= 1 << 20 && bytes(other) < 1 << 17,
            "{program}"
        );
        assert_eq!(list(&program["cpu_nodes"]), [1]);
    }
    assert_fails(
        &mut coretally("stat --pin scatter --memory remote true"),
        2,
        "pin it to one node",
    );
}

#[test]
fn stat_watches_a_process_on_a_chip_that_it_may_not_use_itself() {
    let mut shell = Command::new("numactl");
    shell.args(["-N1", "-m1", "sh", "-c", "echo; read line"]);
    let mut shell = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let words = format!(
        "stat --format json --interval 50ms --duration 100ms --pid {}",
        shell.id()
    );
    let mut command = under(&format!("{STAND_IN} numactl -N0"), &words);
    let run: Value = serde_json::from_str(&text(&mut command)).unwrap();
    shell.wait().unwrap();
    let phase = &run["phases"][0];
    assert_eq!(phase["workers"][0]["chip"], 1);
    assert_eq!(list(&phase["readings"]["program"]["cpu_nodes"]), [1]);
    for row in list(&phase["timeline"]) {
        assert!(figure(row, "dram_gib_per_second") >= 0.0);
    }
}

#[test]
fn profile_finds_the_node_of_a_programs_memory() {
    assert_streams_from_afar("--pin 2");
    assert_streams_from_afar("--pin 2 --ptrace");
}

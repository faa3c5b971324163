//! The command on one Arm CPU with an emulated PMU. An instruction takes two cycles.

use std::fs;

use serde_json::Value;

use crate::guest::*;
use crate::profiled::{profile, share_in, view};
use crate::support::{coretally, figure, json, list, text};

/// The difference between a long run and a short one leaves out the set-up, which perf sees too.
#[test]
fn counts_agree_with_perf_stat() {
    let both = |ops| {
        let words = format!("bench chase --size 4K --ops {ops} --events instructions:u");
        let perf = "perf stat -x, -o /tmp/perf.csv -e instructions:u";
        let all = &json(&mut under(perf, &words))["phases"][0]["all"];
        let csv = fs::read_to_string("/tmp/perf.csv").unwrap();
        let line = csv.lines().find(|line| line.contains("instructions"));
        let perfs: f64 = line.unwrap().split(',').next().unwrap().parse().unwrap();
        let ours = figure(all, "instructions:u_per_op") * all["ops"].as_f64().unwrap();
        (ours, perfs)
    };
    let (short, long) = (both(1000), both(1_000_000));
    assert_near(long.0 - short.0, long.1 - short.1, 0.001);
}

#[test]
fn an_ordinary_user_gets_the_right_advice_at_each_level() {
    let needs = [
        ("instructions", 2),
        ("kernel mode", 1),
        ("DRAM per chip", 0),
    ];
    for level in -1..=4 {
        let _level = Changed::paranoid(level);
        let findings = json(&mut under(&format!("{STAND_IN} {AS_NOBODY}"), "doctor"));
        for (name, needed) in needs {
            let ability = ability(&findings, name);
            assert_eq!(
                ability["source"] == "hardware",
                level <= needed,
                "{ability}"
            );
            if level > needed {
                assert_says(&ability["reason"], &format!("paranoid={needed}"));
                let is_not_enough = ability["reason"].to_string().contains("not enough");
                assert_eq!(is_not_enough, level >= 3);
            }
        }

        let run = json(&mut as_nobody("bench chase --size 4K --ops 1000"));
        let cycles = &run["phases"][0]["all"]["figures"]["cycles_per_op"];
        let source = if level <= 2 { "hardware" } else { "estimated" };
        assert_eq!(cycles["source"], source);
        assert_eq!(cycles["note"] == "user mode only", level == 2);
    }
}

#[test]
fn doctor_names_the_setting_for_user_space_reads() {
    let _access = Changed::file("/proc/sys/kernel/perf_user_access", 0);
    let findings = json(&mut coretally("doctor"));
    assert_says(ability(&findings, "user-space reads"), "perf_user_access=1");
}

#[test]
fn the_self_check_passes_instructions_and_sees_the_emulators_slow_cycles() {
    let mut command = in_group(&[("memory.max", "24M")], "doctor --check --format json");
    let assertion = command.assert().code(1);
    let findings: Value = serde_json::from_slice(&assertion.get_output().stdout).unwrap();
    let verdicts = list(&findings["checks"]).iter().map(|c| &c["verdict"]);
    assert_eq!(
        Vec::from_iter(verdicts),
        ["agrees", "too_high", "not_counted"]
    );
}

#[test]
fn running_out_of_descriptors_costs_only_figures() {
    let events = Vec::from_iter((0..20).map(|n| format!("cpu/inst_retired,name=i{n}/")));
    let mut command = under("ulimit -n 12;", "bench chase --size 4K --ops 9 --events");
    let run = json(command.arg(events.join(",")));
    assert_says(&run["phases"][0]["all"]["figures"], "ulimit -n");
}

#[test]
fn the_neon_kernels_give_right_results() {
    for workload in ["read", "write", "copy", "triad"] {
        let run = json(coretally("bench --size 96K --ops 2").arg(workload));
        assert_says(&run["context"]["labels"]["kernel"], "NEON");
    }
}

#[test]
fn stat_counts_the_instructions_of_a_program_and_its_children() {
    let script = "for n in 1 2 3; do seq 20000 | md5sum; done >/dev/null";
    let perf = "stat -x, -e instructions:u -o /tmp/perf.csv sh -c".split(' ');
    text(assert_cmd::Command::new("perf").args(perf).arg(script));
    let csv = fs::read_to_string("/tmp/perf.csv").unwrap();
    let line = csv.lines().find(|line| line.contains("instructions"));
    let truth: f64 = line.unwrap().split(',').next().unwrap().parse().unwrap();

    let _level = Changed::paranoid(2);
    let mut command = as_nobody("stat --format json -- sh -c");
    let run: Value = serde_json::from_str(&text(command.arg(script))).unwrap();
    let all = &run["phases"][0]["all"];
    assert_eq!(all["figures"]["instructions_per_op"]["source"], "hardware");
    assert_near(figure(all, "instructions_per_op"), truth, 0.001);
}

/// The program spends 300 ms in `major` and 100 ms in `minor`.
#[test]
fn profile_has_routines_and_blocks_by_the_pmu_or_else_with_ptrace() {
    for (level, method) in [(1, "pmu"), (2, "pmu"), (3, "ptrace")] {
        let _level = Changed::paranoid(level);
        let summary = profile("--rate 997", "work");
        assert_eq!(view("report")["sampling"]["method"], method);
        assert_near(share_in("main;outer;major;spin"), 0.75, 0.05);
        assert_near(share_in("main;outer;minor;spin"), 0.25, 0.15);

        let hottest = &view("blocks")["blocks"][0];
        assert_eq!(hottest["code"]["symbol"], "spin", "{summary}");
        assert_near(hottest["coverage"].as_f64().unwrap(), 0.75, 0.05);
        assert_says(&hottest["disassembly"], "ldr");
    }
}

#[test]
fn profile_counts_the_cycles_that_the_program_took() {
    let _level = Changed::paranoid(2);
    profile("", "work");
    let sampling = &view("report")["sampling"];
    let number = |name| sampling[name].as_f64().unwrap();
    // The emulated core runs at 1 GHz.
    assert_near(number("samples") * number("period_cycles"), 400e6, 0.05);
}

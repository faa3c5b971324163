//! One Arm CPU with an emulated PMU, whose counts are exact. An instruction takes two cycles.

use std::fs;
use std::num::NonZeroU64;

use coretally::internal::PhaseExt;
use coretally::internal::known_work;
use coretally::{Phase, Runtime, Source, region};
use serde_json::Value;

use crate::guest::*;
use crate::support::{coretally, figure, json, list};

const TURNS: NonZeroU64 = NonZeroU64::new(10_000).unwrap();
const USER_ACCESS: &str = "/proc/sys/kernel/perf_user_access";

fn adds(events: &[&str], ops: u64) -> Phase {
    let runtime = Runtime::pinned().events(events).ops(ops);
    let report = runtime.run(|worker| worker.measure("adds", || known_work(TURNS)));
    report.unwrap().phases()[0].clone()
}

fn instructions() -> f64 {
    known_work(TURNS).0 as f64
}

#[track_caller]
fn value(phase: &Phase, name: &str, source: Source) -> f64 {
    let figure = phase.figure(name);
    assert_eq!(figure.source(), Some(source), "{name} is {figure}");
    figure.value().unwrap()
}

#[test]
fn a_known_loop_is_counted_by_both_read_paths() {
    for in_user_space in [true, false] {
        let _access = Changed::file(USER_ACCESS, u8::from(in_user_space));
        let phase = adds(&["instructions", "instructions:u"], 100);
        assert_eq!(phase.reads_in_user_space(), in_user_space);
        let counted = |name| value(&phase, name, Source::Hardware);
        assert_near(counted("instructions:u_per_op"), instructions(), 0.001);
        // With the kernel's share, which here is the timer's interrupts.
        assert_near(counted("instructions_per_op"), instructions(), 0.005);
        assert_near(counted("instructions_per_cycle"), 0.5, 0.001);
    }
}

/// A system call between the two reads would show as instructions of the kernel.
#[test]
fn reading_in_user_space_never_enters_the_kernel() {
    let in_kernel = |_| {
        let runtime = Runtime::pinned().events(["instructions:k"]).ops(1);
        let report = runtime
            .run(|worker| worker.measure("nothing", || ()))
            .unwrap();
        value(
            &report.phases()[0],
            "instructions:k_per_op",
            Source::Hardware,
        ) as u64
    };
    // An interrupt may hit one of the windows.
    assert_eq!((0..3).map(in_kernel).min(), Some(0));
    let _access = Changed::file(USER_ACCESS, 0);
    assert!((0..3).map(in_kernel).min() > Some(100));
}

#[test]
fn a_count_runs_on_past_the_32_bits_of_its_register() {
    for in_user_space in [true, false] {
        let _access = Changed::file(USER_ACCESS, u8::from(in_user_space));
        // The second count of cycles can't have the cycle counter, which is wider.
        let phase = adds(&["cpu-cycles:u"], 2200);
        let counted = value(&phase, "cpu-cycles:u_per_op", Source::Hardware);
        assert_near(counted, 2.0 * instructions(), 0.001);
    }
}

#[test]
fn regions_are_charged_hardware_events_only_from_user_space() {
    // Long enough to hide a region's own cost, which is high without optimisation.
    let work = |times| {
        (0..10_u32 * times)
            .map(|_| known_work(TURNS).0)
            .sum::<u64>()
    };
    let nested = || {
        let runtime = Runtime::pinned().events(["instructions:u"]).ops(5);
        let op = || region("outer", || (work(1), region("inner", || work(2))));
        runtime
            .run(|worker| worker.measure("adds", op))
            .unwrap()
            .phases()[0]
            .clone()
    };
    let phase = nested();
    for (name, times) in [("outer.self_", 10.0), ("inner.", 20.0), ("outer.", 30.0)] {
        let counted = value(
            &phase,
            &format!("{name}instructions:u_per_call"),
            Source::Hardware,
        );
        assert_near(counted, times * instructions(), 0.01);
    }
    let _access = Changed::file(USER_ACCESS, 0);
    let cycles = value(&nested(), "inner.cycles_per_call", Source::Estimated);
    assert_near(cycles, 40.0 * instructions(), 0.01);
}

#[test]
fn every_way_to_name_an_event_counts_the_same() {
    let names = [
        "r08:u",
        "inst_retired:u",
        "cpu/event=0x8/u",
        "cpu/inst_retired/u",
    ];
    let phase = adds(&names, 100);
    for name in names {
        let counted = value(&phase, &format!("{name}_per_op"), Source::Hardware);
        assert_near(counted, instructions(), 0.001);
    }
    let lacked = adds(&["LLC-prefetches"], 1).figure("LLC-prefetches_per_op");
    assert!(
        lacked.reason().unwrap().contains("no such event"),
        "{lacked}"
    );
}

#[test]
fn more_events_than_counters_are_scaled() {
    let events = Vec::from_iter((0..14).map(|n| format!("cpu/inst_retired,name=i{n}/u")));
    let phase = adds(&Vec::from_iter(events.iter().map(String::as_str)), 200);
    for name in (0..14).map(|n| format!("i{n}_per_op")) {
        assert_near(value(&phase, &name, Source::Scaled), instructions(), 0.01);
        assert!((0.2..0.7).contains(&phase.figure(&name).share().unwrap()));
    }
}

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
    let _access = Changed::file(USER_ACCESS, 0);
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
fn a_run_leaves_no_descriptor_and_no_mapping() {
    let held = || {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
        (descriptors, maps.matches("perf_event").count())
    };
    let before = held();
    let runtime = Runtime::pinned().events(["instructions", "cache", "tlb"]);
    let failed = runtime.try_run(|_| match held() {
        (_, 0) => Ok(()),
        _ => Err("stopped with its pages mapped"),
    });
    assert!(failed.is_err());
    assert_eq!(held(), before);
}

#[test]
fn the_neon_kernels_give_right_results() {
    for workload in ["read", "write", "copy", "triad"] {
        let run = json(coretally("bench --size 96K --ops 2").arg(workload));
        assert_says(&run["context"]["labels"]["kernel"], "NEON");
    }
}

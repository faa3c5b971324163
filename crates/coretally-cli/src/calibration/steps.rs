//! Times the small steps that the model has costs for.

use std::collections::BTreeMap;
use std::hint::{black_box, spin_loop};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::Result;
use coretally::system::Cpu;
use coretally::{Figure, Machine, Source, Worker};

use super::Bench;
use super::memory::{cache_latency, ns_per_op};
use super::transfers::Line;

const PAGE_BYTES: usize = 4096;
/// More than `malloc` ever keeps for reuse, so that the pages are new.
const FRESH_BYTES: usize = 64 << 20;
const WAKE_UPS: usize = 200;
/// Time for the other thread to fall asleep.
const FALLING_ASLEEP: Duration = Duration::from_micros(50);

/// The clock speed in GHz, and the nanoseconds of each step.
pub(super) fn measure(
    bench: &mut Bench,
    machine: &Machine,
) -> Result<(Figure, BTreeMap<String, Figure>)> {
    bench.progress.stage("atomics, system calls and caches");
    let report = bench.on(&[&machine.cpus[0]])?.run(alone)?;
    bench.note_if_disturbed(&report);
    let phases = report.phases();
    let mut steps = BTreeMap::from_iter(phases.iter().map(|p| (p.name().into(), ns_per_op(p))));
    let (cycles, ns) = (phases[0].figure("cycles_per_op"), ns_per_op(&phases[0]));
    let ghz = cycles
        .value()
        .zip(ns.value())
        .map_or(f64::NAN, |(cycles, ns)| cycles / ns);
    let ghz = cycles.with_value(ghz);
    for level in [2, 3] {
        steps.insert(format!("l{level}"), cache_latency(bench, machine, level)?);
    }
    let figures = match neighbours(machine) {
        Some(cpus) => together(bench, cpus)?,
        None => [(); 3].map(|()| Figure::unavailable("only one core could be used")),
    };
    let names = ["contended_atomic", "wake_call", "wake_up"];
    steps.extend(names.map(String::from).into_iter().zip(figures));
    Ok((ghz, steps))
}

/// The first CPU, and the nearest one of another core.
pub(super) fn neighbours(machine: &Machine) -> Option<[&Cpu; 2]> {
    let first = machine.cpus.first()?;
    Some([
        first,
        machine.cpus.iter().find(|cpu| cpu.core != first.core)?,
    ])
}

fn alone(worker: &Worker) {
    let word = AtomicU64::new(0);
    let word = black_box(&word);
    worker.measure("atomic", || word.fetch_add(1, Relaxed));
    worker.measure("forwarding", || word.store(word.load(Relaxed) + 1, Relaxed));
    worker.measure("pause", spin_loop);
    worker.measure("system_call", thread::yield_now);
    let mut kept = None;
    worker.measure("library_call", || {
        kept = kept
            .take()
            .map_or_else(|| Some(black_box(Box::new(0_u64))), |_freed| None);
    });
    let mut fresh = vec![0_u8; FRESH_BYTES];
    worker.measure_once("page_fault", || {
        fresh
            .iter_mut()
            .step_by(PAGE_BYTES)
            .for_each(|byte| *black_box(byte) = 1);
        worker.add_ops((FRESH_BYTES / PAGE_BYTES) as u64);
    });
}

/// The nanoseconds of a contended addition, of a call that wakes a thread, and of its waking.
fn together(bench: &mut Bench, cpus: [&Cpu; 2]) -> Result<[Figure; 3]> {
    let (line, waking) = (Line(AtomicU64::new(0)), Waking::default());
    let report = bench.on(&cpus)?.run(|worker| {
        worker.measure("contended_atomic", || line.0.fetch_add(1, Relaxed));
        match worker.index() {
            0 => waking.wake(),
            _ => waking.sleep(),
        }
    })?;
    bench.note(&report);
    let contended = report.phases()[0].figure("ops_per_second");
    let times = waking.times.into_inner().unwrap_or_default();
    let [call, wake_up] = [0, 1].map(|which| {
        let mut times = Vec::from_iter(times.iter().map(|pair| pair[which]));
        times.sort();
        let median = times.get(times.len() / 2).map(Duration::as_nanos);
        Figure::new(median.map_or(f64::NAN, |ns| ns as f64), Source::Software)
    });
    let ns = contended.value().map_or(f64::NAN, |rate| 1e9 / rate);
    Ok([contended.with_value(ns), call, wake_up])
}

#[derive(Default)]
struct Waking {
    sleeper: OnceLock<Thread>,
    /// How often the sleeper has been told to wake, and how often it has.
    asked: AtomicUsize,
    woken: AtomicUsize,
    /// For each wake-up, the time of the call and the time until the sleeper ran.
    times: Mutex<Vec<[Duration; 2]>>,
}

impl Waking {
    fn wake(&self) {
        let sleeper = self.sleeper.wait();
        let once = |turn: usize| {
            let start = Instant::now();
            while start.elapsed() < FALLING_ASLEEP {}
            let start = Instant::now();
            self.asked.store(turn, Release);
            sleeper.unpark();
            let call = start.elapsed();
            while self.woken.load(Acquire) < turn {}
            [call, start.elapsed()]
        };
        let times = (1..=WAKE_UPS).map(once).collect();
        if let Ok(mut kept) = self.times.lock() {
            *kept = times;
        }
    }

    fn sleep(&self) {
        self.sleeper.get_or_init(thread::current);
        for turn in 1..=WAKE_UPS {
            while self.asked.load(Acquire) < turn {
                thread::park();
            }
            self.woken.store(turn, Release);
        }
    }
}

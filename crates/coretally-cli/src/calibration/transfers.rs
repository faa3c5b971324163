//! Times a cache line's transfer between each pair of CPUs, by passing it to and fro.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use coretally::Machine;

use super::Bench;

/// All pairs together take at most this many times as long as one other measurement.
const MEASUREMENTS: u32 = 100;
const ROUND_TRIPS: u32 = 100;
const LEAST_BATCHES: usize = 3;
const PING: u64 = 0;
const PONG: u64 = 1;
const STOP: u64 = 2;

/// Some processors fetch lines in pairs.
#[repr(align(128))]
pub(super) struct Line(pub(super) AtomicU64);

enum Job {
    Answer(Arc<Line>),
    /// Time the transfers to each CPU that is listed before this one.
    Lead,
    End,
}

/// Nanoseconds from each CPU to each that is listed before it. One pair runs at a time.
pub(super) fn measure(bench: &mut Bench, machine: &Machine) -> Result<Vec<Vec<f64>>> {
    bench.progress.stage("transfers between CPUs");
    let count = machine.cpus.len();
    let pairs = (count * (count - 1) / 2).max(1) as u32;
    let each = (bench.duration * MEASUREMENTS / pairs).min(bench.duration * 5);
    let (senders, receivers): (Vec<Sender<Job>>, Vec<Mutex<Receiver<Job>>>) = (0..count)
        .map(|_| mpsc::channel())
        .map(|(sender, receiver)| (sender, Mutex::new(receiver)))
        .unzip();
    // The receivers outlive the run, so no send can fail.
    let send = |to: usize, job: Job| _ = senders[to].send(job);
    let rows = Vec::from_iter((0..count).map(|_| OnceLock::new()));
    send(0, Job::Lead);
    let runtime = bench.on(&Vec::from_iter(&machine.cpus))?;
    let report = runtime.run(|worker| {
        let (own, jobs) = (worker.index(), receivers[worker.index()].lock());
        let time_to = |other: usize| {
            let line = Arc::new(Line(AtomicU64::new(PING)));
            send(other, Job::Answer(line.clone()));
            lead(&line.0, each)
        };
        worker.measure_once("transfers", || {
            for job in jobs.iter().flat_map(|jobs| jobs.iter()) {
                match job {
                    Job::Answer(line) => answer(&line.0),
                    Job::Lead => {
                        rows[own].get_or_init(|| Vec::from_iter((0..own).map(time_to)));
                        match own + 1 < count {
                            true => send(own + 1, Job::Lead),
                            false => (0..count).for_each(|to| send(to, Job::End)),
                        }
                    }
                    Job::End => break,
                }
            }
        });
    })?;
    bench.note_if_disturbed(&report);
    Ok(rows.into_iter().filter_map(OnceLock::into_inner).collect())
}

/// The median of the batches, so that one in which a thread was interrupted does not count.
fn lead(line: &AtomicU64, duration: Duration) -> f64 {
    let batch = || {
        let start = Instant::now();
        for _ in 0..ROUND_TRIPS {
            while line.compare_exchange(PONG, PING, Relaxed, Relaxed).is_err() {}
        }
        start.elapsed().as_nanos() as f64 / f64::from(2 * ROUND_TRIPS)
    };
    // The first batch waits for the other thread to wake.
    batch();
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < LEAST_BATCHES || start.elapsed() < duration {
        times.push(batch());
    }
    line.store(STOP, Relaxed);
    times.sort_by(f64::total_cmp);
    (times[times.len() / 2] * 10.0).round() / 10.0
}

fn answer(line: &AtomicU64) {
    while line.compare_exchange(PING, PONG, Relaxed, Relaxed) != Err(STOP) {}
}

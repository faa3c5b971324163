//! The latency of a transfer, and the latency and bandwidth of memory.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::on_each;

const ROUND_TRIPS: u32 = 500;
/// For each thread that reads. They are in no cache, since no thread has used them.
const BYTES: usize = 4 << 20;
const PAGE_BYTES: usize = 4096;
const LINE_BYTES: usize = 64;

/// Nanoseconds one way, when two CPUs pass a flag to and fro.
pub(super) fn transfer(cpus: &[usize]) -> f64 {
    static FLAG: CachePadded<AtomicBool> = CachePadded::new(AtomicBool::new(false));
    FLAG.store(false, Relaxed);
    let times = on_each(cpus, |index| {
        let pass = |turns: u32| {
            for _ in 0..turns {
                while FLAG
                    .compare_exchange(index == 1, index == 0, Relaxed, Relaxed)
                    .is_err()
                {}
            }
        };
        pass(10);
        let start = Instant::now();
        pass(ROUND_TRIPS);
        start.elapsed()
    });
    times[0].as_nanos() as f64 / f64::from(2 * ROUND_TRIPS)
}

/// Pages on this CPU's node. They are never freed, so that no later data gets their addresses.
fn placed(cpu: usize, bytes: usize) -> &'static [u8] {
    let place = |_| {
        let pages = vec![0_u8; bytes].leak();
        pages
            .iter_mut()
            .step_by(PAGE_BYTES)
            .for_each(|byte| *black_box(byte) = 1);
        &*pages
    };
    on_each(&[cpu], place)[0]
}

/// Nanoseconds for a load by the second CPU from the node of the first.
pub(super) fn latency(cpus: &[usize]) -> f64 {
    let data = placed(cpus[0], BYTES);
    let time = |_| {
        let (start, mut at, mut loads) = (Instant::now(), PAGE_BYTES / 2, 0);
        while let Some(&byte) = data.get(at) {
            at += PAGE_BYTES + usize::from(byte);
            loads += 1;
        }
        start.elapsed().as_nanos() as f64 / f64::from(loads)
    };
    on_each(&cpus[1..], time)[0]
}

/// GB/s that the other CPUs read from the node of the first.
pub(super) fn bandwidth(cpus: &[usize]) -> f64 {
    let data = placed(cpus[0], BYTES * (cpus.len() - 1));
    let spans = on_each(&cpus[1..], |index| {
        let (start, own) = (Instant::now(), &data[index * BYTES..][..BYTES]);
        black_box(
            own.iter()
                .step_by(LINE_BYTES)
                .fold(0, |all, byte| all | byte),
        );
        (start, Instant::now())
    });
    let (start, end) = (
        spans.iter().map(|s| s.0).min(),
        spans.iter().map(|s| s.1).max(),
    );
    data.len() as f64 / (end.expect("a reader") - start.expect("a reader")).as_nanos() as f64
}

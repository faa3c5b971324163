//! What the process holds, and whether that grows.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coretally::{Field, snapshot};

/// Kept by the allocator.
pub(crate) static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

const WARM_UP_ROUNDS: usize = 100;

/// Each amount with its name, and by how much it may grow without a leak: the C library keeps some
/// stacks and heaps for later threads, and an ended thread is listed for a moment longer.
fn footprint() -> [(&'static str, usize, usize); 6] {
    let heap_bytes = HEAP_BYTES.load(Relaxed);
    let read = |file| fs::read_to_string(format!("/proc/self/{file}")).unwrap();
    let status = |key| {
        let status = read("status");
        let mut words = status.split_whitespace().skip_while(|&word| word != key);
        words.nth(1).unwrap().parse().unwrap()
    };
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    let records = snapshot().all_cores(Field::TICKS).unwrap().count();
    [
        ("heap bytes", heap_bytes, 256),
        ("resident KiB", status("RssAnon:"), 1024),
        ("mappings", read("maps").lines().count(), 16),
        ("descriptors", descriptors, 0),
        ("threads", status("Threads:"), 8),
        ("records", records, 4),
    ]
}

/// Calls `round` with each number up to `rounds`.
#[track_caller]
pub(crate) fn assert_flat(rounds: usize, round: impl Fn(usize)) {
    (0..WARM_UP_ROUNDS).for_each(&round);
    let before = footprint();
    (WARM_UP_ROUNDS..rounds).for_each(&round);
    for ((name, before, slack), (_, after, _)) in before.into_iter().zip(footprint()) {
        println!("{rounds} rounds: {name} went from {before} to {after}");
        assert!(after <= before + slack, "{name} grew");
    }
}

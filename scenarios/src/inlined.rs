//! Functions that are inlined into one loop, and do known shares of its work.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[inline(never)]
pub(crate) fn run() {
    let cell = AtomicU64::new(0);
    for _ in 0..10_000 {
        once(black_box(&cell));
        thrice(&cell);
    }
}

#[inline(always)]
fn once(cell: &AtomicU64) {
    cell.fetch_add(1, Relaxed);
}

#[inline(always)]
fn thrice(cell: &AtomicU64) {
    cell.fetch_add(1, Relaxed);
    cell.fetch_xor(2, Relaxed);
    cell.fetch_sub(3, Relaxed);
    called(cell);
}

#[inline(never)]
fn called(cell: &AtomicU64) {
    black_box(cell);
}

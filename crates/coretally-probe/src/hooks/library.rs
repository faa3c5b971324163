//! What the `coretally` library asks of the probe. It finds these functions by name, and may be of
//! another release, so neither a name nor its meaning may change.

use std::ffi::c_void;
use std::slice;

use coretally_model::timing::Overlap;

use crate::carrier::enter;

/// The modelled cycles in a nanosecond; 0 where the calling thread is not modelled.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_ghz() -> f64 {
    enter().map_or(0.0, |inside| inside.setup.costs.ghz)
}

/// The nanoseconds that the workers of a phase by duration get, all together.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_phase_ns() -> u64 {
    enter().map_or(u64::MAX, |inside| {
        (inside.setup.phase_cycles as f64 / inside.setup.costs.ghz) as u64
    })
}

/// Writes as many of the calling thread's readings as there is room for, and counts them all: its
/// clock, the counts below, and then a node's number and its bytes for each node.
#[unsafe(no_mangle)]
unsafe extern "C" fn coretally_v1_read(words: *mut u64, room: usize) -> usize {
    let Some(inside) = enter() else { return 0 };
    let runner = &inside.me.runner;
    let counts = &runner.counts;
    let fixed = [
        runner.clock.cycles(),
        runner.busy().cycles(),
        counts.loads,
        counts.stores,
        counts.l1_misses,
        counts.llc_accesses,
        counts.llc_misses,
        counts.local_transfers,
        counts.remote_transfers,
        counts.page_faults,
        inside.me.waits,
    ];
    let nodes = runner.dram_bytes();
    let cells = nodes
        .iter()
        .flat_map(|&(node, bytes)| [node.0.into(), bytes]);
    // SAFETY: the library passes a slice's pointer and length.
    let words = unsafe { slice::from_raw_parts_mut(words, room) };
    (words.iter_mut().zip(fixed.into_iter().chain(cells))).for_each(|(to, word)| *to = word);
    fixed.len() + 2 * nodes.len()
}

/// Makes loads overlap fully or not at all, and tells whether they overlapped before.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_overlap(fully: bool) -> bool {
    let overlap = if fully { Overlap::Full } else { Overlap::None };
    enter().is_some_and(|mut inside| {
        std::mem::replace(&mut inside.machine.overlap, overlap) == Overlap::Full
    })
}

/// Calls `make`, unmodelled, and keeps the JSON document whose pointer and length it gives.
#[unsafe(no_mangle)]
unsafe extern "C" fn coretally_v1_keep(
    make: unsafe extern "C" fn(*mut c_void, &mut usize) -> *const u8,
    argument: *mut c_void,
) {
    let Some(mut inside) = enter() else { return };
    let mut length = 0;
    // SAFETY: the library's function takes its argument, and gives bytes that outlive this call.
    let text = unsafe {
        let start = make(argument, &mut length);
        slice::from_raw_parts(start, length)
    };
    inside.discard_tallies();
    inside.documents.push(String::from_utf8_lossy(text).into());
}

/// Takes all dirty lines as written back.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_clean() {
    if let Some(mut inside) = enter() {
        inside.clean_caches();
    }
}

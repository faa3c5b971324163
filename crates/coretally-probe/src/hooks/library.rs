//! The functions that the `coretally` library calls. The library finds them by name, and may be of
//! another release, so their names and meanings must never change.

use std::ffi::c_void;
use std::slice;

use coretally_core::probe::{MakeJson, ReadWords, Register, Row};
use coretally_model::timing::Overlap;

use crate::executor::enter;

const _: [ReadWords; 2] = [coretally_v1_read, coretally_v1_read_others];
const _: [Register; 2] = [coretally_v1_arm, coretally_v1_phase];

/// The modelled clock rate in GHz, or 0 if the calling thread is not modelled.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_ghz() -> f64 {
    enter().map_or(0.0, |sim| sim.setup.costs.ghz)
}

/// The virtual nanoseconds that the workers of a timed phase share between them.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_phase_ns() -> u64 {
    enter().map_or(u64::MAX, |sim| {
        (sim.setup.phase_cycles as f64 / sim.setup.costs.ghz) as u64
    })
}

/// Writes the calling thread's [`Row`], as far as there is room. Returns its whole length in words.
#[unsafe(no_mangle)]
unsafe extern "C" fn coretally_v1_read(words: *mut u64, room: usize) -> usize {
    let Some(sim) = enter() else { return 0 };
    // SAFETY: the library passes a slice's pointer and length.
    unsafe { write(words, room, sim.current.totals().words()) }
}

/// Like `coretally_v1_read`, but with a row for each CPU. A row sums what all threads have done on
/// that CPU while they were not excluded.
#[unsafe(no_mangle)]
unsafe extern "C" fn coretally_v1_read_others(words: *mut u64, room: usize) -> usize {
    let Some(mut sim) = enter() else { return 0 };
    // The other threads must first catch up with this one's clock.
    sim.await_turn();
    // SAFETY: the library passes a slice's pointer and length.
    unsafe { write(words, room, sim.core_totals().iter().flat_map(Row::words)) }
}

/// Sets whether `coretally_v1_read_others` leaves out what the calling thread does from now on, and
/// tells whether it did before.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_exclude(is_excluded: bool) -> bool {
    enter().is_some_and(|mut sim| sim.set_excluded(is_excluded))
}

/// Writes the words that there is room for, and returns how many there are in all.
unsafe fn write(to: *mut u64, room: usize, words: impl Iterator<Item = u64>) -> usize {
    // SAFETY: the caller vouches for that many words.
    let mut places = unsafe { slice::from_raw_parts_mut(to, room) }.iter_mut();
    words.fold(0, |count, word| {
        if let Some(place) = places.next() {
            *place = word;
        }
        count + 1
    })
}

/// Makes loads overlap fully or not at all, and tells whether they overlapped before.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_overlap(fully: bool) -> bool {
    let overlap = if fully { Overlap::Full } else { Overlap::None };
    enter().is_some_and(|mut sim| {
        std::mem::replace(&mut sim.machine.overlap, overlap) == Overlap::Full
    })
}

/// Calls `make` without modelling it, and keeps the JSON document that it returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn coretally_v1_keep(make: MakeJson, argument: *mut c_void) {
    let Some(mut sim) = enter() else { return };
    let mut length = 0;
    // SAFETY: the library's function takes its argument, and gives bytes that outlive this call.
    let text = unsafe {
        let start = make(argument, &mut length);
        slice::from_raw_parts(start, length)
    };
    sim.fast_path.discard_tallies();
    sim.documents.push(String::from_utf8_lossy(text).into());
}

/// Marks all dirty lines as clean, at no cost.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_clean() {
    if let Some(mut sim) = enter() {
        sim.clean_caches();
    }
}

/// Registers an arm of a comparison, and returns its number, which is never 0.
#[unsafe(no_mangle)]
unsafe extern "C" fn coretally_v1_arm(name: *const u8, length: usize) -> u64 {
    // SAFETY: the library passes a string's pointer and length.
    let name = unsafe { slice::from_raw_parts(name, length) };
    enter().map_or(0, |mut sim| {
        sim.parts.add_arm(&String::from_utf8_lossy(name)) as u64
    })
}

/// Starts a round of an arm, or with 0 ends the round that was started last.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_round(arm: u64, is_timed: bool) {
    match enter() {
        Some(mut sim) if arm == 0 => sim.parts.end_round(),
        Some(mut sim) => sim.parts.start_round(arm as usize, is_timed),
        None => {}
    }
}

/// Registers a phase that is about to start, and returns its number, which is never 0.
#[unsafe(no_mangle)]
unsafe extern "C" fn coretally_v1_phase(name: *const u8, length: usize) -> u64 {
    // SAFETY: the library passes a string's pointer and length.
    let name = unsafe { slice::from_raw_parts(name, length) };
    enter().map_or(0, |mut sim| {
        sim.add_phase(&String::from_utf8_lossy(name)) as u64 + 1
    })
}

/// Opens the calling thread's window in a phase, or with 0 closes it. From the first call on, all
/// that lies outside the windows is set-up.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_window(phase: u64) {
    if let Some(mut sim) = enter() {
        sim.set_window((phase as usize).checked_sub(1));
    }
}

/// Adds the ops of a window that has closed to those of its phase.
#[unsafe(no_mangle)]
extern "C" fn coretally_v1_ops(phase: u64, ops: u64) {
    if let Some((mut sim, phase)) = enter().zip((phase as usize).checked_sub(1)) {
        sim.parts.add_ops(phase, ops);
    }
}

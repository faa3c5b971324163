//! What atomic loads and stores cost beyond ordinary ones.

use super::machine::ATOMIC_WRITES;
use super::{Time, TimedMachine, TimedThread};
use crate::AccessKind;

/// A turn of a spin loop that has no `pause`. Each turn may switch threads, so a shorter one would
/// slow the model for little gain.
const BARE_TURN: Time = Time::from_cycles(8.0);

/// An atomic access that a thread is about to make.
#[derive(Clone, Copy, Debug)]
pub struct AtomicAccess {
    /// The address of the code.
    pub pc: u64,
    /// The address of the data.
    pub address: u64,
    /// `Load`, `Store`, or `Atomic` for a read-modify-write.
    pub kind: AccessKind,
    /// Whether its ordering is `Relaxed`.
    pub is_relaxed: bool,
}

/// A thread's latest atomic accesses. Counts of accesses tell whether others came in between.
#[derive(Clone, Debug, Default)]
pub(super) struct RecentAtomics {
    /// The latest load: its code, its address, and the count of accesses after it.
    load: (u64, u64, u64),
    /// The latest code that spun, and the time of its turn.
    spin: (u64, Time),
    written: Option<u64>,
    /// The count of stores before the latest one that publishes the thread's earlier work.
    pub(super) release: Option<u64>,
}

impl TimedMachine {
    /// Call it before an atomic access. Returns the time that the thread must first spend.
    /// `has_pause` tells whether its code is in a loop with a `pause` instruction.
    pub fn before_atomic(
        &mut self,
        thread: &mut TimedThread,
        access: AtomicAccess,
        has_pause: impl FnOnce() -> bool,
    ) -> Time {
        let (line, counts) = (self.line(access.address), &thread.counts);
        let (accesses, stores) = (counts.loads + counts.stores, counts.stores);
        self.watch_siblings(thread, line, access.kind);
        let recent = &mut thread.atomics;
        if access.kind.writes() {
            recent.written = Some(access.address);
            recent.release = (!access.is_relaxed).then_some(stores);
            let is_release = access.kind == AccessKind::Store && !access.is_relaxed;
            return if is_release {
                self.delays.release
            } else {
                Time::ZERO
            };
        }
        let latest = std::mem::replace(&mut recent.load, (access.pc, access.address, accesses + 1));
        if recent.written.take() == Some(access.address) {
            self.delays.forwarding
        } else if latest == (access.pc, access.address, accesses) && self.may_be_shared(line) {
            // A thread that loads one shared address again and again, with no other access between,
            // is spinning.
            self.contention.poll(line, thread.place.core, thread.clock);
            if recent.spin.0 != access.pc {
                recent.spin = (
                    access.pc,
                    if has_pause() {
                        self.delays.pause
                    } else {
                        BARE_TURN
                    },
                );
            }
            recent.spin.1
        } else {
            Time::ZERO
        }
    }

    /// The CPUs of a core share all their caches, so those never show a transfer between them.
    fn watch_siblings(&mut self, thread: &TimedThread, line: u64, kind: AccessKind) {
        let Some(writes) = &mut self.atomic_writes else {
            return;
        };
        let (core, now) = (thread.place.core, thread.clock);
        let latest = &mut writes[line as usize % ATOMIC_WRITES];
        if latest.0 == line
            && self
                .distances
                .siblings(core)
                .any(|sibling| sibling == latest.1)
            && !self.contention.is_contended(line, now)
        {
            self.contention.follow(line, latest.1, None, now);
        }
        if kind.writes() {
            *latest = (line, core);
        }
    }
}

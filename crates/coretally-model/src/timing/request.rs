//! A core asks for a contended line. `access.rs` then runs the access.

use super::contention::Rules;
use super::{Time, TimedMachine, TimedThread};
use crate::AccessKind;

/// A read of a busy line is held back this many times as long as a write. Real locks need that: an
/// unlock gets through while many threads spin on the lock.
const READ_DELAY: u64 = 3;

/// How an access gets its line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Grant {
    /// It did not queue, so the caches decide how long it takes.
    #[default]
    Direct,
    /// It queued, and goes on at this time.
    Queued(Time),
    /// It is a first-level hit, whatever the caches say.
    Hit,
}

impl TimedMachine {
    /// Delays an access that is about to queue. Every thread whose clock is then lower must run
    /// before this one calls [`request`](Self::request).
    pub fn approach(&mut self, thread: &mut TimedThread, address: u64, kind: AccessKind) {
        let (core, now) = (thread.place.core, thread.clock);
        let Some(line) = self.contention.get(address >> self.line_shift, now) else {
            return;
        };
        if thread.may_buffer(kind) {
            let (buffer, stores) = (&thread.store_buffer, thread.counts.stores);
            if buffer.is_full(now, stores, self.delays.store_buffer) {
                thread.clock = buffer.drained_at;
            }
        } else if line.arrival(core, kind.writes(), now).is_none()
            && !thread.is_forwarded(address, kind)
        {
            // A busy line refuses requests, which then try again. So it serves them in no fixed
            // order, and favours the cores that are near, since they try again sooner.
            let backlog = line.backlog(now);
            let part = self.jitter.part_of(backlog);
            let delay = match self.distances.share_a_cache(line.writer, core) {
                true => part.times(0.3),
                false => backlog + part * 2,
            };
            thread.clock += delay * if kind.writes() { 1 } else { READ_DELAY };
        }
    }

    /// Queues for a contended line, if the core has no copy that allows this access.
    ///
    /// The thread's clock is set to the moment at which the other cores lose the line. Every thread
    /// whose clock is then lower must run before this one calls [`access`](Self::access).
    pub fn request(&mut self, thread: &mut TimedThread, address: u64, kind: AccessKind) -> Grant {
        let (core, now, writes) = (thread.place.core, thread.clock, kind.writes());
        let Some(line) = self.contention.get(address >> self.line_shift, now) else {
            return Grant::Direct;
        };
        // The CPUs of a core share their misses, so one that is under way serves both.
        let within_core = self.distances.sibling;
        let of_sibling = |sibling| line.distant_arrival((sibling, writes, now), within_core);
        let shared = || self.distances.siblings(core).find_map(of_sibling);
        let held = (line.arrival(core, writes, now)).or_else(|| Some(shared()? + within_core));
        if held.is_none_or(|arrival| now < arrival) && thread.is_forwarded(address, kind) {
            return Grant::Hit;
        }
        let (arrival, grant) = match held {
            Some(arrival) if now < line.reordered_until => (arrival, Grant::Hit),
            Some(arrival) => (arrival, Grant::Direct),
            None => {
                let home = || self.hierarchy.home(address);
                let rules = Rules {
                    latency_from: |from| self.distances.between(from, core, home),
                    hold: self.delays.hold,
                    writer_serves_reads: self.delays.writer_serves_reads,
                };
                let slot = line.queue((core, writes, now), rules, |time| self.jitter.vary(time));
                if !thread.may_buffer(kind) {
                    thread.clock = slot.handover;
                    return Grant::Queued(slot.arrival);
                }
                line.reordered_until = slot.arrival + (slot.arrival - slot.handover);
                thread.overlap(slot.arrival, self.delays.misses_in_flight);
                (slot.arrival, Grant::Queued(now))
            }
        };
        match thread.may_buffer(kind) {
            true => (thread.store_buffer).push(address, now, thread.counts.stores, arrival),
            false => thread.clock = now.max(arrival),
        }
        grant
    }
}

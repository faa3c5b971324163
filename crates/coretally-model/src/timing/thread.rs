//! One thread's clock, counts and outstanding misses.

use super::atomics::RecentAtomics;
use super::store_buffer::StoreBuffer;
use super::{Policy, Time};
use crate::cache::OwnCaches;
use crate::{AccessKind, Place, ServedBy};
use coretally_core::NodeId;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// How many sequential streams a core's prefetcher follows.
const STREAMS: usize = 8;

/// What a thread has done. Accesses count once for each line that they touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Basic blocks run.
    pub blocks: u64,
    /// Loads, atomic ones included.
    pub loads: u64,
    /// Stores, and atomic read-modify-writes.
    pub stores: u64,
    /// Atomic read-modify-writes.
    pub atomics: u64,
    /// Accesses that missed the first level.
    pub l1_misses: u64,
    /// L1 misses that were the second or later miss of one access that spanned several lines.
    pub split_misses: u64,
    /// Accesses that reached the last level.
    pub llc_accesses: u64,
    /// Accesses that missed it.
    pub llc_misses: u64,
    /// Lines taken from a core on the same chip.
    pub local_transfers: u64,
    /// Lines taken from another chip.
    pub remote_transfers: u64,
    /// The cycles for which it waited for lines that other cores had. Version 0.1.0 saved none.
    #[serde(default)]
    pub transfer_cycles: u64,
    /// Pages that it touched first.
    pub page_faults: u64,
}

/// A thread's clock, place and counts.
#[derive(Clone, Debug, Default)]
pub struct TimedThread {
    /// Its own time.
    pub clock: Time,
    /// What it has done.
    pub counts: Counts,
    /// Where its new pages go.
    pub policy: Policy,
    pub(super) place: Place,
    pub(super) caches: OwnCaches,
    /// How many levels of cache its core has.
    pub(super) levels: u8,
    /// The bytes that it has read from or written back to each node, in the order of `Dram::nodes`.
    pub(super) dram_bytes: Vec<(NodeId, u64)>,
    pub(super) store_buffer: StoreBuffer,
    pub(super) atomics: RecentAtomics,
    idle: Time,
    /// When its overlapping misses end, the oldest first.
    in_flight: VecDeque<Time>,
    /// The fractions of a miss in flight that it has not used yet.
    spare_misses: f64,
    /// The latest line of each stream.
    streams: [u64; STREAMS],
    oldest_stream: usize,
}

impl TimedThread {
    /// Where it runs.
    pub fn place(&self) -> Place {
        self.place
    }

    /// The time for which it had a CPU.
    pub fn busy(&self) -> Time {
        self.clock - self.idle
    }

    /// The bytes that it has read from or written back to each node.
    pub fn dram_bytes(&self) -> &[(NodeId, u64)] {
        &self.dram_bytes
    }

    /// Moves its clock on to `time`, and counts the gap as time without a CPU.
    pub fn idle_until(&mut self, time: Time) {
        self.idle += time - self.clock;
        self.clock = self.clock.max(time);
    }

    #[inline(always)]
    pub(super) fn count(&mut self, served: ServedBy) {
        let (counts, missed) = (&mut self.counts, served.missed_levels());
        counts.l1_misses += u64::from(missed >= 1);
        counts.llc_accesses += u64::from(missed + 1 >= self.levels);
        counts.llc_misses += u64::from(missed >= self.levels);
        if let ServedBy::Transfer { remote, .. } = served {
            counts.local_transfers += u64::from(!remote);
            counts.remote_transfers += u64::from(remote);
        }
    }

    /// Whether this line is next to one that missed recently, so that a prefetcher would have it.
    #[inline(always)]
    pub(super) fn follows_stream(&mut self, line: u64) -> bool {
        let is_next_to = |&last: &u64| last.wrapping_sub(line.wrapping_sub(1)) & !2 == 0;
        let known = self.streams.iter().position(is_next_to);
        if known.is_none() {
            self.oldest_stream = (self.oldest_stream + 1) % STREAMS;
        }
        self.streams[known.unwrap_or(self.oldest_stream) % STREAMS] = line;
        known.is_some()
    }

    /// Starts a miss that ends at `end`. The thread stalls until fewer than `most` are outstanding.
    /// If `most` is not whole, it is the limit on average.
    pub(super) fn overlap(&mut self, end: Time, most: f64) {
        let allowed = most + self.spare_misses;
        let most = allowed as usize;
        self.spare_misses = allowed - most as f64;
        self.in_flight.push_back(end);
        while self.in_flight.len() >= most
            && let Some(oldest) = self.in_flight.pop_front()
        {
            self.clock = self.clock.max(oldest);
        }
    }

    /// Whether it may go on before this access has its line. The program makes the real store at
    /// once, so a store that other threads wait for, such as an unlock, must take its turn first.
    pub(super) fn may_buffer(&self, kind: AccessKind) -> bool {
        kind == AccessKind::Store && self.atomics.release != Some(self.counts.stores)
    }

    pub(super) fn is_forwarded(&self, address: u64, kind: AccessKind) -> bool {
        !kind.writes() && self.store_buffer.forwards(address, self.clock)
    }
}

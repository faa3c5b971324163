//! Replacement policies. Each keeps a rank for every way, and the lowest rank goes first.

use super::spec::Replacement;
use super::ways;
use std::ops::Range;

/// The rank of an empty way, below that of any line.
const EMPTY: u64 = 0;
/// The lowest rank of a line: one use, a clear bit, or a distant next use.
const COLD: u64 = 1;
/// `BitPlru`: the bit is set.
const RECENT: u64 = 2;
/// `Rrip`: the highest of eight predictions, which three bits hold.
const IMMINENT: u64 = 8;
/// `Rrip`: one fill in this many starts one step above `COLD` (bimodal insertion).
const BIMODAL_PERIOD: u64 = 64;

/// The ranks of all the ways of one cache.
#[derive(Debug)]
pub(super) struct Ranks {
    policy: Replacement,
    ways: usize,
    ranks: Vec<u64>,
    /// Counts fills, and under `Lru` hits too.
    clock: u64,
}

impl Ranks {
    pub(super) fn new(policy: Replacement, sets: usize, ways: usize) -> Self {
        Self {
            policy,
            ways,
            ranks: vec![EMPTY; sets * ways],
            clock: 0,
        }
    }

    #[inline(always)]
    pub(super) fn of(&self, slot: usize) -> u64 {
        self.ranks[slot]
    }

    /// The first slot of the lowest rank.
    #[inline(always)]
    pub(super) fn victim(&self, set: Range<usize>) -> usize {
        set.start + ways::lowest(&self.ranks[set])
    }

    #[inline(always)]
    pub(super) fn hit(&mut self, slot: usize) {
        if self.policy == Replacement::Lru {
            self.clock += 1;
            self.ranks[slot] = self.clock;
        } else {
            self.hit_without_lru(slot);
        }
    }

    #[cold]
    fn hit_without_lru(&mut self, slot: usize) {
        match self.policy {
            Replacement::Lru | Replacement::Fifo => {}
            Replacement::Lfu => self.ranks[slot] += 1,
            Replacement::BitPlru if self.ranks[slot] == RECENT => {}
            Replacement::BitPlru => self.set_bit(slot),
            Replacement::Rrip => self.ranks[slot] = IMMINENT,
        }
    }

    #[inline(always)]
    pub(super) fn fill(&mut self, slot: usize) {
        self.clock += 1;
        if self.policy == Replacement::Lru {
            self.ranks[slot] = self.clock;
        } else {
            self.fill_without_lru(slot);
        }
    }

    #[cold]
    fn fill_without_lru(&mut self, slot: usize) {
        match self.policy {
            Replacement::Lru | Replacement::Fifo => self.ranks[slot] = self.clock,
            Replacement::Lfu => self.ranks[slot] = COLD,
            Replacement::BitPlru => self.set_bit(slot),
            Replacement::Rrip => {
                // The whole set ages until the victim is cold.
                let age = self.ranks[slot].saturating_sub(COLD);
                for rank in self.set_of(slot) {
                    *rank = rank.saturating_sub(age);
                }
                self.ranks[slot] = COLD + u64::from(self.clock % BIMODAL_PERIOD == 1);
            }
        }
    }

    pub(super) fn clear(&mut self, slot: usize) {
        self.ranks[slot] = EMPTY;
    }

    fn set_bit(&mut self, slot: usize) {
        self.ranks[slot] = RECENT;
        let set = self.set_of(slot);
        if set.iter().all(|&rank| rank == RECENT) {
            set.fill(COLD);
            self.ranks[slot] = RECENT;
        }
    }

    fn set_of(&mut self, slot: usize) -> &mut [u64] {
        &mut self.ranks[slot - slot % self.ways..][..self.ways]
    }
}

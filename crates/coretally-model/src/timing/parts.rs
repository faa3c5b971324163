//! Keeps the counts of several parts of one run apart, and skips a part.

use super::{Counts, TimedMachine};
use crate::cache::{AccessLog, SavedCounts};

impl TimedMachine {
    /// Exchanges the counts of the caches and of memory for `saved`.
    pub fn swap_counts(&mut self, saved: &mut SavedCounts) {
        self.hierarchy.swap_counts(saved);
    }

    /// Brings the caches up to date with accesses that were only logged. It takes no modelled time.
    pub fn warm_caches(&mut self, log: AccessLog) {
        self.hierarchy.replay(log);
    }
}

impl Counts {
    /// Adds what was counted between two readings of other counts.
    pub fn add_between(&mut self, earlier: &Self, later: &Self) {
        macro_rules! add {
            ($($field:ident)*) => {
                *self = Self { $($field: self.$field + later.$field - earlier.$field),* }
            };
        }
        add!(blocks loads stores atomics l1_misses split_misses llc_accesses llc_misses
            local_transfers remote_transfers transfer_cycles page_faults);
    }
}

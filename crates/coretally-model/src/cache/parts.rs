//! Keeps the counts of several parts of one run apart. The parts share the caches' contents.

use super::hierarchy::Hierarchy;
use super::memory::Traffic;
use super::report::{CoherenceStats, Counters};
use std::mem::swap;

/// A hierarchy's counts, while another part of the run is being counted.
#[derive(Debug, Default)]
pub struct SavedCounts {
    caches: Vec<Counters>,
    coherence: CoherenceStats,
    traffic: Traffic,
}

impl Hierarchy {
    /// Exchanges the counts so far for `saved`.
    pub fn swap_counts(&mut self, saved: &mut SavedCounts) {
        let caches = &mut self.caches.0;
        saved.caches.resize(caches.len(), Counters::default());
        for (cache, saved) in caches.iter_mut().zip(&mut saved.caches) {
            swap(&mut cache.counters, saved);
        }
        swap(&mut self.directory.stats, &mut saved.coherence);
        swap(&mut self.memory.traffic, &mut saved.traffic);
    }
}

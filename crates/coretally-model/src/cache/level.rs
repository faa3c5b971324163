//! One cache of a hierarchy: its lines, its links and its counts.

use super::report::{Counters, WarmupCounters};
use super::spec::{CacheSpec, Inclusion, Prefetcher};
use super::store::{Line, State, Store};
use super::tree::Links;
use crate::{AccessKind, CacheId};
use rustc_hash::FxHashMap;
use std::ops::{Index, IndexMut};

#[derive(Debug)]
pub(super) struct Cache {
    pub store: Store,
    pub links: Links,
    pub inclusion: Inclusion,
    pub prefetches: bool,
    /// `child_hits` stays zero here: the report adds it up.
    pub counters: Counters,
    pub warmup: Option<WarmupCounters>,
    /// A bit for each line that has ever missed, in words of 64 lines. `None` once accesses have
    /// been left out.
    pub missed: Option<FxHashMap<u64, u64>>,
}

impl Cache {
    pub(super) fn new(spec: &CacheSpec, sets: u64, links: Links) -> Self {
        Self {
            store: Store::new(sets, spec.ways, spec.replacement),
            links,
            inclusion: spec.inclusion,
            prefetches: spec.prefetcher == Prefetcher::NextLine
                && spec.inclusion != Inclusion::Exclusive,
            counters: Counters::default(),
            warmup: None,
            missed: Some(FxHashMap::default()),
        }
    }

    /// Serves an access if it is a hit that affects no other cache, as nearly all are.
    #[inline(always)]
    pub(super) fn try_quick_hit(&mut self, line: Line, kind: AccessKind) -> bool {
        let Some(slot) = self.store.try_hint(line) else {
            return false;
        };
        if kind.is_prefetch() || (kind.writes() && self.store.state(slot) != State::Owned) {
            return false;
        }
        self.store.touch(slot);
        self.counters.hits += 1;
        true
    }

    /// Looks for a line, counts the hit or miss, and tells whether it hit.
    #[inline]
    pub(super) fn look_up(&mut self, line: Line, prefetch: bool) -> bool {
        let counters = &mut self.counters;
        if let Some(slot) = self.store.find(line) {
            self.store.touch(slot);
            self.store.hint(line, slot);
            counters.hits += u64::from(!prefetch);
            counters.prefetch_hits += u64::from(prefetch);
            return true;
        }
        counters.misses += u64::from(!prefetch);
        counters.prefetch_misses += u64::from(prefetch);
        let so_far = counters.compulsory_misses.zip(self.missed.as_mut());
        counters.compulsory_misses = so_far.map(|(count, missed)| {
            // `entry` is not inlined, and the word is nearly always there.
            let word = match missed.get_mut(&(line / 64)) {
                Some(word) => word,
                None => missed.entry(line / 64).or_default(),
            };
            let bit = 1 << (line % 64);
            count + u64::from(std::mem::replace(word, *word | bit) & bit == 0)
        });
        false
    }

    pub(super) fn is_exclusive(&self) -> bool {
        self.inclusion == Inclusion::Exclusive
    }
}

/// All the caches, by id.
#[derive(Debug)]
pub(super) struct Caches(pub Vec<Cache>);

impl Caches {
    /// A cache and its ancestors.
    pub(super) fn path(&self, from: CacheId) -> impl Iterator<Item = CacheId> {
        std::iter::successors(Some(from), |&id| self[id].links.parent)
    }
}

impl Index<CacheId> for Caches {
    type Output = Cache;

    #[inline(always)]
    fn index(&self, id: CacheId) -> &Cache {
        &self.0[id.index()]
    }
}

impl IndexMut<CacheId> for Caches {
    #[inline(always)]
    fn index_mut(&mut self, id: CacheId) -> &mut Cache {
        &mut self.0[id.index()]
    }
}

//! The counts of a run, as plain data.

use super::spec::{Inclusion, Replacement};
use super::tree::Role;
use crate::CoreId;
use coretally_core::{ChipId, CpuId, NodeId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::AddAssign;

/// Everything that the `cache` view shows. Its JSON uses the same keys for a cache as `Machine`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheReport {
    /// The bytes in a line.
    #[serde(rename = "line_bytes")]
    pub line_size: u32,
    /// Every cache, in the order of the description.
    pub caches: Vec<CacheStats>,
    /// The sums over each chip's caches of one level and role.
    pub chips: Vec<ChipStats>,
    /// Every core.
    pub cores: Vec<CoreStats>,
    /// The directory's counts, if any caches are kept coherent.
    pub coherence: Option<CoherenceStats>,
    /// Each pair of chip and node that had traffic.
    pub dram: Vec<DramTraffic>,
}

/// One cache and its counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheStats {
    /// Its name.
    pub name: String,
    /// 1 for a first level, and otherwise one more than its highest child.
    pub level: u8,
    /// What it holds.
    #[serde(rename = "kind")]
    pub role: Role,
    /// Its chip, unless it serves several.
    pub chip: Option<ChipId>,
    /// Its capacity in bytes.
    #[serde(rename = "bytes")]
    pub size: u64,
    /// The lines in each set.
    pub ways: u32,
    /// Its replacement policy.
    pub replacement: Replacement,
    /// How its lines relate to its children's.
    pub inclusion: Inclusion,
    /// Its counts since the warm-up.
    #[serde(flatten)]
    pub counters: Counters,
    /// Its counts during the warm-up, if one has ended.
    pub warmup: Option<WarmupCounters>,
}

/// The sum over one chip's caches of one level and role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChipStats {
    /// The chip. A cache that serves several is in no sum.
    pub chip: ChipId,
    /// The caches' level.
    pub level: u8,
    /// What they hold.
    #[serde(rename = "kind")]
    pub role: Role,
    /// Their counts.
    #[serde(flatten)]
    pub counters: Counters,
}

/// One core, and what ran on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CoreStats {
    /// The core.
    pub core: CoreId,
    /// Its chip.
    pub chip: ChipId,
    /// Its node.
    pub node: NodeId,
    /// How many threads a simulation has run on it.
    pub threads: u64,
    /// The recorded CPUs that were mapped to it, if threads follow their recorded CPUs.
    pub cpus: Vec<CpuId>,
}

/// The counts of a cache, in lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Demand accesses that hit.
    pub hits: u64,
    /// Demand accesses that missed.
    pub misses: u64,
    /// First misses on a line, by demand or by prefetch. `None` if earlier accesses were left out.
    pub compulsory_misses: Option<u64>,
    /// Hits in its descendants, by demand or by prefetch.
    pub child_hits: u64,
    /// Prefetches that hit.
    pub prefetch_hits: u64,
    /// Prefetches that missed.
    pub prefetch_misses: u64,
    /// Lines lost to an inclusive parent's eviction or, if it is exclusive, handed to a child.
    pub parent_invalidations: u64,
    /// Lines lost to a write elsewhere.
    pub write_invalidations: u64,
}

/// The demand accesses of a warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WarmupCounters {
    /// Those that hit.
    pub hits: u64,
    /// Those that missed.
    pub misses: u64,
}

/// The counts of the coherence directory, in lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CoherenceStats {
    /// Writes.
    pub writes: u64,
    /// Sharers that a write removed.
    pub invalidations: u64,
    /// Dirty lines that a sharer evicted or a new sharer fetched.
    pub write_backs: u64,
    /// Accesses served by another core's dirty copy on the same chip.
    pub local_transfers: u64,
    /// Accesses served by a dirty copy on another chip.
    pub remote_transfers: u64,
}

/// The traffic between a chip and a node's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DramTraffic {
    /// The chip.
    pub chip: ChipId,
    /// The node.
    pub node: NodeId,
    /// Lines fetched, prefetches included.
    pub read_bytes: u64,
    /// Dirty lines written back.
    pub written_bytes: u64,
}

impl CacheReport {
    /// The bytes that were read from DRAM or written to it.
    pub fn dram_bytes(&self) -> u64 {
        let each = self
            .dram
            .iter()
            .flat_map(|c| [c.read_bytes, c.written_bytes]);
        each.fold(0, u64::saturating_add)
    }

    /// Labels the L1 caches as data caches, for a run that modelled no instruction fetches.
    pub fn mark_as_data_only(&mut self) {
        let first_levels = self.caches.iter_mut().filter(|cache| cache.level == 1);
        first_levels.for_each(|cache| cache.role = Role::Data);
        self.chips = chip_sums(&self.caches);
    }
}

impl Counters {
    /// Misses as a share of the demand accesses that reached this cache, if there were any.
    pub fn local_miss_rate(&self) -> Option<f64> {
        self.miss_rate(self.hits)
    }

    /// Misses as a share of those accesses plus the hits in its descendants, if there were any.
    pub fn total_miss_rate(&self) -> Option<f64> {
        self.miss_rate(self.hits.saturating_add(self.child_hits))
    }

    fn miss_rate(&self, hits: u64) -> Option<f64> {
        let accesses = hits.saturating_add(self.misses);
        (accesses > 0).then(|| self.misses as f64 / accesses as f64)
    }
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            hits: 0,
            misses: 0,
            compulsory_misses: Some(0),
            child_hits: 0,
            prefetch_hits: 0,
            prefetch_misses: 0,
            parent_invalidations: 0,
            write_invalidations: 0,
        }
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.hits += other.hits;
        self.misses += other.misses;
        let both = self.compulsory_misses.zip(other.compulsory_misses);
        self.compulsory_misses = both.map(|(own, other)| own + other);
        self.child_hits += other.child_hits;
        self.prefetch_hits += other.prefetch_hits;
        self.prefetch_misses += other.prefetch_misses;
        self.parent_invalidations += other.parent_invalidations;
        self.write_invalidations += other.write_invalidations;
    }
}

pub(super) fn chip_sums(caches: &[CacheStats]) -> Vec<ChipStats> {
    let mut sums = BTreeMap::<_, Counters>::new();
    for cache in caches {
        if let Some(chip) = cache.chip {
            *sums.entry((chip, cache.level, cache.role)).or_default() += cache.counters;
        }
    }
    let rows = sums.into_iter();
    rows.map(|((chip, level, role), counters)| ChipStats {
        chip,
        level,
        role,
        counters,
    })
    .collect()
}

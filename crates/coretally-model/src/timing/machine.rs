//! The state of a timed machine. `access.rs` runs accesses on it, and `pages.rs` places its pages.

use super::contention::{Contention, filled};
use super::distance::Distances;
use super::dram::Dram;
use super::jitter::Jitter;
use super::policy::Areas;
use super::{Costs, MachineSpec, Overlap, Time, TimedThread};
use crate::cache::{Hierarchy, SpecError};
use crate::{CacheId, CoreId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub(super) const PLACED_PAGES: usize = 8192;
pub(super) const ATOMIC_WRITES: usize = 1024;
pub(super) const NO_PAGE: u64 = u64::MAX;

/// The [`Costs`] of accesses, converted to [`Time`].
#[derive(Debug)]
pub(super) struct Delays {
    pub(super) access: Time,
    /// A basic block and an access: with the core to itself, and beside a busy sibling.
    steps: [(Time, Time); 2],
    pub(super) atomic: Time,
    pub(super) release: Time,
    /// An L2 hit on its own, and one that overlaps with others.
    pub(super) l2: [Time; 2],
    pub(super) l3: Time,
    pub(super) pause: Time,
    pub(super) forwarding: Time,
    pub(super) page_fault: Time,
    pub(super) misses_in_flight: f64,
    pub(super) store_buffer: u64,
    pub(super) hold: f64,
    pub(super) writer_serves_reads: bool,
}

/// Caches, memory and the queues for them.
#[derive(Debug)]
pub struct TimedMachine {
    /// Which loads overlap.
    pub overlap: Overlap,
    pub(super) hierarchy: Hierarchy,
    pub(super) line_shift: u32,
    pub(super) delays: Delays,
    pub(super) contention: Contention,
    pub(super) distances: Distances,
    /// Recent atomic writes and their CPUs, by the low bits of the line, if cores have several CPUs.
    pub(super) atomic_writes: Option<Box<[(u64, CoreId); ATOMIC_WRITES]>>,
    pub(super) dram: Dram,
    pub(super) areas: Areas,
    /// Recent pages that have a home node, by the low bits of their numbers. It saves most lookups.
    pub(super) placed_pages: Box<[u64; PLACED_PAGES]>,
    pub(super) jitter: Jitter,
    /// How many levels of cache each core has.
    pub(super) levels: Vec<u8>,
    /// A bit for each line that has been read from memory, in words of 64 lines.
    pub(super) touched: FxHashMap<u64, u64>,
}

impl TimedMachine {
    /// An idle machine with empty caches, or the reason why the description is invalid.
    pub fn new(spec: MachineSpec, costs: &Costs, seed: u64) -> Result<Self, SpecError> {
        let hierarchy = Hierarchy::new(spec.hierarchy.clone())?;
        let (cores, caches) = (&spec.hierarchy.cores, &spec.hierarchy.caches);
        if spec.distances.len() != cores.len() || spec.distances.iter().any(BTreeMap::is_empty) {
            return Err(SpecError {
                cache: None,
                message: "each core needs a node that has memory".into(),
            });
        }
        let path =
            |first| std::iter::successors(Some(first), |id: &CacheId| caches[id.index()].parent);
        let (time, distances) = (Time::from_cycles, Distances::new(&spec, costs));
        Ok(Self {
            overlap: Overlap::default(),
            hierarchy,
            line_shift: spec.hierarchy.line_size.ilog2(),
            delays: Delays {
                access: time(costs.access),
                steps: [1.0, costs.sibling_slowdown]
                    .map(|by| (time(costs.block * by), time(costs.access * by))),
                atomic: time(costs.atomic),
                release: time(costs.release),
                l2: [costs.l2, costs.l2 / costs.misses_in_flight].map(time),
                l3: time(costs.l3),
                pause: time(costs.pause),
                forwarding: time(costs.forwarding),
                page_fault: time(costs.page_fault),
                misses_in_flight: costs.misses_in_flight,
                store_buffer: costs.store_buffer as u64,
                hold: costs.hold,
                writer_serves_reads: costs.writer_serves_reads,
            },
            contention: Contention::new(),
            atomic_writes: distances.has_siblings().then(filled),
            distances,
            dram: Dram::new(&spec, costs),
            areas: Areas::default(),
            placed_pages: Box::new([NO_PAGE; PLACED_PAGES]),
            jitter: Jitter::new(seed),
            levels: cores
                .iter()
                .map(|core| path(core.data_cache).count() as u8)
                .collect(),
            touched: FxHashMap::default(),
        })
    }

    /// The caches and memory.
    pub fn hierarchy(&self) -> &Hierarchy {
        &self.hierarchy
    }

    /// The line that holds an address.
    #[inline(always)]
    pub fn line(&self, address: u64) -> u64 {
        address >> self.line_shift
    }

    /// How many distinct lines have been touched.
    pub fn lines_touched(&self) -> u64 {
        let counts = self.touched.values().map(|word| word.count_ones());
        counts.map(u64::from).sum()
    }

    /// Marks all dirty lines clean, so that whatever runs next does not pay to write them back.
    pub fn clean_caches(&mut self) {
        self.hierarchy.clean_all();
    }

    /// Puts a thread on a core.
    pub fn assign_core(&self, thread: &mut TimedThread, core: CoreId) {
        thread.place = self.hierarchy.place(core);
        thread.caches = self.hierarchy.own_caches(core);
        thread.levels = self.levels[core.index()];
        if thread.dram_bytes.is_empty() {
            thread.dram_bytes = self.dram.nodes.iter().map(|&node| (node, 0)).collect();
        }
    }

    /// Sets the speed of the thread that runs next, which is lower if another CPU of its core is
    /// busy. Returns the time of a basic block.
    pub fn set_speed(&mut self, core: CoreId, is_busy: impl Fn(CoreId) -> bool) -> Time {
        let is_shared = self.distances.siblings(core).any(is_busy);
        let (block, access) = self.delays.steps[usize::from(is_shared)];
        self.delays.access = access;
        block
    }

    /// A time from 75% to 125% of `cost`, chosen by the seeded generator.
    pub fn vary(&mut self, cost: Time) -> Time {
        self.jitter.vary(cost)
    }

    /// False if no core has ever taken the line from another.
    #[inline(always)]
    pub fn may_be_shared(&self, line: u64) -> bool {
        self.contention.may_have_moved(line)
    }

    /// Whether the line has recently moved between cores, or a core is spinning on it.
    pub fn is_contended(&self, thread: &TimedThread, line: u64) -> bool {
        self.contention.is_contended(line, thread.clock)
    }

    /// Whether the caller may tally *repeats* itself, for as long as one thread runs. A repeat is
    /// an access to the line that the thread used last among those that are equal modulo `groups`.
    pub fn allows_repeats(&self, groups: u64) -> bool {
        self.hierarchy.keeps_latest_of(groups)
    }
}

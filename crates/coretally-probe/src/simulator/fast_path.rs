//! The fast path: what the hooks handle in a few instructions, without entering the simulator.
//!
//! Most accesses are *repeats*: they go to the most recently used line of their L1 set, and so
//! change nothing but a count. The hooks only tally those, and basic blocks too. The simulator
//! collects the tallies the next time that it is entered.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

/// log2 of the line size that the hooks assume. With any other size, the fast path is off.
pub(crate) const LINE_SHIFT: u32 = 6;
/// Lines that are equal modulo this share an entry.
pub(crate) const GROUPS: usize = 64;
/// A thread checks whether its turn is over once in this many basic blocks.
const BLOCKS_PER_CHECK: u64 = 128;
const NO_LINE: u64 = u64::MAX;

/// The table that the load hooks use, or the one that the store hooks use.
#[repr(C, align(64))]
pub(crate) struct RecentLines {
    /// For each group, the line that the running thread may access on the fast path, if any.
    pub(crate) lines: [AtomicU64; GROUPS],
    pub(crate) tally: AtomicU64,
}

pub(crate) static LOADS: RecentLines = RecentLines::new();
pub(crate) static STORES: RecentLines = RecentLines::new();
/// Each basic block decrements this, and enters the simulator if it goes negative.
pub(crate) static BLOCKS_LEFT: AtomicI64 = AtomicI64::new(0);
static GRANTS: AtomicU64 = AtomicU64::new(0);

/// A value that changes with every basic block that the program runs.
pub(crate) fn progress() -> (u64, i64) {
    (GRANTS.load(Relaxed), BLOCKS_LEFT.load(Relaxed))
}

impl RecentLines {
    const fn new() -> Self {
        Self {
            lines: [const { AtomicU64::new(NO_LINE) }; GROUPS],
            tally: AtomicU64::new(0),
        }
    }

    /// Only the executor writes the tally, so this need not be an atomic swap.
    #[inline(always)]
    fn take_tally(&self) -> u64 {
        let tally = self.tally.load(Relaxed);
        self.tally.store(0, Relaxed);
        tally
    }

    #[inline(always)]
    fn allow(&self, line: u64, is_allowed: bool) {
        let entry = if is_allowed { line } else { NO_LINE };
        self.lines[line as usize % GROUPS].store(entry, Relaxed);
    }
}

/// The simulator's side of the fast path.
#[derive(Default)]
pub(crate) struct FastPath {
    /// False if every access must be modelled: when profiling, or if the caches don't suit it.
    pub(super) is_enabled: bool,
    /// The value of `BLOCKS_LEFT` when the tallies were last taken.
    blocks_left: i64,
    /// A bit for each group that may have a line.
    groups_used: u64,
}

/// What the hooks have counted since the simulator was last entered.
pub(super) struct Tallies {
    pub(super) loads: u64,
    pub(super) stores: u64,
    pub(super) blocks: u64,
}

impl FastPath {
    #[inline(always)]
    pub(super) fn take_tallies(&mut self) -> Tallies {
        let (loads, stores) = (LOADS.take_tally(), STORES.take_tally());
        let left = BLOCKS_LEFT.load(Relaxed);
        let blocks = (std::mem::replace(&mut self.blocks_left, left) - left).max(0) as u64;
        Tallies {
            loads,
            stores,
            blocks,
        }
    }

    /// Drops what the hooks have tallied.
    pub(crate) fn discard_tallies(&mut self) {
        _ = (LOADS.take_tally(), STORES.take_tally());
        BLOCKS_LEFT.store(self.blocks_left, Relaxed);
    }

    /// Lets the hooks tally further loads of this line, and stores too if the core owns it. With
    /// `None`, the next access to it must be modelled.
    #[inline(always)]
    pub(super) fn allow_repeats(&mut self, line: u64, is_owned: Option<bool>) {
        if self.is_enabled {
            LOADS.allow(line, is_owned.is_some());
            STORES.allow(line, is_owned == Some(true));
            self.groups_used |= 1 << (line as usize % GROUPS);
        }
    }

    /// Whether the tables allow this access. The hooks for atomics and copies don't look there.
    #[inline(always)]
    pub(super) fn is_repeat(&self, line: u64, writes: bool) -> bool {
        let table = if writes { &STORES } else { &LOADS };
        table.lines[line as usize % GROUPS].load(Relaxed) == line
    }

    /// Empties the tables. It must be called when the running thread or its core changes.
    pub(super) fn forbid_repeats(&mut self) {
        while self.groups_used != 0 {
            let group = self.groups_used.trailing_zeros().into();
            LOADS.allow(group, false);
            STORES.allow(group, false);
            self.groups_used &= self.groups_used - 1;
        }
    }

    /// Sets how many basic blocks may run before the hook enters the simulator again: up to the
    /// next check, or none when profiling. Returns whether a check is due now.
    #[inline(always)]
    pub(super) fn grant_blocks(&mut self, blocks_run: u64, is_profiling: bool) -> bool {
        let since_check = blocks_run % BLOCKS_PER_CHECK;
        self.blocks_left = match is_profiling {
            true => 0,
            false => (BLOCKS_PER_CHECK - 1 - since_check) as i64,
        };
        BLOCKS_LEFT.store(self.blocks_left, Relaxed);
        GRANTS.store(GRANTS.load(Relaxed) + 1, Relaxed);
        since_check == 0
    }
}

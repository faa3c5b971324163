//! Fills the caches as a long stream of accesses would have, by replaying only its end.

use super::hierarchy::Hierarchy;
use super::memory::PAGE_SIZE;
use super::store::Line;
use crate::{Access, AccessKind, CoreId, ThreadId};
use rustc_hash::FxHashSet;

/// Lines that differ modulo this lie in different sets of any usual cache. So each group can be
/// replayed by itself, which keeps the work within the real machine's caches.
const GROUPS: usize = 64;
/// A group is condensed when it has this many entries for each line that the caches hold of it.
const ENTRIES_PER_LINE: usize = 4;

/// An access: its line, then 16 bits for its core, then one for whether it writes. A running
/// program's addresses have 47 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Entry(u64);

impl Entry {
    fn line(self) -> Line {
        self.0 >> 17
    }

    fn core(self) -> CoreId {
        CoreId((self.0 >> 1) as u16 as u32)
    }

    fn writes(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The latest accesses of all cores.
#[derive(Debug)]
pub struct AccessLog {
    groups: [Vec<Entry>; GROUPS],
    /// Whether each group has lost accesses that were not mere repeats.
    has_gaps: [bool; GROUPS],
    /// How many lines of one group all the caches hold together.
    capacity: usize,
    /// Scratch space for `condense`.
    seen: FxHashSet<Entry>,
}

impl AccessLog {
    /// An empty log that is long enough to fill these caches.
    pub fn new(hierarchy: &Hierarchy) -> Self {
        let bytes: u64 = hierarchy.spec.caches.iter().map(|cache| cache.size).sum();
        Self {
            groups: [const { Vec::new() }; GROUPS],
            has_gaps: [false; GROUPS],
            capacity: ((bytes >> hierarchy.line_shift) as usize).div_ceil(GROUPS),
            seen: FxHashSet::default(),
        }
    }

    /// Adds an access.
    #[inline(always)]
    pub fn push(&mut self, core: CoreId, line: u64, writes: bool) {
        let group = line as usize % GROUPS;
        let entry = Entry(line << 17 | u64::from(core.0) << 1 | u64::from(writes));
        self.groups[group].push(entry);
        if self.groups[group].len() == self.capacity * ENTRIES_PER_LINE {
            self.condense(group);
        }
    }

    /// Keeps only what decides the caches' contents: each core's last access to a line and its last
    /// write to it, for as many lines as the caches hold.
    fn condense(&mut self, group: usize) {
        let entries = &mut self.groups[group];
        let mut first_kept = entries.len();
        self.seen.clear();
        for position in (0..entries.len()).rev() {
            let entry = entries[position];
            if !self.seen.insert(entry) {
                continue;
            }
            if entries.len() - first_kept == self.capacity {
                self.has_gaps[group] = true;
                break;
            }
            if entry.writes() {
                self.seen.insert(Entry(entry.0 & !1));
            }
            first_kept -= 1;
            entries[first_kept] = entry;
        }
        entries.drain(..first_kept);
    }
}

impl Hierarchy {
    /// Brings the caches up to date with a log.
    pub(crate) fn replay(&mut self, mut log: AccessLog) {
        (0..GROUPS).for_each(|group| log.condense(group));
        if log.has_gaps.contains(&true) {
            // A write that is not in the log may have made any copy stale.
            let is_kept = |line: Line| !log.has_gaps[line as usize % GROUPS];
            for cache in &mut self.caches.0 {
                cache.store.retain(is_kept);
                cache.missed = None;
            }
            self.directory.retain(is_kept);
        }
        let mut placed_page = None;
        for entry in log.groups.into_iter().flatten() {
            let address = entry.line() << self.line_shift;
            // Reading a page that has been unmapped since would give it a home again.
            if placed_page != Some(address / PAGE_SIZE) && self.home(address).is_none() {
                continue;
            }
            placed_page = Some(address / PAGE_SIZE);
            let access = Access {
                thread: ThreadId::default(),
                cpu: None,
                place: self.place(entry.core()),
                pc: 0,
                address,
                size: 1,
                kind: match entry.writes() {
                    true => AccessKind::Store,
                    false => AccessKind::Load,
                },
            };
            self.access(access, &mut ());
        }
        self.memory.write_backs().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Prefetcher, TwoLevel};
    use crate::{Observer, ServedBy};
    use coretally_core::NodeId;

    /// More than the caches hold.
    const MANY: Line = 600_000;

    fn empty() -> Hierarchy {
        let levels = TwoLevel {
            data_prefetcher: Prefetcher::None,
            coherence: true,
            ..TwoLevel::default()
        };
        let mut hierarchy = Hierarchy::new(levels.spec().unwrap()).unwrap();
        for page in 0..MANY * 64 / PAGE_SIZE {
            hierarchy.memory.set_home(page * PAGE_SIZE, NodeId(0));
        }
        hierarchy
    }

    fn replay(hierarchy: &mut Hierarchy, accesses: impl IntoIterator<Item = (u32, Line, bool)>) {
        let mut log = AccessLog::new(hierarchy);
        for (core, line, writes) in accesses {
            log.push(CoreId(core), line, writes);
        }
        hierarchy.replay(log);
    }

    fn load(hierarchy: &mut Hierarchy, core: u32, line: Line) -> &'static str {
        struct Served(&'static str);
        impl Observer for Served {
            fn access(&mut self, _: &Access, served: ServedBy) {
                self.0 = match served {
                    ServedBy::Cache { level: 1 } => "L1",
                    ServedBy::Cache { .. } => "last level",
                    ServedBy::Transfer { .. } => "transfer",
                    ServedBy::Dram { .. } => "DRAM",
                };
            }
        }
        let access = Access {
            thread: ThreadId::default(),
            cpu: None,
            place: hierarchy.place(CoreId(core)),
            pc: 0,
            address: line * 64,
            size: 8,
            kind: AccessKind::Load,
        };
        let mut served = Served("");
        hierarchy.access(access, &mut served);
        served.0
    }

    #[test]
    fn a_line_stays_with_its_last_writer_until_another_core_reads_it() {
        let hierarchy = &mut empty();
        replay(hierarchy, [(1, 5, false), (0, 5, true), (0, 5, false)]);
        replay(hierarchy, [(0, 6, true), (1, 6, false), (0, 6, false)]);
        let served = [(1, 5), (1, 6), (0, 6)].map(|(core, line)| load(hierarchy, core, line));
        assert_eq!(served, ["transfer", "L1", "L1"]);
    }

    #[test]
    fn a_long_stream_leaves_its_end_in_the_caches_and_no_stale_copy() {
        let hierarchy = &mut empty();
        load(hierarchy, 1, 0);
        replay(hierarchy, (0..MANY).map(|line| (0, line, true)));
        let served = [(0, MANY - 1), (0, MANY - 50_000), (0, 1), (1, 0)];
        let served = served.map(|(core, line)| load(hierarchy, core, line));
        assert_eq!(served, ["L1", "last level", "DRAM", "DRAM"]);
    }

    #[test]
    fn compulsory_misses_are_known_only_while_the_log_is_complete() {
        for (lines, expected) in [(100, Some(100)), (MANY, None)] {
            let hierarchy = &mut empty();
            replay(hierarchy, (0..lines).map(|line| (0, line, false)));
            let first = hierarchy.first_level(CoreId(0), false);
            assert_eq!(hierarchy.caches[first].counters.compulsory_misses, expected);
        }
    }

    #[test]
    fn a_long_spin_leaves_the_caches_as_they_were() {
        let hierarchy = &mut empty();
        load(hierarchy, 1, 64);
        replay(hierarchy, (0..MANY).map(|_| (0, 0, false)));
        assert_eq!(load(hierarchy, 1, 64), "L1");
    }

    #[test]
    fn an_unmapped_page_gets_no_home() {
        let hierarchy = &mut empty();
        replay(hierarchy, [(0, 2 * MANY, true)]);
        assert_eq!(hierarchy.home(2 * MANY * 64), None);
    }
}

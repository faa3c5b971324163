//! The lines that one set-associative cache holds.

use super::replacement::Ranks;
use super::spec::Replacement;
use super::ways;
use std::ops::{Range, RangeInclusive};

/// An address divided by the line size.
pub(super) type Line = u64;

/// A way of a set, as a position among all the ways of the cache.
pub(super) type Slot = usize;

/// A tag is its line plus one. An empty cache is then all zeros, which the OS allocates lazily.
const EMPTY: u64 = 0;

const MIN_HINTS: usize = 1024;

/// What a cache knows about a line that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Clean,
    /// Newer than memory.
    Dirty,
    /// Dirty, and known to have no copy that a further write would have to invalidate.
    Owned,
}

#[derive(Debug)]
pub(super) struct Store {
    sets: u64,
    ways: usize,
    tags: Vec<u64>,
    states: Vec<State>,
    /// For each slot, its tag when the parent last evicted the same line.
    orphans: Vec<u64>,
    ranks: Ranks,
    /// Where a line with these low bits was last used. One comparison then finds most hits.
    hints: Vec<u32>,
    held: usize,
}

impl Store {
    pub(super) fn new(sets: u64, ways: u32, policy: Replacement) -> Self {
        let ways = ways as usize;
        let slots = sets as usize * ways;
        Self {
            sets,
            ways,
            tags: vec![EMPTY; slots],
            states: vec![State::Clean; slots],
            orphans: vec![EMPTY; slots],
            ranks: Ranks::new(policy, sets as usize, ways),
            hints: vec![0; slots.next_power_of_two().max(MIN_HINTS)],
            held: 0,
        }
    }

    /// The line's slot, if it is where its hint says. `None` does not prove a miss.
    #[inline(always)]
    pub(super) fn try_hint(&self, line: Line) -> Option<Slot> {
        let slot = self.hints[line as usize & (self.hints.len() - 1)] as usize;
        (self.tags.get(slot) == Some(&(line + 1))).then_some(slot)
    }

    #[inline(always)]
    pub(super) fn find(&self, line: Line) -> Option<Slot> {
        let set = self.set(line);
        let way = ways::position(&self.tags[set.clone()], line + 1)?;
        Some(set.start + way)
    }

    /// Like `find`, but quicker for a line that was used recently.
    #[inline(always)]
    pub(super) fn find_by_hint(&self, line: Line) -> Option<Slot> {
        match self.try_hint(line) {
            None => self.find(line),
            slot => slot,
        }
    }

    /// Notes that the parent has dropped a line.
    pub(super) fn orphan(&mut self, line: Line) {
        if let Some(slot) = self.find(line) {
            self.orphans[slot] = self.tags[slot];
        }
    }

    /// False if the slot is empty or the parent has its line too.
    #[inline(always)]
    pub(super) fn may_be_orphan(&self, slot: Slot) -> bool {
        self.orphans[slot] == self.tags[slot]
    }

    /// Tells the policy of a hit.
    #[inline(always)]
    pub(super) fn touch(&mut self, slot: Slot) {
        self.ranks.hit(slot);
    }

    #[inline(always)]
    pub(super) fn hint(&mut self, line: Line, slot: Slot) {
        let mask = self.hints.len() - 1;
        self.hints[line as usize & mask] = slot as u32;
    }

    /// The slot that this line should take.
    #[inline(always)]
    pub(super) fn victim(&self, line: Line) -> Slot {
        self.ranks.victim(self.set(line))
    }

    /// Puts a clean line in a slot. Returns the line that was there, and whether it was dirty.
    #[inline(always)]
    pub(super) fn fill(&mut self, slot: Slot, line: Line) -> Option<(Line, bool)> {
        let old = std::mem::replace(&mut self.tags[slot], line + 1);
        let dirty = self.clean(slot);
        self.ranks.fill(slot);
        self.hint(line, slot);
        self.held += usize::from(old == EMPTY);
        (old != EMPTY).then(|| (old - 1, dirty))
    }

    /// Drops a line, if it is held, and tells whether it was dirty.
    pub(super) fn remove(&mut self, line: Line) -> Option<bool> {
        self.find(line).map(|slot| self.vacate(slot))
    }

    fn vacate(&mut self, slot: Slot) -> bool {
        self.tags[slot] = EMPTY;
        self.ranks.clear(slot);
        self.held -= 1;
        self.clean(slot)
    }

    #[inline(always)]
    pub(super) fn state(&self, slot: Slot) -> State {
        self.states[slot]
    }

    #[inline(always)]
    pub(super) fn set_state(&mut self, slot: Slot, state: State) {
        self.states[slot] = state;
    }

    /// Sets the state of a line, and tells whether it is held.
    pub(super) fn mark(&mut self, line: Line, state: State) -> bool {
        let slot = self.find_by_hint(line);
        slot.map(|slot| self.set_state(slot, state)).is_some()
    }

    /// Makes a slot clean, and tells whether it was dirty.
    pub(super) fn clean(&mut self, slot: Slot) -> bool {
        std::mem::replace(&mut self.states[slot], State::Clean) != State::Clean
    }

    pub(super) fn clean_all(&mut self) {
        self.states.fill(State::Clean);
    }

    /// Drops every line that `is_kept` rejects.
    pub(super) fn retain(&mut self, is_kept: impl Fn(Line) -> bool) {
        for slot in 0..self.tags.len() {
            if self.tags[slot] != EMPTY && !is_kept(self.tags[slot] - 1) {
                self.orphans[slot] = EMPTY;
                self.vacate(slot);
            }
        }
    }

    /// Reads what a miss on this line will need, and returns a number that depends on it. The real
    /// machine can overlap these reads, but not those of the search.
    #[inline(always)]
    pub(super) fn preload(&self, line: Line) -> u64 {
        let set = self.set(line);
        let ends = [set.start, set.end - 1].map(|slot| self.tags[slot] ^ self.ranks.of(slot));
        ends[0] ^ ends[1] ^ self.states[set.start] as u64
    }

    /// The lines of a range that are held. A huge range takes no longer than a scan of the cache.
    pub(super) fn held_in(&self, lines: RangeInclusive<Line>) -> Vec<Line> {
        if lines.end() - lines.start() < self.sets {
            lines.filter(|&line| self.find(line).is_some()).collect()
        } else {
            let held = self.tags.iter().filter_map(|tag| tag.checked_sub(1));
            held.filter(|line| lines.contains(line)).collect()
        }
    }

    /// The share of the slots that hold a line.
    pub(super) fn load(&self) -> f64 {
        self.held as f64 / self.tags.len() as f64
    }

    #[inline(always)]
    fn set(&self, line: Line) -> Range<Slot> {
        let set = match self.sets & (self.sets - 1) {
            0 => line & (self.sets - 1),
            _ => line % self.sets,
        };
        let start = set as usize * self.ways;
        start..start + self.ways
    }
}

//! The rules of `docs/reference/cache-model.md`, written plainly: no hints, no filters and no short cuts.
//! Whenever it needs to know who holds a line, it looks in every cache.

use coretally_core::{ChipId, NodeId};
use coretally_model::cache::{
    Coherence, CoherenceStats, Counters, HierarchySpec, Inclusion, Prefetcher, Replacement,
};
use coretally_model::{AccessKind, ServedBy};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Default)]
struct Way {
    line: u64,
    dirty: bool,
    filled_at: u64,
    used_at: u64,
    uses: u64,
    bit: bool,
    /// RRIP's prediction, from 0 (soon) to 7 (distant).
    distance: u8,
}

#[derive(Default)]
struct Cache {
    sets: Vec<Vec<Option<Way>>>,
    seen: BTreeSet<u64>,
    fills: u64,
}

/// One line's request, and what has become of it so far.
struct Request {
    line: u64,
    prefetch: bool,
    /// Whether it removes other copies where it hits, as a write does in drcachesim.
    writes: bool,
    missed: Vec<usize>,
    hit: bool,
    handed_dirty: bool,
}

/// All pages are on node 0.
pub(crate) struct Plain {
    spec: HierarchySpec,
    caches: Vec<Cache>,
    watched: Vec<usize>,
    sharers: BTreeMap<u64, BTreeSet<usize>>,
    dirty_lines: BTreeSet<u64>,
    time: u64,
    core: usize,
    pub counters: Vec<Counters>,
    pub coherence: CoherenceStats,
    pub lines_read: u64,
    pub lines_written: u64,
}

impl Plain {
    pub(crate) fn new(spec: &HierarchySpec) -> Self {
        let caches = spec.caches.iter().map(|cache| {
            let sets = cache.size / u64::from(spec.line_size * cache.ways);
            Cache {
                sets: vec![vec![None; cache.ways as usize]; sets as usize],
                ..Cache::default()
            }
        });
        let mut plain = Self {
            spec: spec.clone(),
            caches: caches.collect(),
            watched: Vec::new(),
            sharers: BTreeMap::new(),
            dirty_lines: BTreeSet::new(),
            time: 0,
            core: 0,
            counters: vec![Counters::default(); spec.caches.len()],
            coherence: CoherenceStats::default(),
            lines_read: 0,
            lines_written: 0,
        };
        if spec.coherence != Coherence::Off {
            plain.watched = plain.children(None);
            while let [only] = plain.watched[..] {
                plain.watched = plain.children(Some(only));
            }
        }
        plain
    }

    pub(crate) fn access(&mut self, core: usize, kind: AccessKind, line: u64) -> ServedBy {
        self.core = core;
        let first = self.first_level(kind.is_code());
        let (served, missed) = self.fetch(first, line, kind);
        if kind.writes() {
            if self.spec.coherence == Coherence::Full {
                self.spread_write(first, line);
            }
            self.way(first, line).unwrap().dirty = true;
        }
        if let ServedBy::Transfer { remote, .. } = served {
            self.coherence.local_transfers += u64::from(!remote);
            self.coherence.remote_transfers += u64::from(remote);
        }
        for &cache in missed.iter().rev().filter(|_| !kind.is_prefetch()) {
            if self.spec.caches[cache].prefetcher == Prefetcher::NextLine && !self.exclusive(cache)
            {
                self.fetch(cache, line + 1, AccessKind::Prefetch);
            }
        }
        served
    }

    pub(crate) fn flush(&mut self, core: usize, code: bool, line: u64) {
        self.core = core;
        let path = self.path(self.first_level(code));
        let dirty = path
            .into_iter()
            .filter(|&c| self.remove(c, line) == Some(true));
        self.lines_written += u64::from(dirty.count() > 0);
    }

    fn fetch(&mut self, cache: usize, line: u64, kind: AccessKind) -> (ServedBy, Vec<usize>) {
        let path = self.path(cache);
        let mut holders = Vec::new();
        if self.coherent(cache) && self.way(cache, line).is_none() {
            for other in (0..self.caches.len()).filter(|other| !path.contains(other)) {
                if self
                    .way(other, line)
                    .is_some_and(|w| std::mem::take(&mut w.dirty))
                {
                    holders.push(other);
                }
            }
        }
        let mut request = Request {
            line,
            prefetch: kind.is_prefetch(),
            writes: kind.writes() && self.spec.coherence == Coherence::Drcachesim,
            missed: Vec::new(),
            hit: false,
            handed_dirty: false,
        };
        self.request(cache, &mut request);
        self.way(cache, line).unwrap().dirty |= request.handed_dirty;

        let missed = request.missed.len() as u8;
        let place = self.spec.cores[self.core];
        let mut served = match request.hit {
            true => ServedBy::Cache { level: missed + 1 },
            false => ServedBy::Dram {
                home: NodeId(0),
                remote: place.node != NodeId(0),
                missed,
            },
        };
        if let Some(holder) = holders.into_iter().max_by_key(|&h| self.path(h).len()) {
            let theirs = self.path(holder);
            let (shared, private): (Vec<_>, Vec<_>) = path.iter().partition(|c| theirs.contains(c));
            let own = [true, false].map(|code| self.path(self.first_level(code)));
            if !own.concat().contains(&holder) && usize::from(missed) >= private.len() {
                let remote = self.chips(holder) != BTreeSet::from([place.chip]);
                served = ServedBy::Transfer { remote, missed };
            }
            if !kind.writes() {
                self.write_back(&shared, line);
            }
        }
        self.lines_read += u64::from(matches!(served, ServedBy::Dram { .. }));
        (served, request.missed)
    }

    fn request(&mut self, cache: usize, request: &mut Request) {
        let line = request.line;
        request.hit = self.way(cache, line).is_some();
        let counters = &mut self.counters[cache];
        *match (request.hit, request.prefetch) {
            (true, false) => &mut counters.hits,
            (true, true) => &mut counters.prefetch_hits,
            (false, false) => &mut counters.misses,
            (false, true) => &mut counters.prefetch_misses,
        } += 1;
        if request.hit {
            for ancestor in self.path(cache).into_iter().skip(1) {
                self.counters[ancestor].child_hits += 1;
            }
            self.touch(cache, line, true);
            if request.writes {
                self.spread_write(cache, line);
            }
            if self.exclusive(cache) {
                request.handed_dirty = self.remove(cache, line).unwrap();
                self.counters[cache].parent_invalidations += 1;
            }
            return;
        }
        let is_first = u64::from(self.caches[cache].seen.insert(line));
        counters.compulsory_misses = counters.compulsory_misses.map(|count| count + is_first);
        request.missed.push(cache);
        let way = self.victim(cache, line);
        if let Some(parent) = self.parent(cache) {
            self.request(parent, request);
        }
        if self.watched.contains(&cache) {
            self.snoop(cache, line, request.writes);
        }
        if !self.exclusive(cache) {
            self.insert(cache, way, line);
        }
    }

    fn spread_write(&mut self, cache: usize, line: u64) {
        if self.watched.contains(&cache) {
            self.snoop(cache, line, true);
        } else if let Some(parent) = self.parent(cache).filter(|_| self.coherent(cache)) {
            for sibling in self
                .children(Some(parent))
                .into_iter()
                .filter(|&c| c != cache)
            {
                self.invalidate_subtree(sibling, line);
            }
            self.spread_write(parent, line);
        }
    }

    fn snoop(&mut self, cache: usize, line: u64, writes: bool) {
        if self.sharers.entry(line).or_default().insert(cache) && self.dirty_lines.remove(&line) {
            self.coherence.write_backs += 1;
        }
        if writes {
            self.coherence.writes += 1;
            self.dirty_lines.insert(line);
            let sharers = self.sharers.insert(line, BTreeSet::from([cache])).unwrap();
            for other in sharers.into_iter().filter(|&other| other != cache) {
                self.coherence.invalidations += 1;
                self.invalidate_subtree(other, line);
            }
        }
    }

    fn unshare(&mut self, cache: usize, line: u64) {
        assert!(self.sharers.get_mut(&line).unwrap().remove(&cache));
        self.coherence.write_backs += u64::from(self.dirty_lines.remove(&line));
    }

    fn invalidate_subtree(&mut self, root: usize, line: u64) {
        for cache in self.subtree(root) {
            if self.remove(cache, line).is_some() {
                self.counters[cache].write_invalidations += 1;
            }
        }
    }

    fn insert(&mut self, cache: usize, way: usize, line: u64) {
        let new = Way {
            line,
            ..Way::default()
        };
        let set = self.set(cache, line);
        let old = set[way].replace(new);
        let age = old.map_or(0, |old| 7 - old.distance);
        for other in set.iter_mut().flatten() {
            other.distance = (other.distance + age).min(7);
        }
        self.touch(cache, line, false);
        let Some(old) = old else { return };
        let dirty = self.include(cache, old.line) | old.dirty;
        if !self.subtree_holds(cache, old.line) {
            let watched = self.watched.contains(&cache);
            if watched {
                self.unshare(cache, old.line);
            }
            if let Some(parent) = self.parent(cache)
                && (self.exclusive(parent) || (self.coherent(cache) && !watched))
            {
                self.child_evicted(parent, old.line);
            }
        }
        if dirty {
            self.write_back(&self.path(cache)[1..], old.line);
        }
    }

    fn include(&mut self, cache: usize, line: u64) -> bool {
        let mut dirty = false;
        if self.spec.caches[cache].inclusion == Inclusion::Inclusive {
            for child in self.children(Some(cache)) {
                if let Some(was_dirty) = self.remove(child, line) {
                    self.counters[child].parent_invalidations += 1;
                    dirty |= self.include(child, line) | was_dirty;
                }
            }
        }
        dirty
    }

    fn child_evicted(&mut self, cache: usize, line: u64) {
        if self.subtree_holds(cache, line) {
            return;
        }
        if self.exclusive(cache) {
            let way = self.victim(cache, line);
            self.insert(cache, way, line);
        } else if self.watched.contains(&cache) {
            self.unshare(cache, line);
        } else if let Some(parent) = self.parent(cache) {
            self.child_evicted(parent, line);
        }
    }

    fn write_back(&mut self, caches: &[usize], line: u64) {
        match caches.iter().find(|&&c| self.way(c, line).is_some()) {
            Some(&cache) => self.way(cache, line).unwrap().dirty = true,
            None => self.lines_written += 1,
        }
    }

    fn touch(&mut self, cache: usize, line: u64, hit: bool) {
        self.time += 1;
        let (time, fills) = (self.time, self.caches[cache].fills);
        self.caches[cache].fills += u64::from(!hit);
        let way = self.way(cache, line).unwrap();
        (way.used_at, way.uses, way.bit) = (time, way.uses + 1, true);
        way.distance = 0;
        if !hit {
            way.filled_at = time;
            way.distance = if fills % 64 == 0 { 6 } else { 7 };
        }
        let set = self.set(cache, line);
        if set.iter().all(|way| way.is_some_and(|way| way.bit)) {
            set.iter_mut()
                .flatten()
                .for_each(|w| w.bit = w.line == line);
        }
    }

    fn victim(&mut self, cache: usize, line: u64) -> usize {
        let policy = self.spec.caches[cache].replacement;
        let worth = |way: Way| match policy {
            Replacement::Lru => way.used_at,
            Replacement::Fifo => way.filled_at,
            Replacement::Lfu => way.uses,
            Replacement::BitPlru => way.bit.into(),
            Replacement::Rrip => (7 - way.distance).into(),
        };
        let set = self.set(cache, line);
        (0..set.len()).min_by_key(|&w| set[w].map(worth)).unwrap()
    }

    fn set(&mut self, cache: usize, line: u64) -> &mut [Option<Way>] {
        let sets = &mut self.caches[cache].sets;
        let index = line as usize % sets.len();
        &mut sets[index]
    }

    fn way(&mut self, cache: usize, line: u64) -> Option<&mut Way> {
        let mut ways = self.set(cache, line).iter_mut().flatten();
        ways.find(|way| way.line == line)
    }

    fn remove(&mut self, cache: usize, line: u64) -> Option<bool> {
        let mut ways = self.set(cache, line).iter_mut();
        ways.find_map(|way| way.take_if(|way| way.line == line))
            .map(|way| way.dirty)
    }

    fn subtree_holds(&mut self, root: usize, line: u64) -> bool {
        let caches = self.subtree(root);
        caches.into_iter().any(|c| self.way(c, line).is_some())
    }

    fn first_level(&self, code: bool) -> usize {
        let core = self.spec.cores[self.core];
        [core.data_cache, core.instruction_cache][usize::from(code)].index()
    }

    fn chips(&self, cache: usize) -> BTreeSet<ChipId> {
        let below = self.subtree(cache);
        let cores = self.spec.cores.iter().filter(|core| {
            below.contains(&core.data_cache.index())
                || below.contains(&core.instruction_cache.index())
        });
        cores.map(|core| core.chip).collect()
    }

    fn exclusive(&self, cache: usize) -> bool {
        self.spec.caches[cache].inclusion == Inclusion::Exclusive
    }

    fn coherent(&self, cache: usize) -> bool {
        self.path(cache).iter().any(|c| self.watched.contains(c))
    }

    fn parent(&self, cache: usize) -> Option<usize> {
        self.spec.caches[cache].parent.map(|id| id.index())
    }

    fn children(&self, parent: Option<usize>) -> Vec<usize> {
        let all = 0..self.caches.len();
        all.filter(|&cache| self.parent(cache) == parent).collect()
    }

    fn path(&self, from: usize) -> Vec<usize> {
        std::iter::successors(Some(from), |&cache| self.parent(cache)).collect()
    }

    fn subtree(&self, root: usize) -> Vec<usize> {
        let below = self.children(Some(root)).into_iter();
        below.flat_map(|c| self.subtree(c)).chain([root]).collect()
    }
}

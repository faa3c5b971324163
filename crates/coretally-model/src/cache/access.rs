//! The path of an access: from a core's L1 cache towards memory, and back.

use super::hierarchy::Hierarchy;
use super::store::{Line, State};
use crate::{Access, CacheId, Observer, ServedBy};

/// A request for one line.
#[derive(Clone, Copy)]
struct Request<'a> {
    line: Line,
    /// The program's access that led to it.
    cause: &'a Access,
    /// Whether a hardware prefetcher made it, and not the program.
    speculative: bool,
}

impl Request<'_> {
    fn is_prefetch(&self) -> bool {
        self.speculative || self.cause.kind.is_prefetch()
    }
}

/// Where a request found its line.
#[derive(Clone, Copy, Default)]
struct Found {
    /// The cache that hit, if any did.
    cache: Option<CacheId>,
    /// How many caches missed.
    missed: u8,
    /// Whether an exclusive cache gave up a dirty line.
    dirty: bool,
}

impl Hierarchy {
    /// Runs an access of any size on its core, and tells the observer what served each of its
    /// lines.
    #[inline(always)]
    pub fn access(&mut self, access: Access, observer: &mut impl Observer) {
        let first = self.first_level(access.place.core, access.kind.is_code());
        self.access_from(first, access, observer);
    }

    /// `access`, for a caller that has looked up the first level.
    #[inline(always)]
    pub(super) fn access_from(
        &mut self,
        first: CacheId,
        access: Access,
        observer: &mut impl Observer,
    ) {
        let line = access.address >> self.line_shift;
        let last_byte = access
            .address
            .wrapping_add(access.size.into())
            .wrapping_sub(1);
        if last_byte >> self.line_shift == line
            && self.caches[first].try_quick_hit(line, access.kind)
        {
            self.directory.stats.writes += u64::from(access.kind.writes());
            observer.access(&access, ServedBy::Cache { level: 1 });
        } else {
            // Copying the access here lets the fast path above keep it in registers.
            self.access_by_line(first, &{ access }, observer);
        }
    }

    #[inline(never)]
    fn access_by_line(&mut self, first: CacheId, whole: &Access, observer: &mut impl Observer) {
        let offset_mask = u64::from(self.spec.line_size - 1);
        // As in drcachesim, an access of size 0 touches its line unless it is at the line's start.
        if whole.size == 0 && whole.address & offset_mask == 0 {
            return;
        }
        let end = whole.address.saturating_add((whole.size.max(1) - 1).into());
        let mut part = *whole;
        loop {
            let part_end = end.min(part.address | offset_mask);
            part.size = whole.size.min((part_end - part.address) as u32 + 1);
            let served = self.serve(first, &part, observer);
            observer.access(&part, served);
            if part_end == end {
                return;
            }
            part.address = part_end + 1;
        }
    }

    /// Runs an access that lies in one line, and the prefetches that it sets off.
    fn serve(&mut self, first: CacheId, access: &Access, observer: &mut impl Observer) -> ServedBy {
        let request = Request {
            line: access.address >> self.line_shift,
            cause: access,
            speculative: false,
        };
        let (found, served) = self.fetch(first, request, observer);
        if access.kind.writes() {
            self.write(first, found.cache, request.line, observer);
        }
        if let ServedBy::Transfer { remote, .. } = served {
            self.directory.stats.local_transfers += u64::from(!remote);
            self.directory.stats.remote_transfers += u64::from(remote);
        }
        if !request.is_prefetch() {
            self.prefetch(first, found.missed, request, observer);
        }
        served
    }

    /// Runs the prefetchers of the caches that missed, the farthest first.
    fn prefetch(&mut self, id: CacheId, missed: u8, miss: Request, observer: &mut impl Observer) {
        if missed == 0 {
            return;
        }
        if let Some(parent) = self.caches[id].links.parent {
            self.prefetch(parent, missed - 1, miss, observer);
        }
        if self.caches[id].prefetches {
            let next = Request {
                line: (miss.line + 1) & (u64::MAX >> self.line_shift),
                speculative: true,
                ..miss
            };
            self.fetch(id, next, observer);
        }
    }

    /// Brings a line into a cache, from wherever its newest copy is.
    fn fetch(
        &mut self,
        id: CacheId,
        request: Request,
        observer: &mut impl Observer,
    ) -> (Found, ServedBy) {
        let (line, place) = (request.line, request.cause.place);
        if self.caches[id].look_up(line, request.is_prefetch()) {
            let found = Found {
                cache: Some(id),
                ..Found::default()
            };
            return (found, ServedBy::Cache { level: 1 });
        }
        for outer in self.caches.path(id).skip(1) {
            std::hint::black_box(self.caches[outer].store.preload(line));
        }
        let modified = self.register_miss(id, line);
        let found = self.miss(id, request, observer);
        if found.dirty {
            self.caches[id].store.mark(line, State::Dirty);
            self.directory.set_writer(line, id);
        }
        let missed = found.missed;
        let transfer = modified.and_then(|copy| self.transfer(copy, place, missed));
        if let Some(copy) = transfer.and(modified) {
            observer.transfer(copy.holder, request.cause);
        }
        let served = transfer.unwrap_or_else(|| match found.cache {
            Some(_) => ServedBy::Cache { level: missed + 1 },
            None => {
                let address = line << self.line_shift;
                let home = self.memory.read(address, place, request.is_prefetch());
                ServedBy::Dram {
                    home,
                    remote: home != place.node,
                    missed,
                }
            }
        });
        // A write takes over the dirty data. A read writes it back to the first shared cache.
        let takes_over = request.cause.kind.writes() && !request.speculative;
        if let Some(copy) = modified.filter(|_| !takes_over) {
            self.write_back(copy.holder, copy.meeting, line, place.chip);
        }
        (found, served)
    }

    /// Asks the ancestors of a cache that has missed, and fills it.
    fn miss(&mut self, id: CacheId, request: Request, observer: &mut impl Observer) -> Found {
        let line = request.line;
        if !request.speculative {
            observer.miss(id, request.cause);
        }
        // As in drcachesim, the victim is chosen before an inclusive ancestor can free another way.
        let cache = &self.caches[id];
        let victim = (!cache.is_exclusive()).then(|| cache.store.victim(line));
        let parent = cache.links.parent;
        let mut found = match parent {
            None => Found::default(),
            Some(parent) if self.caches[parent].look_up(line, request.is_prefetch()) => Found {
                cache: Some(parent),
                missed: 0,
                dirty: self.hand_over(parent, line),
            },
            Some(parent) => self.miss(parent, request, observer),
        };
        found.missed += 1;
        if let Some(slot) = victim {
            self.fill(id, slot, line, request.cause.place.chip, observer);
        }
        if parent.is_none() {
            observer.fill(id, line << self.line_shift);
        }
        found
    }

    /// If the cache is exclusive, removes the line that hit. Returns whether that line was dirty.
    fn hand_over(&mut self, id: CacheId, line: Line) -> bool {
        let cache = &mut self.caches[id];
        if !cache.is_exclusive() {
            return false;
        }
        cache.counters.parent_invalidations += 1;
        cache.store.remove(line) == Some(true)
    }
}

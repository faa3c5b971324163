//! The coherence directory. For each line, it lists the *snooped* caches that hold the line, or
//! whose descendants do. The snooped caches are the ones nearest memory that have siblings.

use super::line_map::LineMap;
use super::report::CoherenceStats;
use super::store::Line;
use super::tree::CoreMask;
use crate::CacheId;
use smallvec::SmallVec;
use std::collections::hash_map;

pub(super) type Sharers = SmallVec<[CacheId; 4]>;

#[derive(Debug, Default)]
struct Entry {
    sharers: Sharers,
    dirty: bool,
    /// The cores whose caches may hold the line, so that the others need not be searched.
    readers: CoreMask,
    /// Any dirty copy is in this cache or its ancestors.
    writer: Option<CacheId>,
}

#[derive(Debug, Default)]
pub(super) struct Directory {
    entries: LineMap<Entry>,
    pub stats: CoherenceStats,
}

impl Directory {
    /// Records that `cores` fetch a line through `sharer`. Returns the cache that wrote it last.
    pub(super) fn join(&mut self, line: Line, sharer: CacheId, cores: CoreMask) -> Option<CacheId> {
        let entry = self.entries.entry(line).or_default();
        if !entry.sharers.contains(&sharer) {
            entry.sharers.push(sharer);
            self.stats.write_backs += u64::from(std::mem::take(&mut entry.dirty));
        }
        entry.readers |= cores;
        entry.writer
    }

    /// Records a write in `writer`, which leaves `sharer` as the only sharer. Returns the previous
    /// other sharers, and the previous readers.
    ///
    /// `sole_readers` are the cores that hold the line afterwards, where that is known.
    pub(super) fn write(
        &mut self,
        line: Line,
        sharer: CacheId,
        writer: CacheId,
        sole_readers: Option<CoreMask>,
    ) -> (Sharers, CoreMask) {
        let entry = self.entries.entry(line).or_default();
        let mut others = std::mem::replace(&mut entry.sharers, smallvec::smallvec![sharer]);
        others.retain(|other| *other != sharer);
        self.stats.invalidations += others.len() as u64;
        entry.dirty = true;
        entry.writer = Some(writer);
        let readers = entry.readers;
        entry.readers = sole_readers.unwrap_or(readers);
        (others, readers)
    }

    /// Records that the last copy in or below a snooped cache was evicted.
    pub(super) fn leave(&mut self, line: Line, sharer: CacheId) {
        if let hash_map::Entry::Occupied(mut found) = self.entries.entry(line) {
            let entry = found.get_mut();
            self.stats.write_backs += u64::from(std::mem::take(&mut entry.dirty));
            entry.sharers.retain(|other| *other != sharer);
            if entry.sharers.is_empty() {
                found.remove();
            }
        }
    }

    /// A dirty line has moved to this cache without a write.
    pub(super) fn set_writer(&mut self, line: Line, writer: CacheId) {
        if let Some(entry) = self.entries.get_mut(&line) {
            entry.writer = Some(writer);
        }
    }

    /// Records that no cache holds any line that `is_kept` rejects.
    pub(super) fn retain(&mut self, is_kept: impl Fn(Line) -> bool) {
        self.entries.retain(|&line, _| is_kept(line));
    }

    pub(super) fn readers(&self, line: Line) -> CoreMask {
        self.entries.get(&line).map_or(0, |entry| entry.readers)
    }
}

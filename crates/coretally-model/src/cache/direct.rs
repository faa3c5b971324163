//! The hierarchy as the timing model drives it: it places the pages, and times the write-backs.

use super::hierarchy::Hierarchy;
use crate::{AccessKind, CacheId, NodeId};
use std::ops::Range;

impl Hierarchy {
    /// Serves an access within one line, if it is a hit that concerns no other cache.
    #[inline(always)]
    pub(crate) fn try_quick_hit(&mut self, first: CacheId, line: u64, kind: AccessKind) -> bool {
        let hit = self.caches[first].try_quick_hit(line, kind);
        self.directory.stats.writes += u64::from(hit && kind.writes());
        hit
    }

    pub(crate) fn set_home(&mut self, address: u64, node: NodeId) {
        self.memory.set_home(address, node);
    }

    pub(crate) fn pages_on(&self, node: NodeId) -> u64 {
        self.memory.pages_on(node)
    }

    pub(crate) fn retain_homes(&mut self, is_kept: impl Fn(u64) -> bool) {
        self.memory.retain_homes(is_kept);
    }

    pub(crate) fn forget_homes(&mut self, range: Range<u64>) {
        self.memory.forget_homes(range);
    }

    /// The homes of the lines that were written back since the first call, for the caller to drain.
    pub(crate) fn write_backs(&mut self) -> &mut Vec<NodeId> {
        self.memory.write_backs.get_or_insert_default()
    }
}

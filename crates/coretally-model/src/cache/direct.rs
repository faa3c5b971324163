//! The hierarchy as the timing model drives it: it places the pages, and times the write-backs.

use super::hierarchy::Hierarchy;
use crate::NodeId;
use std::ops::Range;

impl Hierarchy {
    pub(crate) fn set_home(&mut self, address: u64, node: NodeId) {
        self.memory.set_home(address, node);
    }

    pub(crate) fn pages_on(&self, node: NodeId) -> u64 {
        self.memory.pages_on(node)
    }

    pub(crate) fn retain_homes(&mut self, is_kept: impl Fn(u64) -> bool) {
        self.memory.retain_homes(is_kept);
    }

    pub(crate) fn take_homes(&mut self, range: Range<u64>) -> Vec<(u64, NodeId)> {
        self.memory.take_homes(range)
    }

    /// The homes of the lines that were written back since the first call, for the caller to drain.
    pub(crate) fn write_backs(&mut self) -> &mut Vec<NodeId> {
        self.memory.write_backs.get_or_insert_default()
    }
}

//! Which node holds each page, and the DRAM traffic between chips and nodes.

use super::report::DramTraffic;
use super::spec::Placement;
use crate::Place;
use crate::ids::Compact;
use coretally_core::{ChipId, NodeId};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The bytes in a page. Huge pages are not modelled.
pub const PAGE_SIZE: u64 = 4096;

pub(super) type Traffic = FxHashMap<(ChipId, NodeId), DramTraffic>;

#[derive(Clone, Copy, Debug)]
struct Home {
    node: Compact<NodeId>,
    /// False while only prefetches have touched the page. They don't fault it in, so the first real
    /// access still decides its node.
    settled: bool,
}

#[derive(Debug)]
pub(crate) struct Memory {
    placement: Placement,
    line_size: u64,
    homes: FxHashMap<u64, Home>,
    pub(super) traffic: Traffic,
    /// `None` until [`Self::write_backs`] is first called.
    write_backs: Option<Vec<NodeId>>,
}

impl Memory {
    pub(super) fn new(placement: Placement, line_size: u32) -> Self {
        Self {
            placement,
            line_size: line_size.into(),
            homes: FxHashMap::default(),
            traffic: FxHashMap::default(),
            write_backs: None,
        }
    }

    pub(super) fn home(&self, address: u64) -> Option<NodeId> {
        self.homes
            .get(&(address / PAGE_SIZE))
            .map(|home| home.node.get())
    }

    pub(crate) fn set_home(&mut self, address: u64, node: NodeId) {
        let (node, settled) = (Compact::new(node), true);
        self.homes
            .insert(address / PAGE_SIZE, Home { node, settled });
    }

    pub(crate) fn pages_on(&self, node: NodeId) -> u64 {
        self.homes
            .values()
            .filter(|home| home.node.get() == node)
            .count() as u64
    }

    pub(crate) fn retain_homes(&mut self, is_kept: impl Fn(u64) -> bool) {
        self.homes.retain(|page, _| is_kept(page * PAGE_SIZE));
    }

    /// Removes the pages that lie wholly in a range, and returns the address and home of each.
    pub(crate) fn take_homes(&mut self, range: Range<u64>) -> Vec<(u64, NodeId)> {
        let pages = range.start.div_ceil(PAGE_SIZE)..range.end / PAGE_SIZE;
        let by_address = |(page, home): (u64, Home)| (page * PAGE_SIZE, home.node.get());
        if pages.end.saturating_sub(pages.start) > self.homes.len() as u64 {
            let taken = self.homes.extract_if(|page, _| pages.contains(page));
            taken.map(by_address).collect()
        } else {
            let taken = pages.filter_map(|page| self.homes.remove_entry(&page));
            taken.map(by_address).collect()
        }
    }

    /// Counts a core's read of a line, and returns the node that holds it.
    pub(super) fn read(&mut self, address: u64, by: Place, prefetch: bool) -> NodeId {
        let page = address / PAGE_SIZE;
        let place = || Home {
            node: Compact::new(match &self.placement {
                Placement::FirstTouch => by.node,
                Placement::PerCore(nodes) => nodes[by.core.index()],
                Placement::Interleave(nodes) => nodes[(page % nodes.len() as u64) as usize],
                Placement::Node(node) => *node,
            }),
            settled: !prefetch,
        };
        let home = self.homes.entry(page).or_insert_with(place);
        if !home.settled && !prefetch {
            *home = place();
        }
        let node = home.node.get();
        self.cell(by.chip, node).read_bytes += self.line_size;
        node
    }

    /// Counts a chip's write-back of a line, which must have been read before.
    pub(super) fn write(&mut self, address: u64, chip: ChipId) {
        if let Some(node) = self.home(address) {
            self.cell(chip, node).written_bytes += self.line_size;
            if let Some(write_backs) = &mut self.write_backs {
                write_backs.push(node);
            }
        }
    }

    /// The home nodes of the lines written back since the first call. The caller drains the list.
    pub(crate) fn write_backs(&mut self) -> &mut Vec<NodeId> {
        self.write_backs.get_or_insert_default()
    }

    pub(super) fn traffic(&self) -> Vec<DramTraffic> {
        let mut cells: Vec<_> = self.traffic.values().copied().collect();
        cells.sort_by_key(|cell| (cell.chip, cell.node));
        cells
    }

    pub(super) fn forget_traffic(&mut self) {
        self.traffic.clear();
    }

    fn cell(&mut self, chip: ChipId, node: NodeId) -> &mut DramTraffic {
        self.traffic.entry((chip, node)).or_insert(DramTraffic {
            chip,
            node,
            read_bytes: 0,
            written_bytes: 0,
        })
    }
}

//! The program's live heap allocations, and the calls that made them.

use std::collections::BTreeMap;

use coretally_model::views::Owner;
use coretally_model::views::lines::Calls;
use rustc_hash::FxHashMap;

/// `malloc` aligns every allocation to this.
const ALIGNMENT: u64 = 16;
/// An allocation up to this size is found by trying each address where it could start.
const SMALL: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Allocation {
    address: u64,
    size: u64,
    /// An index into `sites`.
    site: usize,
}

#[derive(Default)]
pub(super) struct Allocations {
    small: FxHashMap<u64, Allocation>,
    large: BTreeMap<u64, Allocation>,
    sites: Vec<Calls>,
    site_positions: FxHashMap<Calls, usize>,
}

impl Allocations {
    /// Calls that are not known are 0.
    pub(super) fn add(&mut self, address: u64, size: u64, calls: Calls) {
        let site = *self.site_positions.entry(calls).or_insert_with(|| {
            self.sites.push(calls);
            self.sites.len() - 1
        });
        let allocation = Allocation {
            address,
            size,
            site,
        };
        match size <= SMALL {
            true => self.small.insert(address, allocation),
            false => self.large.insert(address, allocation),
        };
    }

    /// Returns the allocation's size.
    pub(super) fn remove(&mut self, address: u64) -> Option<u64> {
        let allocation = self
            .small
            .remove(&address)
            .or_else(|| self.large.remove(&address));
        allocation.map(|allocation| allocation.size)
    }

    pub(super) fn is_live(&self, allocation: Allocation) -> bool {
        let now = match allocation.size <= SMALL {
            true => self.small.get(&allocation.address),
            false => self.large.get(&allocation.address),
        };
        now == Some(&allocation)
    }

    /// The allocation that contains this address.
    pub(super) fn holding(&self, address: u64) -> Option<Allocation> {
        let holds = |allocation: &&Allocation| address < allocation.address + allocation.size;
        let starts = address.saturating_sub(SMALL) / ALIGNMENT..=address / ALIGNMENT;
        let small = starts.rev().find_map(|n| self.small.get(&(n * ALIGNMENT)));
        let large = || Some(self.large.range(..=address).next_back()?.1);
        small.filter(holds).or_else(large).filter(holds).copied()
    }

    pub(super) fn describe(&self, allocation: Allocation) -> Owner {
        Owner::Heap {
            address: allocation.address,
            size: allocation.size,
            calls: self.sites[allocation.site]
                .into_iter()
                .filter(|&pc| pc != 0)
                .collect(),
        }
    }
}

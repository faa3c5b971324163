//! The program's live blocks from `malloc`, and where each was made.

use std::collections::BTreeMap;
use std::ops::Range;

use coretally_model::views::Owner;
use rustc_hash::FxHashMap;

/// How many calls say where a block was made. A vector grows four calls below its owner.
pub(super) const CALLS: usize = 6;
/// `malloc` aligns every block to this.
const ALIGNMENT: u64 = 16;
/// A block up to this size is found by trying each address where it could start.
const SMALL: u64 = 512;

#[derive(Clone, Copy)]
struct Block {
    size: u64,
    /// Its position among the sites.
    site: usize,
}

#[derive(Default)]
pub(super) struct Allocations {
    small: FxHashMap<u64, Block>,
    large: BTreeMap<u64, Block>,
    sites: Vec<[u64; CALLS]>,
    site_positions: FxHashMap<[u64; CALLS], usize>,
}

impl Allocations {
    /// Calls that are not known are 0.
    pub(super) fn add(&mut self, address: u64, size: u64, calls: [u64; CALLS]) {
        let site = *self.site_positions.entry(calls).or_insert_with(|| {
            self.sites.push(calls);
            self.sites.len() - 1
        });
        match size <= SMALL {
            true => self.small.insert(address, Block { size, site }),
            false => self.large.insert(address, Block { size, site }),
        };
    }

    /// Gives its size.
    pub(super) fn remove(&mut self, address: u64) -> Option<u64> {
        let block = (self.small.remove(&address)).or_else(|| self.large.remove(&address));
        block.map(|block| block.size)
    }

    /// The blocks that hold any of these bytes.
    pub(super) fn within(&self, bytes: Range<u64>) -> Vec<Owner> {
        let starts = bytes.start.saturating_sub(SMALL) / ALIGNMENT..bytes.end.div_ceil(ALIGNMENT);
        let small = (starts.rev()).filter_map(|n| self.small.get_key_value(&(n * ALIGNMENT)));
        let reaches = |(address, block): &(&u64, &Block)| **address + block.size > bytes.start;
        let large = self.large.range(..bytes.end).rev().take_while(reaches);
        let owner = |(&address, block): (&u64, &Block)| Owner::Heap {
            address,
            size: block.size,
            calls: (self.sites[block.site].into_iter().filter(|&pc| pc != 0)).collect(),
        };
        small.take_while(reaches).chain(large).map(owner).collect()
    }
}

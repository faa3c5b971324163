//! What the library and the probe pass to each other, in a program run by `coretally model`.
//!
//! The library finds the probe's `coretally_v1_*` functions by name. The two may be of different
//! releases, so these layouts must never change.
//!
//! Counts travel as *rows* of 64-bit words: a [`Header`], then a [`NodeBytes`] for each NUMA node.

use std::ffi::c_void;
use std::mem::transmute;

/// Writes rows to a buffer of the given number of words, and returns how many words all rows need.
pub type ReadWords = unsafe extern "C" fn(*mut u64, usize) -> usize;
/// A callback of the library's. It returns a pointer to a JSON document, and sets its length.
pub type MakeJson = unsafe extern "C" fn(*mut c_void, &mut usize) -> *const u8;
/// Takes a name as a pointer and a length, and returns the number that stands for it from then on.
pub type Register = unsafe extern "C" fn(*const u8, usize) -> u64;

/// The start of a row.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Header {
    /// In a thread's row, its clock in cycles. In a CPU's row, the CPU's number.
    pub clock_or_cpu: u64,
    /// What that thread did, or what all threads did on that CPU.
    pub counts: Counts,
}

/// Modelled events, counted since the program started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Counts {
    /// Cycles spent running, and not asleep or waiting for a CPU.
    pub busy_cycles: u64,
    /// Loads.
    pub loads: u64,
    /// Stores, and atomic read-modify-writes.
    pub stores: u64,
    /// Accesses that missed the L1 cache.
    pub l1_misses: u64,
    /// Accesses that reached the last-level cache.
    pub llc_accesses: u64,
    /// Accesses that missed the last-level cache.
    pub llc_misses: u64,
    /// Cache lines taken from another core on the same chip.
    pub local_transfers: u64,
    /// Cache lines taken from another chip.
    pub remote_transfers: u64,
    /// Pages touched for the first time.
    pub page_faults: u64,
    /// Times that a thread gave up its CPU to wait.
    pub context_switches: u64,
}

/// The traffic with one node's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct NodeBytes {
    /// The node's OS number.
    pub node: u64,
    /// The bytes read from it or written back to it.
    pub bytes: u64,
}

impl Header {
    /// Its size in words.
    pub const WORDS: usize = size_of::<Self>() / size_of::<u64>();

    fn to_words(self) -> [u64; Self::WORDS] {
        // SAFETY: a header is `repr(C)`, and holds nothing but `u64`s.
        unsafe { transmute(self) }
    }

    fn from_words(words: [u64; Self::WORDS]) -> Self {
        // SAFETY: as in `to_words`.
        unsafe { transmute(words) }
    }
}

/// A whole row.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Its counts.
    pub header: Header,
    /// Its DRAM traffic. It is empty for a thread that has not run yet.
    pub dram: Vec<NodeBytes>,
}

impl Row {
    /// The row in these words. It is all zeros if they are too few.
    pub fn from_words(words: &[u64]) -> Self {
        let Some((&header, nodes)) = words.split_first_chunk() else {
            return Self::default();
        };
        let nodes = nodes.as_chunks().0.iter();
        Self {
            header: Header::from_words(header),
            dram: nodes
                .map(|&[node, bytes]| NodeBytes { node, bytes })
                .collect(),
        }
    }

    /// The row as words.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        let nodes = self.dram.iter().flat_map(|cell| [cell.node, cell.bytes]);
        self.header.to_words().into_iter().chain(nodes)
    }

    /// Adds what was counted between two readings of another row.
    pub fn add_between(&mut self, earlier: &Self, later: &Self) {
        let mut sums = self.header.to_words();
        let ends = earlier
            .header
            .to_words()
            .into_iter()
            .zip(later.header.to_words());
        for (sum, (start, end)) in sums.iter_mut().zip(ends) {
            *sum += end.saturating_sub(start);
        }
        self.header.counts = Header::from_words(sums).counts;
        for (at, &NodeBytes { node, bytes }) in later.dram.iter().enumerate() {
            let bytes = bytes.saturating_sub(earlier.dram.get(at).map_or(0, |cell| cell.bytes));
            match self.dram.get_mut(at) {
                Some(sum) => sum.bytes += bytes,
                None => self.dram.push(NodeBytes { node, bytes }),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_the_layout_that_released_programs_read() {
        let row = Row::from_words(&Vec::from_iter(0..13));
        let counts = Counts {
            busy_cycles: 1,
            loads: 2,
            stores: 3,
            l1_misses: 4,
            llc_accesses: 5,
            llc_misses: 6,
            local_transfers: 7,
            remote_transfers: 8,
            page_faults: 9,
            context_switches: 10,
        };
        assert_eq!((row.header.clock_or_cpu, row.header.counts), (0, counts));
        assert_eq!(
            row.dram,
            [NodeBytes {
                node: 11,
                bytes: 12
            }]
        );
        assert!(row.words().eq(0..13));
    }
}

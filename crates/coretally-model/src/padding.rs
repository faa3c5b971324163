//! Gives fields lines of their own without rebuilding the program, by changing the addresses that
//! the model sees.

use crate::views::lines::LONG_LINE_BYTES;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// Where the padded fields go. Linux puts nothing here unless a program asks for the address.
const NEW_ADDRESSES: u64 = 0x2000_0000_0000;

/// A field to pad, wherever it occurs in one kind of memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Pad {
    pub memory: Memory,
    pub extent: Extent,
}

/// Memory that can be recognised in another run. The addresses are those in the program's file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Memory {
    /// Each allocation whose innermost calls are these.
    Heap(Vec<u64>),
    /// The variable at this address.
    Static(u64),
    /// Each frame of the function with this code, from its stack pointer up.
    Stack(Range<u64>),
}

/// The bytes of a field, from the start of its [`Memory`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// Where its first copy starts.
    pub offset: u64,
    /// The size of each copy.
    pub size: u64,
    /// For each array that it lies in, the outermost first: an element's size, and their number.
    pub arrays: Vec<(u64, u64)>,
}

impl Extent {
    /// How far into a copy of the field this byte is, if it is in one.
    fn locate(&self, offset: u64) -> Option<u64> {
        let mut offset = offset.checked_sub(self.offset)?;
        for &(each, count) in &self.arrays {
            offset = (offset.checked_div(each)? < count).then(|| offset % each)?;
        }
        (offset < self.size).then_some(offset)
    }

    /// No copy reaches past this.
    fn end(&self) -> u64 {
        let outermost = self
            .arrays
            .first()
            .map(|&(each, count)| each.saturating_mul(count));
        self.offset.saturating_add(outermost.unwrap_or(self.size))
    }
}

/// Live memory that holds padded fields.
struct Region {
    end: u64,
    /// Positions in the list of pads.
    pads: Vec<usize>,
}

/// Follows the padded fields of a running program.
pub struct Padding {
    /// The smallest first, so that a field gets its own line even if what holds it is padded too.
    pads: Vec<Pad>,
    load_bias: u64,
    /// By start.
    regions: BTreeMap<u64, Region>,
    /// The new address of each copy that has been used, by its own address and its pad.
    moved: FxHashMap<(u64, usize), u64>,
    /// The new and the old address of each of those, in order of the new.
    origins: Vec<(u64, u64)>,
    next: u64,
}

impl Padding {
    /// `load_bias` is what was added to the addresses in the program's file.
    pub fn new(mut pads: Vec<Pad>, load_bias: u64) -> Self {
        pads.sort_by_key(|pad| pad.extent.size);
        let mut padding = Self {
            pads: pads.clone(),
            load_bias,
            regions: BTreeMap::new(),
            moved: FxHashMap::default(),
            origins: Vec::new(),
            next: NEW_ADDRESSES,
        };
        for pad in pads {
            if let Memory::Static(address) = pad.memory {
                let start = address.wrapping_add(load_bias);
                padding.add(start, u64::MAX, |memory| *memory == pad.memory);
            }
        }
        padding
    }

    /// These calls, the innermost first, have allocated memory.
    pub fn allocated(&mut self, address: u64, size: u64, calls: &[u64]) {
        let bias = self.load_bias;
        let linked = || calls.iter().map(|call| call.wrapping_sub(bias));
        self.add(address, size, |memory| match memory {
            Memory::Heap(own) => linked().take(own.len()).eq(own.iter().copied()),
            _ => false,
        });
    }

    /// The function that holds `pc` has made a frame at `sp`.
    pub fn entered(&mut self, pc: u64, sp: u64) {
        let pc = pc.wrapping_sub(self.load_bias);
        let is_own = |memory: &Memory| matches!(memory, Memory::Stack(code) if code.contains(&pc));
        self.add(sp, u64::MAX, is_own);
    }

    /// The allocation or the frame that starts here is gone.
    pub fn released(&mut self, start: u64) {
        self.regions.remove(&start);
    }

    fn add(&mut self, start: u64, size: u64, holds: impl Fn(&Memory) -> bool) {
        let pads = Vec::from_iter((0..self.pads.len()).filter(|&at| holds(&self.pads[at].memory)));
        if let Some(used) = pads.iter().map(|&at| self.pads[at].extent.end()).max() {
            let end = start.saturating_add(used.min(size));
            self.regions.insert(start, Region { end, pads });
        }
    }

    /// The address that the model should see for an access, and how many of its bytes lie there.
    pub fn divert(&mut self, address: u64, size: u64) -> (u64, u64) {
        let region = self.regions.range(..=address).next_back();
        let Some((start, region)) = region.filter(|(_, region)| address < region.end) else {
            return (address, size);
        };
        let copy_at = |byte: u64| {
            let locate =
                |&at: &usize| Some((byte - self.pads[at].extent.locate(byte - start)?, at));
            region.pads.iter().find_map(locate)
        };
        let copy = copy_at(address);
        let size = (1..size)
            .find(|n| copy_at(address + n) != copy)
            .unwrap_or(size);
        let Some(copy @ (old, pad)) = copy else {
            return (address, size);
        };
        let new = *self.moved.entry(copy).or_insert_with(|| {
            let new = self.next;
            self.origins.push((new, old));
            self.next += self.pads[pad].extent.size.next_multiple_of(LONG_LINE_BYTES);
            new
        });
        (new + (address - old), size)
    }

    /// The inverse of [`divert`](Self::divert).
    pub fn real_address(&self, address: u64) -> u64 {
        if !(NEW_ADDRESSES..self.next).contains(&address) {
            return address;
        }
        let (new, old) = self.origins[self.origins.partition_point(|&(new, _)| new <= address) - 1];
        old + (address - new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pads the bytes from 8 to 16 of each of three elements of 24 bytes.
    fn padding(memory: Memory) -> Padding {
        let extent = Extent {
            offset: 8,
            size: 8,
            arrays: vec![(24, 3)],
        };
        Padding::new(vec![Pad { memory, extent }], 1000)
    }

    #[test]
    fn each_copy_of_a_field_gets_its_own_lines_and_nothing_else_moves() {
        let mut padding = padding(Memory::Static(0));
        let mut moved = Vec::new();
        for address in 990..1200 {
            let (new, _) = padding.divert(address, 1);
            assert_eq!(padding.real_address(new), address);
            moved.extend((new != address && new % 128 == 0).then_some(address));
        }
        assert_eq!(moved, [1008, 1032, 1056]);
        assert_eq!(padding.divert(1002, 20), (1002, 6));
        assert_eq!(padding.divert(1034, 20), (NEW_ADDRESSES + 130, 6));
    }

    #[test]
    fn only_the_right_allocations_and_frames_are_padded_and_only_while_they_live() {
        let (mut heap, mut stack) = (
            padding(Memory::Heap(vec![1, 2])),
            padding(Memory::Stack(0..5)),
        );
        heap.allocated(5000, 72, &[1001, 1002, 1003]);
        heap.allocated(6000, 72, &[1001, 1009]);
        stack.entered(1004, 5000);
        stack.entered(1005, 6000);
        for mut padding in [heap, stack] {
            assert_eq!(padding.divert(5008, 8), (NEW_ADDRESSES, 8));
            assert_eq!(padding.divert(6008, 8), (6008, 8));
            padding.released(5000);
            assert_eq!(padding.divert(5008, 8), (5008, 8));
        }
    }
}

//! Where functions begin and end: from symbols, or else from the calls seen so far.

use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The code of one symbol, or the gap between two.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub(super) start: u64,
    size: u64,
    pub(super) is_symbol: bool,
}

impl Extent {
    #[inline(always)]
    pub(super) fn contains(self, pc: u64) -> bool {
        pc.wrapping_sub(self.start) < self.size
    }
}

pub(super) struct Functions {
    /// Sorted, and none overlaps the next.
    symbols: Vec<Range<u64>>,
    /// Outside the symbols: addresses that have been called.
    pub(super) entries: FxHashSet<u64>,
    /// Outside the symbols: the function that each return address lies in.
    pub(super) callers: FxHashMap<u64, u64>,
}

impl Functions {
    pub(super) fn new(mut symbols: Vec<Range<u64>>) -> Self {
        symbols.retain(|symbol| !symbol.is_empty());
        symbols.sort_unstable_by_key(|symbol| (symbol.start, u64::MAX - symbol.end));
        symbols.dedup_by(|next, kept| {
            if next.start != kept.start {
                kept.end = kept.end.min(next.start);
            }
            next.start == kept.start
        });
        Self {
            symbols,
            entries: FxHashSet::default(),
            callers: FxHashMap::default(),
        }
    }

    pub(super) fn extent(&self, pc: u64) -> Extent {
        let next = self.symbols.partition_point(|symbol| symbol.start <= pc);
        let (range, is_symbol) = match self.symbols[..next].last() {
            Some(symbol) if symbol.contains(&pc) => (symbol.clone(), true),
            before => {
                let end = self.symbols.get(next).map_or(u64::MAX, |next| next.start);
                (before.map_or(0, |symbol| symbol.end)..end, false)
            }
        };
        Extent {
            start: range.start,
            size: range.end - range.start,
            is_symbol,
        }
    }
}

//! Searches of one set, which are unrolled for the usual numbers of ways.

/// The first way that holds a value.
#[inline(always)]
pub(super) fn position(ways: &[u64], value: u64) -> Option<usize> {
    let search = |ways: &[u64]| ways.iter().position(|&way| way == value);
    match ways.len() {
        8 => search(&ways[..8]),
        16 => search(&ways[..16]),
        _ => search(ways),
    }
}

/// The first way that holds the lowest value. Values are counts, and so far below 2^61.
#[inline(always)]
pub(super) fn lowest(ways: &[u64]) -> usize {
    match ways.as_array::<8>() {
        // With the way in a value's low bits, one minimum finds both, and needs no branch.
        Some(ways) => {
            let of = |way: usize| ways[way] * 8 + way as u64;
            let pair = |way| of(way).min(of(way + 1));
            (pair(0).min(pair(2)).min(pair(4).min(pair(6))) % 8) as usize
        }
        None => (0..ways.len()).min_by_key(|&way| ways[way]).unwrap_or(0),
    }
}

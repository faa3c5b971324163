//! Finds data in neighbouring lines that would be falsely shared if it lay in one.
//!
//! Such lines never move, so the lines view knows nothing of them. Instead, each thread now and
//! then gives a *burst*: a few accesses in a row. A burst conflicts with a recent one of another
//! thread if it uses the line next to one which that wrote, and not the written line itself.

use crate::views::{Address, Name, OwnerId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The size of a line on Apple's processors, and of the pair of lines that Intel's fetch together.
/// See <https://docs.rs/crossbeam-utils/0.8/crossbeam_utils/struct.CachePadded.html>.
pub const LONG_LINE_BYTES: u64 = 128;
/// How many written lines are remembered. A new one replaces one with the same low bits.
const RECENT_LINES: usize = 1 << 12;
/// When there are this many pairs, those with the fewest conflicts are forgotten.
const MAX_PAIRS: usize = 1 << 12;
/// Threads that use a large table at random conflict by chance, but seldom at the same place again.
const LEAST_CONFLICTS: u64 = 3;

/// One access of a burst. It lies within one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Touch {
    pub address: u64,
    pub size: u32,
    pub writes: bool,
}

/// Data that one thread writes, and data in the next or the previous line that another uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// The written data, and then the other. Each is its byte that is nearest to the other.
    pub sides: [(Address, Option<OwnerId>); 2],
    /// How many bursts conflicted.
    pub conflicts: u64,
    /// The share of all accesses that would have found their line written by the other thread.
    pub share: f64,
}

/// What would put a [`Pair`] in one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Another address that its alignment allows.
    Alignment,
    /// Lines of [`LONG_LINE_BYTES`].
    LongLines,
}

/// False sharing that the run did not have, but that another could.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PossibleSharing {
    /// What would bring it about.
    pub cause: Cause,
    /// The data that one thread writes.
    pub written: Name,
    /// The data that another thread uses.
    pub other: Name,
    /// The share of all accesses that it would slow down.
    pub share: f64,
}

impl Pair {
    /// What could put both sides in one line, if they can only move by multiples of `alignment`.
    pub fn cause(&self, alignment: u64, line_size: u32) -> Option<Cause> {
        let [one, other] = self.sides.map(|(address, _)| address.0);
        let fits =
            |line: u64| one.min(other) % alignment.clamp(1, line) + one.abs_diff(other) < line;
        match fits(line_size.into()) {
            true => Some(Cause::Alignment),
            false => fits(LONG_LINE_BYTES).then_some(Cause::LongLines),
        }
    }
}

/// A burst's stores to one line.
#[derive(Clone, Copy)]
struct Written {
    thread: usize,
    time: u64,
    first_byte: u64,
    last_byte: u64,
}

/// Compares the bursts of all threads.
pub struct Neighbours {
    line_size: u64,
    recent: Vec<Option<Written>>,
    /// A pair's share is not yet divided by `all`.
    pairs: FxHashMap<[u64; 2], Pair>,
    all: f64,
}

impl Neighbours {
    /// For lines of this many bytes.
    pub fn new(line_size: u32) -> Self {
        Self {
            line_size: line_size.into(),
            recent: vec![None; RECENT_LINES],
            pairs: FxHashMap::default(),
            all: 0.0,
        }
    }

    /// Adds a burst that ended at `time`, when threads gave one in each `interval`. `owner` tells
    /// what holds an address.
    pub fn add(
        &mut self,
        thread: usize,
        (time, interval): (u64, u64),
        burst: &mut [Touch],
        mut owner: impl FnMut(u64) -> Option<OwnerId>,
    ) {
        let line_size = self.line_size;
        let line_of = move |touch: &Touch| touch.address / line_size;
        burst.sort_unstable_by_key(|touch| touch.address);
        let weight = interval as f64 / burst.len() as f64;
        self.all += interval as f64;
        for touches in burst.chunk_by(|a, b| line_of(a) == line_of(b)) {
            let line = line_of(&touches[0]);
            for next in [line.wrapping_sub(1), line + 1] {
                let Some(written) = self.recent[next as usize % RECENT_LINES].filter(|written| {
                    written.first_byte / line_size == next
                        && written.thread != thread
                        && written.time.abs_diff(time) <= 2 * interval
                        && burst.binary_search_by_key(&next, line_of).is_err()
                }) else {
                    continue;
                };
                let bytes = match next < line {
                    true => [written.last_byte, touches[0].address],
                    false => [written.first_byte, last_byte(touches.iter())],
                };
                let pair = self.pairs.entry(bytes).or_insert_with(|| Pair {
                    sides: bytes.map(|byte| (Address(byte), None)),
                    conflicts: 0,
                    share: 0.0,
                });
                pair.conflicts += 1;
                pair.share += weight * touches.len() as f64;
                if pair.conflicts == LEAST_CONFLICTS {
                    pair.sides = bytes.map(|byte| (Address(byte), owner(byte)));
                }
            }
            let stores = || touches.iter().filter(|touch| touch.writes);
            if let Some(first) = stores().next() {
                self.recent[line as usize % RECENT_LINES] = Some(Written {
                    thread,
                    time,
                    first_byte: first.address,
                    last_byte: last_byte(stores()),
                });
            }
        }
        let mut least = 1;
        while self.pairs.len() >= MAX_PAIRS {
            least += 1;
            self.pairs.retain(|_, pair| pair.conflicts >= least);
        }
    }

    /// The pairs that conflicted again and again, in order of address.
    pub fn pairs(&self) -> Vec<Pair> {
        let often = self
            .pairs
            .values()
            .filter(|pair| pair.conflicts >= LEAST_CONFLICTS);
        let mut pairs = Vec::from_iter(often.cloned());
        pairs.iter_mut().for_each(|pair| pair.share /= self.all);
        pairs.sort_by_key(|pair| pair.sides);
        pairs
    }
}

fn last_byte<'a>(touches: impl Iterator<Item = &'a Touch>) -> u64 {
    let last = |touch: &Touch| touch.address + u64::from(touch.size.max(1)) - 1;
    touches.map(last).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Thread 0 writes the eight bytes at 56. Thread 1 reads these addresses, `delay` later.
    fn pairs(reads: &[u64], delay: u64) -> Vec<Pair> {
        let touch = |address, writes| Touch {
            address,
            size: 8,
            writes,
        };
        let mut neighbours = Neighbours::new(64);
        for time in (0..1000).step_by(100) {
            neighbours.add(0, (time, 100), &mut [touch(56, true)], |_| None);
            let mut reads = Vec::from_iter(reads.iter().map(|&at| touch(at, false)));
            neighbours.add(1, (time + delay, 100), &mut reads, |_| None);
        }
        neighbours.pairs()
    }

    #[test]
    fn the_alignment_decides_what_could_bring_a_pair_together() {
        let [pair] = &pairs(&[64], 0)[..] else {
            panic!()
        };
        assert_eq!((pair.conflicts, pair.share), (10, 0.5));
        let causes = [8, 32, 64, 128].map(|alignment| pair.cause(alignment, 64));
        let (luck, long) = (Some(Cause::Alignment), Some(Cause::LongLines));
        assert_eq!(causes, [luck, luck, long, long]);
        assert_eq!(pairs(&[120], 0)[0].cause(8, 64), long);

        let sides = [127, 128].map(|byte| (Address(byte), None));
        assert_eq!(Pair { sides, ..*pair }.cause(128, 64), None);
    }

    #[test]
    fn data_that_is_far_away_or_used_at_another_time_or_shared_anyway_is_no_pair() {
        for (reads, delay) in [(&[128][..], 0), (&[64], 5000), (&[56, 64], 0)] {
            assert_eq!(pairs(reads, delay), []);
        }
    }
}

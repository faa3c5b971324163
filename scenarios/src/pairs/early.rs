//! The pairs that existed before the costs were fixed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::{Arm, Pair, arm, below};

const LARGE: usize = (128 << 20) / size_of::<usize>();
const STEPS: usize = 16;

pub(super) const PAIRS: &[Pair] = &[
    Pair {
        name: "packed/padded-counters",
        threads: 2,
        arms: || {
            let packed = CachePadded::new([0, 0].map(AtomicU64::new));
            let padded = [0, 0].map(|n| CachePadded::new(AtomicU64::new(n)));
            [
                arm(move |worker, _| packed[worker].fetch_add(1, Relaxed)),
                arm(move |worker, _| padded[worker].fetch_add(1, Relaxed)),
            ]
        },
    },
    Pair {
        name: "one/sharded-mutex",
        threads: 2,
        arms: || {
            [0, 1].map(|stride| {
                let locks = [0, 0].map(|n: u64| CachePadded::new(Mutex::new(n)));
                arm(move |worker, _| *locks[worker * stride].lock().unwrap() += 1)
            })
        },
    },
    Pair {
        name: "large/small-chase",
        threads: 1,
        arms: || [LARGE, 2048].map(chase),
    },
    Pair {
        name: "large/small-hash-table",
        threads: 1,
        arms: || {
            [2_000_000, 1_000].map(|keys| {
                let map: HashMap<usize, usize> = (0..keys).map(|key| (key, key)).collect();
                arm(move |_, word| map[&below(keys, word)])
            })
        },
    },
    Pair {
        name: "dependent/independent-loads",
        threads: 1,
        arms: || {
            let words = links(LARGE);
            let gather = move |_, word: u64| {
                let places = (1..=STEPS as u64).map(|n| below(LARGE, word.wrapping_mul(2 * n + 1)));
                places.map(|place| words[place]).sum::<usize>()
            };
            [chase(LARGE), arm(gather)]
        },
    },
];

/// One cycle through all of a power of two of places, by a congruential generator.
fn links(places: usize) -> Vec<usize> {
    Vec::from_iter((0..places).map(|place| (place * 1_664_525 + 1_013_904_223) % places))
}

fn chase(places: usize) -> Arm {
    let next = links(places);
    arm(move |_, word| (0..STEPS).fold(below(places, word), |place, _| next[place]))
}

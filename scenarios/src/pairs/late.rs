//! The pairs that were written after the costs were fixed.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, RwLock};

use crossbeam_utils::CachePadded;
use dashmap::DashMap;

use super::{Pair, arm, below};

const SIDE: usize = 2048;
const KEYS: usize = 100_000;

pub(super) const PAIRS: &[Pair] = &[
    Pair {
        name: "column/row-of-a-matrix",
        threads: 1,
        arms: || {
            [(1, SIDE), (SIDE, 1)].map(|(between, within)| {
                let cells = vec![1_u64; SIDE * SIDE];
                arm(move |_, word| {
                    let first = below(SIDE, word) * between;
                    (0..SIDE).map(|n| cells[first + n * within]).sum::<u64>()
                })
            })
        },
    },
    Pair {
        name: "records/column-of-a-field",
        threads: 1,
        arms: || {
            let (records, column) = (vec![[1_u64; 8]; KEYS], vec![1_u64; KEYS]);
            [
                arm(move |_, _| records.iter().map(|record| record[0]).sum::<u64>()),
                arm(move |_, _| column.iter().sum::<u64>()),
            ]
        },
    },
    Pair {
        name: "b-tree/hash-table",
        threads: 1,
        arms: || {
            let tree: BTreeMap<_, _> = (0..KEYS).map(|key| (key, key)).collect();
            let table: HashMap<_, _> = (0..KEYS).map(|key| (key, key)).collect();
            [
                arm(move |_, word| tree[&below(KEYS, word)]),
                arm(move |_, word| table[&below(KEYS, word)]),
            ]
        },
    },
    Pair {
        name: "shared/own-arc",
        threads: 2,
        arms: || {
            [0, 1].map(|stride| {
                let values = [0, 0].map(|n: u64| Arc::new(CachePadded::new(n)));
                arm(move |worker, _| Arc::clone(&values[worker * stride]))
            })
        },
    },
    Pair {
        name: "locked-map/dashmap",
        threads: 2,
        arms: || {
            let locked = RwLock::new(HashMap::<_, _>::from_iter((0..1000).map(|key| (key, 0))));
            let sharded = DashMap::with_shard_amount(64);
            (0..1000).for_each(|key| _ = sharded.insert(key, 0));
            [
                arm(move |_, word| locked.write().unwrap().insert(below(1000, word), word)),
                arm(move |_, word| sharded.insert(below(1000, word), word)),
            ]
        },
    },
    Pair {
        name: "written/read-flag",
        threads: 2,
        arms: || {
            [true, false].map(|writes| {
                let flag = CachePadded::new(AtomicU64::new(1));
                arm(move |_, _| match writes {
                    true => flag.swap(1, Relaxed),
                    false => flag.load(Relaxed),
                })
            })
        },
    },
];

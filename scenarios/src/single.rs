//! Programs of one thread, to set beside cachegrind.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::hint::black_box;

pub(crate) fn run(name: &str) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut key = move || random.u64(..200_000);
    let answer: u64 = match name {
        "hash-table" => {
            let mut map = HashMap::<_, _, BuildHasherDefault<DefaultHasher>>::default();
            (0..100_000).for_each(|n| _ = map.insert(key(), n));
            (0..10_000_000).filter_map(|_| map.get(&key())).sum()
        }
        "b-tree" => {
            let mut map = BTreeMap::new();
            (0..100_000).for_each(|n| _ = map.insert(key(), n));
            (0..3_000_000).filter_map(|_| map.get(&key())).sum()
        }
        "sum" => {
            let words = Vec::from_iter((0..1 << 19).map(|_| key()));
            (0..400)
                .map(|_| black_box(&words).iter().sum::<u64>())
                .sum()
        }
        "matrix" => product(black_box(500)) as u64,
        _ => panic!("no program is called {name:?}"),
    };
    println!("{answer}");
}

/// The sum of the product of two matrices, by the schoolbook's loops.
fn product(side: usize) -> f64 {
    let a = Vec::from_iter((0..side * side).map(|n| (n % 7) as f64));
    let b = Vec::from_iter((0..side * side).map(|n| (n % 5) as f64));
    let cell = |n: usize| {
        let (row, column) = (n / side, n % side);
        let terms = (0..side).map(|k| a[row * side + k] * b[k * side + column]);
        terms.sum::<f64>()
    };
    (0..side * side).map(cell).sum()
}

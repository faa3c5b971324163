//! Programs whose counters lie in different ways. Each runs with plain or with padded counters.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use crossbeam_utils::CachePadded;
use dashmap::DashMap;

/// A counter, with or without padding.
trait Counter: Default + Send + Sync {
    fn get(&self) -> &AtomicU64;

    #[inline(always)]
    fn count(&self) {
        self.get().fetch_add(1, Relaxed);
    }
}

impl Counter for AtomicU64 {
    fn get(&self) -> &AtomicU64 {
        self
    }
}

impl Counter for CachePadded<AtomicU64> {
    fn get(&self) -> &AtomicU64 {
        self
    }
}

#[derive(Default)]
#[repr(align(16))]
struct Door<C> {
    entered: C,
    left: C,
}

#[derive(Default)]
#[repr(align(64))]
struct Service<C> {
    limit: AtomicU64,
    requests: C,
}

#[derive(Default)]
#[repr(align(64))]
struct OwnLine(AtomicU64);

pub(crate) fn run(name: &str, padding: &str, turns: &str) {
    let turns = turns.parse().expect("a number of turns");
    match padding {
        "plain" => run_with::<AtomicU64>(name, turns),
        "padded" => run_with::<CachePadded<AtomicU64>>(name, turns),
        _ => panic!("counters are plain or padded"),
    }
}

fn run_with<C: Counter>(name: &str, turns: usize) {
    match name {
        "fields" => count_in(&Box::new(Door::<C>::default()), turns),
        "elements" => {
            let counters = Vec::from_iter((0..2).map(|_| C::default()));
            in_threads(2, turns, |thread, _| counters[thread].count());
        }
        // Both threads count each fourth request, and read the limit for all.
        "both" => {
            let service = Box::new(Service::<C>::default());
            in_threads(2, turns, |_, turn| {
                black_box(service.limit.load(Relaxed));
                (turn % 4 == 0).then(|| service.requests.count());
            });
        }
        "reader" => {
            let service = Box::new(Service::<C>::default());
            in_threads(2, turns, |thread, _| match thread {
                0 => service.requests.count(),
                _ => _ = black_box(service.limit.load(Relaxed)),
            });
        }
        "separate" => {
            let counters = Vec::from_iter((0..8).map(|_| Arc::new(C::default())));
            in_threads(8, turns, |thread, _| counters[thread].count());
        }
        // No line has more than a few transfers.
        "spread" => {
            let doors = Vec::from_iter((0..16_000).map(|_| Door::<C>::default()));
            in_threads(2, turns, |thread, turn| {
                let door = &doors[turn * 4 % doors.len()];
                [&door.entered, &door.left][thread].count();
            });
        }
        "shards" => {
            let map = DashMap::<_, _>::from_iter((0..16).map(|key| (key, key)));
            in_threads(8, turns, |_, turn| _ = black_box(map.get(&(turn % 16))));
        }
        // Of these pairs of counters, one lies on both sides of the end of a line.
        "lucky" => {
            let words = Vec::from_iter((0..9).map(|_| AtomicU64::new(0)));
            let starts_line = |&at: &usize| words[at].as_ptr().addr().is_multiple_of(64);
            let second = (1..9).find(starts_line).expect("a line has eight words");
            in_threads(2, turns, |thread, _| words[second - thread].count());
        }
        "long-lines" => {
            let counters = Vec::from_iter((0..2).map(|_| OwnLine::default()));
            in_threads(2, turns, |thread, _| counters[thread].0.count());
        }
        _ => panic!("no layout is called {name:?}"),
    }
}

fn count_in<C: Counter>(door: &Door<C>, turns: usize) {
    in_threads(2, turns, |thread, _| {
        [&door.entered, &door.left][thread].count()
    });
}

fn in_threads(threads: usize, turns: usize, op: impl Fn(usize, usize) + Copy + Send) {
    thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || (0..turns).for_each(|turn| op(thread, turn)));
        }
    });
}

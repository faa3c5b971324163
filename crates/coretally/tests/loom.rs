//! The synchronisation, compiled against loom's primitives and run in every interleaving.

#[path = "../src/runtime/barrier.rs"]
mod barrier;

use loom::sync::atomic::{AtomicU64, Ordering::Relaxed};
use loom::sync::{self, Arc};
use loom::thread;

use barrier::{Barrier, Broken};

struct Backoff;

impl Backoff {
    fn new() -> Self {
        Self
    }

    fn snooze(&self) {
        thread::yield_now();
    }
}

fn lock<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

/// Runs the two sides on one barrier, for waiters that spin and for waiters that sleep at once.
fn race(first: fn(&Barrier<char>, &AtomicU64), second: fn(&Barrier<char>, &AtomicU64)) {
    for spins in [0, 2] {
        loom::model(move || {
            let shared = Arc::new((Barrier::new(2, spins), AtomicU64::new(0)));
            let other = thread::spawn({
                let shared = Arc::clone(&shared);
                move || first(&shared.0, &shared.1)
            });
            second(&shared.0, &shared.1);
            other.join().unwrap();
        });
    }
}

#[test]
fn each_round_publishes_its_news_and_all_earlier_writes() {
    let side = |barrier: &Barrier<char>, arrivals: &AtomicU64| {
        for round in 1..=2 {
            arrivals.fetch_add(1, Relaxed);
            assert_eq!(barrier.wait('a', || round), Ok(round));
            assert!(arrivals.load(Relaxed) >= 2 * round);
        }
        barrier.leave();
    };
    race(side, side);
}

#[test]
fn a_thread_that_leaves_releases_the_other() {
    race(
        |barrier, _| barrier.leave(),
        |barrier, _| assert_eq!(barrier.wait('a', || 0), Err(Broken::Left('a'))),
    );
}

#[test]
fn poison_releases_a_waiter() {
    race(
        |barrier, _| barrier.poison(),
        |barrier, _| assert_eq!(barrier.wait('a', || 0), Err(Broken::Poisoned)),
    );
}

#[test]
fn different_steps_release_both() {
    race(
        |barrier, _| assert!(matches!(barrier.wait('a', || 0), Err(Broken::Mismatch(..)))),
        |barrier, _| assert!(matches!(barrier.wait('b', || 0), Err(Broken::Mismatch(..)))),
    );
}

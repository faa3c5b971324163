//! Pairs of programs, each compared on the real machine and on the model.

mod early;
mod late;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use coretally::{Compare, Error, Runtime, Worker};

/// What each worker does in one arm. It measures a phase called [`PHASE`].
type Arm = Box<dyn Fn(&Worker) + Sync>;

const PHASE: &str = "op";

struct Pair {
    name: &'static str,
    threads: usize,
    /// Builds the data, and gives the two arms.
    arms: fn() -> [Arm; 2],
}

fn all() -> impl Iterator<Item = (&'static str, &'static Pair)> {
    let early = early::PAIRS.iter().map(|pair| ("early", pair));
    early.chain(late::PAIRS.iter().map(|pair| ("late", pair)))
}

pub(crate) fn list() {
    all().for_each(|(set, pair)| println!("{} {} {set}", pair.name, pair.threads));
}

/// Prints the comparison as JSON.
pub(crate) fn run(name: &str) -> Result<(), Error> {
    let (_, pair) = all().find(|(_, pair)| pair.name == name).expect("a pair");
    let arms = Vec::from_iter(["first", "second"].into_iter().zip((pair.arms)()));
    let runtime = Runtime::pinned().threads(pair.threads);
    let how = Compare::new().budget(Duration::from_secs(1));
    println!(
        "{}",
        how.run(PHASE, &arms, |(_, arm)| runtime.run(arm))?
            .to_json()
    );
    Ok(())
}

/// An arm whose op is given the worker's number and a random word.
fn arm<R>(op: impl Fn(usize, u64) -> R + Sync + 'static) -> Arm {
    Box::new(move |worker| {
        // Each round must ask for other keys, or the caches would still hold the last round's.
        static ROUND: AtomicU64 = AtomicU64::new(0);
        let seed = ROUND.fetch_add(1, Relaxed);
        let (index, mut random) = (worker.index(), fastrand::Rng::with_seed(seed));
        worker.measure(PHASE, || op(index, random.u64(..)));
    })
}

/// A random word as a number below `limit`.
fn below(limit: usize, word: u64) -> usize {
    (((word >> 32) * limit as u64) >> 32) as usize
}

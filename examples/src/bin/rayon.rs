//! A rayon job on pinned threads, counted with no runtime.

use coretally::{Counter, Pin, Stats, field, pin_thread, region, snapshot};
use rayon::prelude::*;

#[derive(Stats)]
struct Collatz {
    steps: Counter,
}

fn steps_to_one(mut number: u64) -> u64 {
    let mut steps = 0;
    while number > 1 {
        number = if number.is_multiple_of(2) {
            number / 2
        } else {
            3 * number + 1
        };
        steps += 1;
    }
    Collatz::with(|stats| stats.steps.add(steps));
    steps
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A thread that can't be pinned still counts, for no chip.
    let pool = rayon::ThreadPoolBuilder::new().start_handler(|_| drop(pin_thread(&Pin::Scatter)));
    let pool = pool.build()?;

    let before = snapshot();
    let batch = |start: u64| {
        region("batch", || {
            (start * 1000..).take(1000).map(steps_to_one).sum::<u64>()
        })
    };
    let total: u64 = pool.install(|| (0..200).into_par_iter().map(batch).sum());
    let job = snapshot().since(&before);

    println!("{job}\n");
    let counted = job.all_cores(field!(Collatz, steps))?.sum();
    println!("{total} steps taken, {counted} counted");
    Ok(())
}

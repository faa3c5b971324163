//! Compares placements of one table that all workers read.

use coretally::{Memory, Pin, Runtime, compare};

const ENTRIES: usize = 8 << 20;

fn main() -> Result<(), coretally::Error> {
    // Each arm keeps a table of its own. One that was built anew in each round could be given the
    // pages that another arm freed, and the comparison would then refuse a verdict.
    let mut arms = Vec::new();
    for (pin, memory) in [
        (Pin::Compact, Memory::Local),
        (Pin::Compact, Memory::Remote),
        (Pin::Scatter, Memory::Local),
        (Pin::Scatter, Memory::Interleave),
    ] {
        let name = format!("{pin}, {memory}");
        let runtime = Runtime::pinned().pin(pin).memory(memory);
        let table = runtime.place(|| vec![1_u64; ENTRIES])?;
        arms.push((name, (runtime, table)));
    }

    let comparison = compare("get", &arms, |(_, (runtime, table))| {
        runtime.run(|worker| {
            // With a fixed seed, each round would ask for the keys that the last one left cached.
            let mut keys = fastrand::Rng::new();
            worker.measure("get", || table[keys.usize(..ENTRIES)]);
        })
    })?;
    println!("{comparison}");
    Ok(())
}

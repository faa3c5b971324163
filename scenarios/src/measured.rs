//! Programs that measure with the library, and declare no bytes.

use std::hint::black_box;

use coretally::{Error, Memory, Runtime, compare, region};

/// Six of these are well above the caches of a chip of `opteron-48`.
const WORDS: usize = (2 << 20) / size_of::<u64>();
const WORDS_PER_LINE: usize = 8;
const WORDS_PER_PAGE: usize = 512;

fn read_lines(words: &[u64]) -> u64 {
    black_box(words).iter().step_by(WORDS_PER_LINE).sum()
}

/// Each worker reads 2 MiB once, after a pass that leaves nothing dirty in the caches.
pub(crate) fn stream(memory: Memory) -> Result<(), Error> {
    let runtime = Runtime::pinned().memory(memory).ops(1);
    let report = runtime.run(|worker| {
        let data = worker.buffer(WORDS, 1_u64);
        worker.measure("warm", || read_lines(&data));
        worker.measure("read", || read_lines(&data));
    })?;
    println!("{report}");
    Ok(())
}

pub(crate) fn placements() -> Result<(), Error> {
    let arms = ["local", "remote", "interleave", "node0"].map(str::parse::<Memory>);
    let arms: Vec<_> = arms.into_iter().collect::<Result<_, _>>()?;
    let comparison = compare("read", &arms, |&memory| {
        Runtime::pinned().memory(memory).run(|worker| {
            let data = worker.buffer(WORDS * 5 / 8, 1_u64);
            let mut pages = data.chunks(WORDS_PER_PAGE).cycle();
            worker.measure("read", || pages.next().map(read_lines));
        })
    })?;
    println!("{comparison}");
    Ok(())
}

/// It asks for a second on every core.
pub(crate) fn regions() -> Result<(), Error> {
    let report = Runtime::pinned().sample_latency().run(|worker| {
        let data = vec![1_u64; WORDS_PER_PAGE];
        worker.measure("sum", || region("page", || read_lines(&data)));
    })?;
    println!("{report}");
    Ok(())
}

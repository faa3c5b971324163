//! Streams that declare no bytes. Each phase's name ends in the DRAM bytes that one op moves.

use coretally::{Error, Runtime};

const WORDS: usize = 16 << 20;
const OP_WORDS: usize = 8 << 10;
const OP_BYTES: usize = OP_WORDS * size_of::<u64>();

pub(crate) fn run() -> Result<(), Error> {
    let report = Runtime::pinned().run(|worker| {
        let (source, mut target) = (vec![1_u64; WORDS], vec![2_u64; WORDS]);
        let mut starts = (0..WORDS).step_by(OP_WORDS).cycle();
        let mut next = || starts.next().map_or(0..0, |start| start..start + OP_WORDS);
        worker.measure(&format!("sum {OP_BYTES}"), || {
            source[next()].iter().sum::<u64>()
        });
        // A line that is written is read first.
        worker.measure(&format!("update {}", 2 * OP_BYTES), || {
            target[next()].iter_mut().for_each(|word| *word += 1);
        });
        worker.measure(&format!("add {}", 3 * OP_BYTES), || {
            let part = next();
            let pairs = target[part.clone()].iter_mut().zip(&source[part]);
            pairs.for_each(|(word, more)| *word += more);
        });
        std::hint::black_box(&target);
    })?;
    eprintln!("{report}");
    Ok(())
}

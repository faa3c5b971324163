//! Applies the same step to each part of an outcome.

use std::mem::swap;

use anyhow::Result;
use coretally_probe::protocol::{Outcome, Part};

/// Calls `step` with the outcome as if it had only one part, for each part in turn.
pub(crate) fn for_each_part(
    outcome: &mut Outcome,
    mut step: impl FnMut(&mut Outcome) -> Result<()>,
) -> Result<()> {
    let mut parts = std::mem::take(&mut outcome.parts);
    for part in &mut parts {
        exchange(outcome, part);
        step(outcome)?;
        exchange(outcome, part);
    }
    match parts.last() {
        Some(last) => {
            let mut copy = last.clone();
            exchange(outcome, &mut copy);
            outcome.threads = copy.threads;
        }
        None => step(outcome)?,
    }
    outcome.parts = parts;
    Ok(())
}

fn exchange(outcome: &mut Outcome, part: &mut Part) {
    swap(&mut outcome.threads, &mut part.threads);
    swap(&mut outcome.lines, &mut part.lines);
    swap(&mut outcome.cache, &mut part.cache);
    swap(&mut outcome.routines, &mut part.routines);
    swap(&mut outcome.blocks, &mut part.blocks);
}

//! Samples a running program, or reads perf's samples, and turns them into a [`Profile`].
//!
//! This crate is internal to the `coretally` command, and any release may change it.

// Each module imports only from those above it.
mod function;

mod module;

mod spaces;

mod stacks;

mod unwind;

mod running;

mod sample;

mod contention;

mod phases;

mod tally;

mod collector;

mod report;

mod recorded;

mod live;

pub use live::{Sampler, Settings};
pub use phases::PHASES_VARIABLE;
pub use recorded::read_perf_profile;
pub use report::{
    MemoryCell, MemoryRow, Method, Phase, Profile, RemoteMemory, Routines, Sampling, Stack, Wait,
    with_null_counts,
};

//! The lines, routines and blocks views, and what feeds and names them.

mod blocks;
mod decode;
mod lines;
mod names;
mod perf;
mod perf_damage;
mod program;
mod public_traces;
mod routines;

use std::path::PathBuf;

/// A file of the public data.
fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CORETALLY_DATA").expect("CORETALLY_DATA is set")).join(name)
}

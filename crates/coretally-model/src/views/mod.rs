//! The views that explain a run: contended lines, routines and basic blocks.
//!
//! Each is an [`Observer`](crate::Observer) whose `finish` gives plain data, keyed by addresses.
//! What a source can't tell is `None`.

mod address;
pub mod blocks;
mod code;
pub mod lines;
pub mod routines;

pub use address::Address;
pub use code::{Decoder, Effects};

/// `part / whole`, unless the whole is nothing.
fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

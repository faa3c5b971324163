//! Reads recordings for the memory model of coretally.
//!
//! This crate is internal to the `coretally` command, and any release may change it.

mod error;

pub use error::{Error, Position, Result};

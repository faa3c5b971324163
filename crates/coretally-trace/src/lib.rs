//! Reads recordings for the memory model of coretally.
//!
//! This crate is internal to the `coretally` command, and any release may change it.

mod config;
mod drmemtrace;
mod error;
mod miss_dump;

pub use config::{Config, parse_size};
pub use drmemtrace::{Progress, Recording};
pub use error::{Error, Position, Result};
pub use miss_dump::MissDump;

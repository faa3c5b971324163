//! Reads the files and values that users give to a command.

mod built_in;
pub(crate) mod machine;
pub(crate) mod placeholder;
pub(crate) mod saved;
pub(crate) mod share;

use std::path::Path;

use anyhow::{Result, anyhow};
use coretally_core::units;

/// Reads a text file of up to `limit` bytes. It is UTF-8, unless a byte-order mark says otherwise.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    coretally_trace::read_text(path, limit).map_err(cannot_read)
}

fn cannot_read(error: coretally_trace::Error) -> anyhow::Error {
    anyhow!("cannot read {error}")
}

pub(crate) fn parse_usize(text: &str) -> Result<usize> {
    Ok(units::parse_count(text)?.try_into()?)
}

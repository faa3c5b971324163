//! What users hand to a command.

pub(crate) mod machine;
pub(crate) mod saved;
pub(crate) mod share;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use coretally::internal::units;

/// Reads a text file of up to `limit` bytes, in UTF-8 or as its byte-order mark says.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "cannot read {}: it is larger than {}, the limit for such a file",
        path.display(),
        units::size(limit as f64)
    );
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(crate) fn parse_threads(text: &str) -> Result<usize> {
    Ok(units::parse_count(text)?.try_into()?)
}

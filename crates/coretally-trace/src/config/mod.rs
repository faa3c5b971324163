//! drcachesim's configuration file.

mod build;
mod syntax;
mod values;

use crate::{Error, Position, Result, read_text};
use coretally_model::CacheId;
use coretally_model::cache::{HierarchySpec, RunSpec};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 16 << 20;

/// What a configuration file asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The caches. Each last-level cache is taken for a chip with one node.
    pub hierarchy: HierarchySpec,
    /// What to count.
    pub run: RunSpec,
    /// The caches whose misses are to be written, and where.
    pub miss_files: Vec<(CacheId, PathBuf)>,
    /// Settings that have no effect here.
    pub warnings: Vec<Error>,
}

/// A line, and what is wrong on it.
type Fault = (usize, String);

impl Config {
    /// Reads a file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path, MAX_BYTES)?, path)
    }

    /// Parses the text of a file. The path is for messages.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        syntax::parse(text)
            .and_then(|document| build::config(&document, path))
            .map_err(|fault| located(path, fault))
    }
}

fn located(path: &Path, (line, message): Fault) -> Error {
    Error::at(path, Position::Line(line), message)
}

//! drcachesim's configuration file.

mod build;
mod syntax;
mod values;

use crate::{Error, Position, Result};
use coretally_model::CacheId;
use coretally_model::cache::{HierarchySpec, RunSpec};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use values::parse_size;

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
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::new(path, error))?;
        if bytes.len() as u64 > MAX_BYTES {
            let message = format!("a configuration may have at most {MAX_BYTES} bytes");
            return Err(Error::new(path, message));
        }
        if bytes.contains(&0) {
            let message = "this is not a cache configuration in UTF-8; if it is UTF-16, save it \
                           as UTF-8";
            return Err(Error::new(path, message));
        }
        Self::parse(&String::from_utf8_lossy(&bytes), path)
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

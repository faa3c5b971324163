//! The arguments that say what a view should analyse.

use std::path::PathBuf;

use anyhow::Result;
use coretally_trace::{Mapping, Names, Recording, find_module_list};

use super::options::ModelOptions;
use crate::documents::model::PartFlags;

#[derive(clap::Args)]
pub(crate) struct Input {
    /// A drmemtrace file or folder, or a run saved by `coretally model`. All but `cache` also take
    /// perf.data and a saved profile, and `routines` also takes a saved run. Use - for standard
    /// input
    #[arg(value_name = "INPUT")]
    pub(super) path: PathBuf,
    /// An ELF file or the output of `nm`, from which addresses get their names; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) symbols: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) part: PartFlags,
    #[command(flatten)]
    pub(super) model: ModelOptions,
}

impl Input {
    /// All the files that will be read. The output must not replace any of them.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let mut files = Recording::files_at(&self.path);
        files.push(self.path.clone());
        files.extend(find_module_list(&self.path));
        files.extend(self.symbols.iter().cloned().chain(self.model.file()));
        files
    }

    pub(super) fn names(&self, mappings: Vec<Mapping>) -> Result<Names> {
        let mut names = Names::new(mappings);
        for file in &self.symbols {
            names.add_symbols(file)?;
        }
        Ok(names)
    }
}

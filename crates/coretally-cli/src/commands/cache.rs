//! `coretally cache`

use std::path::PathBuf;

use anyhow::Result;

use crate::explain::gather::Input;
use crate::explain::show::Cut;
use crate::explain::show::cache::{CacheView, Sort};
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Cache {
    /// What to rank the caches by [default: their order in the hierarchy; with --top, misses]
    #[arg(long, value_name = "KEY", ignore_case = true)]
    sort: Option<Sort>,
    /// Write each last-level miss to this file, as gzipped lines of pid,0xpc,0xaddress
    #[arg(long, value_name = "FILE", aliases = ["ll-miss-file", "LL_miss_file", "LL-miss-file"])]
    miss_file: Option<PathBuf>,
    #[command(flatten)]
    cut: Cut,
    #[command(flatten)]
    input: Input,
}

impl Cache {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        output.check_format::<CacheView>()?;
        output.spare(&self.input.files())?;
        let data = self.input.caches(self.miss_file.as_deref(), output)?;
        output.emit(&CacheView::new(data, self.sort, self.cut))
    }
}

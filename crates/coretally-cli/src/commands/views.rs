//! `coretally cache`, `lines`, `routines` and `blocks`

use std::path::PathBuf;

use anyhow::Result;

use crate::explain::gather::Input;
use crate::explain::show::Cut;
use crate::explain::show::blocks::{self, BlocksView};
use crate::explain::show::cache::{self, CacheView};
use crate::explain::show::lines::{self, LinesView};
use crate::explain::show::routines::RoutinesView;
use crate::output::{Document, Output};

/// What every view takes.
#[derive(clap::Args)]
struct View {
    #[command(flatten)]
    cut: Cut,
    #[command(flatten)]
    input: Input,
}

impl View {
    /// Refuses a wrong format or output file before the input is read, which can take long.
    fn show<D: Document>(
        self,
        output: &Output,
        make: impl FnOnce(Input, Cut) -> Result<D>,
    ) -> Result<()> {
        output.check_format::<D>()?;
        output.spare(&self.input.files())?;
        output.emit(&make(self.input, self.cut)?)
    }
}

#[derive(clap::Args)]
pub(crate) struct Cache {
    /// What to rank the caches by [default: their order in the hierarchy; with --top, misses]
    #[arg(long, value_name = "KEY", ignore_case = true)]
    sort: Option<cache::Sort>,
    /// Write each last-level miss to this file, as gzipped lines of pid,0xpc,0xaddress
    #[arg(long, value_name = "FILE", alias = "LL_miss_file")]
    miss_file: Option<PathBuf>,
    #[command(flatten)]
    view: View,
}

impl Cache {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        self.view.show(output, |input, cut| {
            let data = input.caches(self.miss_file.as_deref(), output)?;
            Ok(CacheView::new(data, self.sort, cut))
        })
    }
}

#[derive(clap::Args)]
pub(crate) struct Lines {
    /// Which transfers to rank the lines by
    #[arg(long, value_name = "KEY", ignore_case = true, default_value = "total")]
    sort: lines::Sort,
    #[command(flatten)]
    view: View,
}

impl Lines {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        self.view.show(output, |input, cut| {
            let data = input.lines(self.sort.order(), cut.all)?;
            Ok(LinesView::new(data, self.sort, cut))
        })
    }
}

#[derive(clap::Args)]
pub(crate) struct Routines {
    /// A cost, such as cycles, instructions, calls or l2-misses; with its callees, such as
    /// inclusive-cycles
    #[arg(long, value_name = "KEY", default_value = "exclusive")]
    sort: String,
    #[command(flatten)]
    view: View,
}

impl Routines {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        self.view.show(output, |input, cut| {
            RoutinesView::new(input.routines()?, &self.sort, cut)
        })
    }
}

#[derive(clap::Args)]
pub(crate) struct Blocks {
    /// What to rank the blocks by
    #[arg(
        long,
        value_name = "KEY",
        ignore_case = true,
        default_value = "coverage"
    )]
    sort: blocks::Sort,
    #[command(flatten)]
    view: View,
}

impl Blocks {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        self.view.show(output, |input, cut| {
            Ok(BlocksView::new(input.blocks()?, self.sort, cut))
        })
    }
}

//! `coretally blocks`

use anyhow::Result;

use crate::explain::gather::Input;
use crate::explain::show::Cut;
use crate::explain::show::blocks::{BlocksView, Sort};
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Blocks {
    /// What to rank the blocks by
    #[arg(
        long,
        value_name = "KEY",
        value_enum,
        ignore_case = true,
        default_value_t
    )]
    sort: Sort,
    #[command(flatten)]
    cut: Cut,
    #[command(flatten)]
    input: Input,
}

impl Blocks {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        output.check_format::<BlocksView>()?;
        output.spare(&self.input.files())?;
        let data = self.input.blocks()?;
        output.emit(&BlocksView::new(data, self.sort, self.cut))
    }
}

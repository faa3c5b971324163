//! `coretally lines`

use anyhow::Result;

use crate::explain::gather::Input;
use crate::explain::show::Cut;
use crate::explain::show::lines::{LinesView, Sort};
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Lines {
    /// Which transfers to rank the lines by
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

impl Lines {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        output.check_format::<LinesView>()?;
        output.spare(&self.input.files())?;
        let data = self.input.lines(self.sort.order(), self.cut.all)?;
        output.emit(&LinesView::new(data, self.sort, self.cut))
    }
}

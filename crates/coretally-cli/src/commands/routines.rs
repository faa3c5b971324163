//! `coretally routines`

use anyhow::Result;

use crate::explain::gather::Input;
use crate::explain::show::Cut;
use crate::explain::show::routines::RoutinesView;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Routines {
    /// A cost, such as cycles, instructions, calls or l2-misses; with its callees, such as
    /// inclusive-cycles
    #[arg(long, value_name = "KEY", default_value = "exclusive")]
    sort: String,
    #[command(flatten)]
    cut: Cut,
    #[command(flatten)]
    input: Input,
}

impl Routines {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        output.check_format::<RoutinesView>()?;
        output.spare(&self.input.files())?;
        let data = self.input.routines()?;
        output.emit(&RoutinesView::new(data, &self.sort, self.cut)?)
    }
}

//! `coretally report`

use std::path::PathBuf;

use anyhow::Result;
use coretally::{Comparison, Report};

use crate::documents::calibration::Calibration;
use crate::documents::matrix::Matrix;
use crate::documents::model::{ModelledRun, PartFlags};
use crate::documents::profile::ProfiledRun;
use crate::documents::views::{
    blocks::BlocksView, cache::CacheView, lines::LinesView, routines::RoutinesView,
};
use crate::input::saved::{Kind, Saved};
use crate::output::{Document, Output};

#[derive(clap::Args)]
pub(crate) struct Render {
    /// A result that was saved as JSON; use - for standard input
    file: PathBuf,
    /// A saved `coretally matrix` of the same machine. A run then shows each chip's DRAM bandwidth
    /// as a share of what that chip can reach
    #[arg(long, value_name = "FILE")]
    matrix: Option<PathBuf>,
    #[command(flatten)]
    part: PartFlags,
}

type Renderer = fn(&Saved, &Output) -> Result<()>;

const KINDS: &[(&str, Renderer)] = &[
    kind::<Report>(),
    kind::<Comparison>(),
    kind::<coretally_suite::Results>(),
    kind::<Matrix>(),
    kind::<Calibration>(),
    kind::<CacheView>(),
    kind::<LinesView>(),
    kind::<RoutinesView>(),
    kind::<BlocksView>(),
    kind::<ModelledRun>(),
    kind::<ProfiledRun>(),
];

const fn kind<T: Kind + Document>() -> (&'static str, Renderer) {
    (T::KIND, |saved, output| output.emit(&saved.parse::<T>()?))
}

impl Render {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        output.check_not_input(&[&self.file])?;
        let saved = Saved::open(&self.file)?;
        if saved.kind() == ModelledRun::KIND && self.matrix.is_none() {
            return output.emit(&saved.parse::<ModelledRun>()?.choose_if_asked(&self.part)?);
        }
        self.part.refuse(self.file.display())?;
        let Some(path) = &self.matrix else {
            return saved.choose(KINDS)?(&saved, output);
        };
        output.check_not_input(&[path])?;
        let matrix = serde_json::to_string(&Saved::open(path)?.parse::<Matrix>()?)?;
        output.emit(&saved.parse::<Report>()?.with_matrix(&matrix)?)
    }
}

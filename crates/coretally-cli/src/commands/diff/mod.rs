//! `coretally diff`

mod side;
mod watched;

use std::path::PathBuf;

use anyhow::Result;
use coretally::{Comparison, Report};
use coretally_core::Kind;

use self::side::Side;
use self::watched::FigureFlags;
use crate::documents::diff::contention::{self, Contention};
use crate::documents::diff::gate::Gate;
use crate::documents::diff::{Difference, changes};
use crate::documents::matrix::Matrix;
use crate::documents::measured::Measured;
use crate::documents::model::ModelledRun;
use crate::input::share;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Diff {
    /// The earlier result, saved as JSON, or a folder with several runs of it
    old: PathBuf,
    /// The later result, of the same kind, or a folder. Several runs on each side give intervals
    new: PathBuf,
    /// Fail if a checked figure is worse by more than this, such as 5%; 200% means three times as
    /// bad [default: no limit, or 20% for modelled runs]
    #[arg(long, value_name = "PERCENT", value_parser = share::parse_percent)]
    threshold: Option<f64>,
    #[command(flatten)]
    watched: FigureFlags,
    /// Compare only this phase, arm or benchmark, or one role such as get/reader; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
}

type Differ = fn(&Diff, &Side, &Side) -> Result<Difference>;

const KINDS: &[(&str, Differ)] = &[
    kind::<Report>(),
    kind::<Comparison>(),
    kind::<coretally_suite::Results>(),
    kind::<Matrix>(),
    (ModelledRun::KIND, Diff::between_modelled),
];

const fn kind<T: Measured + Kind>() -> (&'static str, Differ) {
    (T::KIND, |diff, old, new| {
        diff.between::<T>(&old.parse()?, &new.parse()?, diff.threshold)
    })
}

impl Diff {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        let files = [Side::files(&self.old)?, Side::files(&self.new)?];
        output.check_not_input(&files.concat())?;
        let (old, new) = (Side::open(&files[0])?, Side::open(&files[1])?);
        let differ = old.choose(KINDS, &new)?;
        let difference = differ(&self, &old, &new)?;
        output.emit(&difference)?;
        difference.gate.as_ref().map_or(Ok(()), Gate::outcome)
    }

    /// A modelled run has no noise, so there is always a gate.
    fn between_modelled(&self, old: &Side, new: &Side) -> Result<Difference> {
        let threshold = self.threshold.unwrap_or(contention::THRESHOLD);
        let [old, new] = Contention::of_both([old.parse()?, new.parse()?], threshold)?;
        let mut difference = self.between(&old, &new, Some(threshold))?;
        difference.is_modelled = true;
        if difference
            .gate
            .as_ref()
            .is_some_and(|gate| gate.outcome().is_err())
        {
            new[0].explain(&mut difference.explanation);
        }
        Ok(difference)
    }

    fn between<T: Measured>(
        &self,
        old: &[T],
        new: &[T],
        threshold: Option<f64>,
    ) -> Result<Difference> {
        let mut changes = changes::between(old, new, &self.only, &self.watched.names())?;
        let gate = threshold.map(|threshold| {
            let watched = self.watched.among(&changes, old[0].main_figures())?;
            anyhow::Ok(Gate::judge(threshold, &watched, [old, new], &mut changes))
        });
        Ok(Difference {
            kind: "diff",
            version: 1,
            old: self.old.display().to_string(),
            new: self.new.display().to_string(),
            runs: [old.len(), new.len()],
            is_modelled: false,
            explanation: Default::default(),
            gate: gate.transpose()?,
            warnings: changes::warnings(old, new, &changes),
            changes,
        })
    }
}

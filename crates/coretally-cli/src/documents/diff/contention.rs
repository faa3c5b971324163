//! The figures by which `diff` compares modelled runs: the totals, and each field's.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use coretally::{Figure, Machine, Source, Warning};
use coretally_core::text::Outline;
use coretally_model::views::lines::FieldTotals;
use serde_json::to_value;

use crate::documents::measured::{Figures, Measured, Subject};
use crate::documents::model::{ModelledRun, SharingTotals, contended_from, rates};

/// The gate's default. The benchmark `contention` measures the variation that it must allow for.
pub(crate) const THRESHOLD: f64 = 0.1;
/// A field that is seldom contended varies more. So any figure may also rise by this share of the
/// old run's contention.
const MARGIN: f64 = 0.01;
/// At most this many fields are compared: those that changed most.
const MAX_FIELDS: usize = 8;
const WHOLE: &str = "all data";
const PER_OP: &str = "_per_op";

type Fields = BTreeMap<String, FieldTotals>;
type Column = (&'static str, fn(&FieldTotals) -> f64);

const COLUMNS: [Column; 3] = [
    ("transfers", |field| field.transfers),
    ("false_sharing", |field| field.false_sharing),
    ("true_sharing", |field| field.true_sharing),
];

/// A modelled run, with what the other runs of the comparison decide about it.
pub(crate) struct Contention {
    run: ModelledRun,
    /// What its counts are divided by, if every run has ops. Faster code does more in a phase.
    ops: Option<f64>,
    /// All of these are divided already.
    whole: FieldTotals,
    fields: Fields,
    /// The fields to compare.
    compared: Vec<String>,
    /// What was allowed for the fields that the new run lacks. They may only have been renamed.
    gone: FieldTotals,
    warnings: Vec<Warning>,
}

impl Contention {
    /// The old runs and the new ones, unless they can't be compared.
    pub(crate) fn of_both(sides: [Vec<ModelledRun>; 2], threshold: f64) -> Result<[Vec<Self>; 2]> {
        let all = || sides.iter().flatten();
        all().try_for_each(|run| check_alike(&sides[0][0], run))?;
        let has_ops = all().all(|run| ops(run) > 0.0);
        let mut sides =
            sides.map(|runs| Vec::from_iter(runs.into_iter().map(|run| Self::new(run, has_ops))));

        let (old, new) = (&sides[0][0], &sides[1][0]);
        let mut gone = FieldTotals::default();
        for (_, field) in old
            .fields
            .iter()
            .filter(|(name, _)| !new.fields.contains_key(*name))
        {
            gone.add(*field, 1.0 + threshold);
        }
        let compared = worth_comparing(old, new, threshold);
        for run in sides.iter_mut().flatten() {
            (run.compared, run.gone) = (compared.clone(), gone);
        }
        Ok(sides)
    }

    fn new(run: ModelledRun, has_ops: bool) -> Self {
        let ops = has_ops.then(|| ops(&run));
        let SharingTotals { whole, fields } =
            SharingTotals::of(&run.lines, &run.parts, ops.map_or(1.0, f64::recip));
        let warning = |text: &String| Warning::new("modelled-run", text.clone());
        Self {
            whole,
            fields,
            compared: Vec::new(),
            gone: FieldTotals::default(),
            warnings: run.warnings.iter().map(warning).collect(),
            ops,
            run,
        }
    }

    /// Adds the run's contended lines, with their code and the advice.
    pub(crate) fn explain(&self, outline: &mut Outline) {
        outline.heading("The new run");
        outline.text(self.run.command.join(" "));
        self.run.add_contention(outline);
    }

    fn field(&self, name: &str) -> FieldTotals {
        self.fields.get(name).copied().unwrap_or_default()
    }

    /// A change that is no larger than this means nothing.
    fn noise(&self) -> f64 {
        let start_up = contended_from(self.run.threads.len()) as f64 / self.ops.unwrap_or(1.0);
        let reloads = self.whole.true_sharing + self.whole.false_sharing;
        start_up + MARGIN * self.whole.transfers.max(reloads)
    }

    fn figure(&self, name: &str, value: f64) -> (String, Figure) {
        let (name, value) = match self.ops {
            Some(_) => (format!("{name}{PER_OP}"), value),
            None => (name.into(), value.round()),
        };
        (name, Figure::new(value, Source::Modelled))
    }

    fn figures(&self, totals: &FieldTotals) -> Figures {
        COLUMNS
            .map(|(name, of)| self.figure(name, of(totals)))
            .into()
    }
}

/// The fields that changed by more than noise, with the largest rise past the threshold first.
fn worth_comparing(old: &Contention, new: &Contention, threshold: f64) -> Vec<String> {
    let names = BTreeSet::from_iter(old.fields.keys().chain(new.fields.keys()));
    let values = |name: &str| COLUMNS.map(|(_, of)| (of(&old.field(name)), of(&new.field(name))));
    let has_changed = |name: &&String| {
        values(name)
            .iter()
            .any(|(before, now)| (now - before).abs() > old.noise())
    };
    let excess = |name: &str| {
        let each = values(name).map(|(before, now)| now - before * (1.0 + threshold));
        each.into_iter().fold(f64::MIN, f64::max)
    };
    let mut names = Vec::from_iter(names.into_iter().filter(has_changed).cloned());
    names.sort_by(|a, b| excess(b).total_cmp(&excess(a)));
    names.truncate(MAX_FIELDS);
    names
}

fn ops(run: &ModelledRun) -> f64 {
    let each = rates::of_each_subject(&run.reports, "ops");
    each.iter().map(|(_, ops)| ops).sum()
}

fn check_alike(one: &ModelledRun, other: &ModelledRun) -> Result<()> {
    ensure!(
        to_value(&one.machine)? == to_value(&other.machine)?,
        "cannot compare runs on different modelled machines, {:?} and {:?}; make both with the same --machine",
        one.machine.summary(),
        other.machine.summary()
    );
    ensure!(
        to_value(&one.costs)? == to_value(&other.costs)?,
        "cannot compare runs with different costs; make both with the same --machine and --costs, \
         and the same release of coretally"
    );
    Ok(())
}

impl Measured for Contention {
    const SUBJECT: &'static str = "field";
    const MAIN_FIGURE: &'static str = "transfers,false_sharing";

    fn main_figures(&self) -> &'static str {
        match self.ops {
            Some(_) => "transfers_per_op,false_sharing_per_op",
            None => Self::MAIN_FIGURE,
        }
    }

    fn machine(&self) -> &Machine {
        &self.run.machine
    }

    fn conditions(&self) -> Vec<(String, String)> {
        let mut conditions = vec![
            ("the command".into(), self.run.command.join(" ")),
            (
                "the number of threads".into(),
                self.run.threads.len().to_string(),
            ),
        ];
        let overlap = self
            .run
            .trials
            .first()
            .map(|trial| format!("{:?}", trial.load_overlap));
        conditions
            .extend(overlap.map(|overlap| ("the overlap of loads".into(), overlap.to_lowercase())));
        conditions
    }

    fn subjects(&self, _: &[&str]) -> Vec<Subject> {
        let mut figures = self.figures(&self.whole);
        // A trial's figures include the set-up, so they are not given for each op.
        let trial = self.run.trials.first().filter(|_| self.ops.is_none());
        figures.extend(trial.into_iter().flat_map(|trial| {
            [
                ("dram_bytes", trial.dram_bytes),
                ("elapsed_cycles", trial.elapsed_cycles),
            ]
            .map(|(name, count)| self.figure(name, count as f64))
        }));
        let field = |name: &String| Subject::new(name.clone(), self.figures(&self.field(name)));
        let fields = self.compared.iter().map(field);
        [Subject::new(WHOLE.into(), figures)]
            .into_iter()
            .chain(fields)
            .collect()
    }

    fn margin(&self, subject: &str, figure: &str) -> f64 {
        let figure = figure.strip_suffix(PER_OP).unwrap_or(figure);
        let is_new = subject != WHOLE && !self.fields.contains_key(subject);
        match COLUMNS.iter().find(|(name, _)| *name == figure) {
            Some((_, of)) if is_new => self.noise() + of(&self.gone),
            Some(_) => self.noise(),
            None => 0.0,
        }
    }

    fn warning_details(&self) -> &[Warning] {
        &self.warnings
    }

    fn is_unoptimised(&self) -> bool {
        false
    }

    fn problems(&self) -> Vec<String> {
        let is_alone = self.run.why_no_contention().is_some();
        let problems = [
            (
                is_alone,
                "no two threads ran on different CPUs, so there could be no contention",
            ),
            (self.run.is_cut_short, "the program did not run to its end"),
        ];
        problems
            .into_iter()
            .filter(|(is_so, _)| *is_so)
            .map(|(_, text)| text.into())
            .collect()
    }
}

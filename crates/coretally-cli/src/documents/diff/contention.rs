//! The figures by which `diff` compares modelled runs: each phase's totals, and each field's.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use coretally::{Figure, Machine, Source, Warning};
use coretally_core::text::Outline;
use coretally_model::views::lines::{FieldTotals, LinesReport};
use serde_json::to_value;

use crate::documents::measured::{Figures, Measured, Subject};
use crate::documents::model::{ModelledRun, SharingTotals, contended_from, rates};

/// The gate's default. The benchmark `contention` measures the variation that it must allow for.
pub(crate) const THRESHOLD: f64 = 0.2;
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
    /// Whether every run has ops. Faster code does more in a phase, and must not fail for that.
    is_per_op: bool,
    phases: Vec<PhaseSharing>,
    warnings: Vec<Warning>,
}

/// The sharing in one phase, or in all of a run that has none.
struct PhaseSharing {
    name: Option<String>,
    /// These are divided by the phase's ops, if it has any.
    whole: FieldTotals,
    fields: Fields,
    /// The transfers that merely starting its threads can cause.
    start_up: f64,
    /// The fields to compare.
    compared: Vec<String>,
    /// What the fields that fell have lost. It may only have moved to others: a field was renamed,
    /// or the threads came in another order.
    gone: FieldTotals,
}

impl PhaseSharing {
    fn new(name: Option<String>, ops: f64, lines: &LinesReport, threads: usize) -> Self {
        let factor = ops.max(1.0).recip();
        let SharingTotals { whole, fields } = SharingTotals::of(&[lines], factor);
        Self {
            name,
            whole,
            fields,
            start_up: contended_from(threads) as f64 * factor,
            compared: Vec::new(),
            gone: FieldTotals::default(),
        }
    }

    fn field(&self, name: &str) -> FieldTotals {
        self.fields.get(name).copied().unwrap_or_default()
    }

    /// A change that is no larger than this means nothing.
    fn noise(&self) -> f64 {
        let reloads = self.whole.true_sharing + self.whole.false_sharing;
        self.start_up + MARGIN * self.whole.transfers.max(reloads)
    }

    /// What `diff` calls a field, or all data.
    fn subject(&self, field: Option<&str>) -> String {
        match (&self.name, field) {
            (Some(phase), Some(field)) => format!("{phase}/{field}"),
            (Some(phase), None) => phase.clone(),
            (None, field) => field.unwrap_or(WHOLE).into(),
        }
    }

    fn losses(&self, new: &Self, threshold: f64) -> FieldTotals {
        let mut gone = FieldTotals::default();
        for (name, old) in &self.fields {
            let now = new.field(name);
            let lost = FieldTotals {
                transfers: (old.transfers - now.transfers).max(0.0),
                true_sharing: (old.true_sharing - now.true_sharing).max(0.0),
                false_sharing: (old.false_sharing - now.false_sharing).max(0.0),
            };
            gone.add(lost, 1.0 + threshold);
        }
        gone
    }
}

impl Contention {
    /// The old runs and the new ones, unless they can't be compared.
    pub(crate) fn of_both(sides: [Vec<ModelledRun>; 2], threshold: f64) -> Result<[Vec<Self>; 2]> {
        let all = || sides.iter().flatten();
        all().try_for_each(|run| check_alike(&sides[0][0], run))?;
        let is_per_op = all().all(|run| !run.phases().is_empty() || ops(run) > 0.0);
        let mut sides =
            sides.map(|runs| Vec::from_iter(runs.into_iter().map(|run| Self::new(run, is_per_op))));

        let [old, new] = sides.each_mut().map(|runs| &mut runs[0]);
        let mut decided = BTreeMap::new();
        for old in &mut old.phases {
            if let Some(new) = new.phases.iter().find(|new| new.name == old.name) {
                // The run with fewer ops has more of its start-up in each.
                old.start_up = old.start_up.max(new.start_up);
                let gone = old.losses(new, threshold);
                decided.insert(
                    old.name.clone(),
                    (worth_comparing(old, new, threshold), gone),
                );
            }
        }
        for phase in sides.iter_mut().flatten().flat_map(|run| &mut run.phases) {
            (phase.compared, phase.gone) = decided.get(&phase.name).cloned().unwrap_or_default();
        }
        Ok(sides)
    }

    fn new(run: ModelledRun, is_per_op: bool) -> Self {
        let divisor = |ops: f64| if is_per_op { ops } else { 1.0 };
        let phase = |(name, ops, lines, threads): (String, u64, _, _)| {
            PhaseSharing::new(Some(name), divisor(ops as f64), lines, threads)
        };
        let mut phases = Vec::from_iter(run.phases().into_iter().map(phase));
        if phases.is_empty() {
            let threads = run.threads.len();
            phases.push(PhaseSharing::new(
                None,
                divisor(ops(&run)),
                &run.lines,
                threads,
            ));
        }
        let warning = |text: &String| Warning::new("modelled-run", text.clone());
        Self {
            phases,
            warnings: run.warnings.iter().map(warning).collect(),
            is_per_op,
            run,
        }
    }

    /// Adds the run's contended lines, with their code and the advice.
    pub(crate) fn explain(&self, outline: &mut Outline) {
        outline.heading("The new run");
        outline.text(self.run.command.join(" "));
        self.run.add_contention(outline);
    }

    fn figure(&self, name: &str, value: f64) -> (String, Figure) {
        let (name, value) = match self.is_per_op {
            true => (format!("{name}{PER_OP}"), value),
            false => (name.into(), value.round()),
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
fn worth_comparing(old: &PhaseSharing, new: &PhaseSharing, threshold: f64) -> Vec<String> {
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

/// The ops of a run whose phases were not kept apart, as with the library of release 0.1.0.
fn ops(run: &ModelledRun) -> f64 {
    if !run.scope.is_empty() {
        return 0.0;
    }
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
         and the same release of coretally. The costs of `host` change whenever it is measured, so \
         save it with `coretally calibrate -o FILE`, and give that file to --machine"
    );
    Ok(())
}

impl Measured for Contention {
    const SUBJECT: &'static str = "phase or field";
    const MAIN_FIGURE: &'static str = "transfers,false_sharing";

    fn main_figures(&self) -> &'static str {
        match self.is_per_op {
            true => "transfers_per_op,false_sharing_per_op",
            false => Self::MAIN_FIGURE,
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
        let mut subjects = Vec::new();
        for phase in &self.phases {
            let mut figures = self.figures(&phase.whole);
            // A trial's figures include the set-up, so they are not given for each op.
            if let Some(trial) = self.run.trials.first().filter(|_| !self.is_per_op) {
                figures.push(self.figure("dram_bytes", trial.dram_bytes as f64));
                figures.push(self.figure("elapsed_cycles", trial.elapsed_cycles as f64));
            }
            subjects.push(Subject::new(phase.subject(None), figures));
            subjects.extend(phase.compared.iter().map(|field| {
                Subject::new(
                    phase.subject(Some(field)),
                    self.figures(&phase.field(field)),
                )
            }));
        }
        subjects
    }

    fn margin(&self, subject: &str, figure: &str) -> f64 {
        let figure = figure.strip_suffix(PER_OP).unwrap_or(figure);
        let Some((_, of)) = COLUMNS.iter().find(|(name, _)| *name == figure) else {
            return 0.0;
        };
        let in_phase = |phase: &PhaseSharing| {
            let fields = phase.compared.iter().map(|field| Some(&**field));
            let field = fields
                .chain([None])
                .find(|&field| phase.subject(field) == subject)?;
            Some(phase.noise() + field.map_or(0.0, |_| of(&phase.gone)))
        };
        self.phases.iter().find_map(in_phase).unwrap_or(0.0)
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

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Summary;
use super::column::Column;
use super::readings::{PhaseReadings, WorkerReadings};
use super::shared::Scope;
use crate::block::Field;
use crate::counters::dram::DramMethod;
use crate::figure::{Error, Result};
use crate::machine::ChipId;
use crate::machine::ids::id_list;

/// A named window that all workers measured together, or some of those workers.
///
/// It prints as text and serializes as JSON. Narrowing it copies no readings.
///
/// ```
/// use coretally::{Field, Runtime};
///
/// let report = Runtime::pinned().ops(1000).run(|worker| worker.measure("nothing", || ()))?;
/// let phase = report.phase("nothing").expect("measured above");
///
/// let ops = phase.all_cores(Field::OPS)?;
/// assert_eq!(ops.sum(), 1000 * ops.count() as u128);
/// for chip in phase.chips() {
///     assert_eq!(phase.one_chip(chip, Field::OPS)?.mean(), 1000.0);
///     println!("chip {chip}: {}", phase.chip(chip).figure("cycles_per_op"));
/// }
/// # Ok::<(), coretally::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Phase {
    pub(super) readings: Arc<PhaseReadings>,
    /// Positions in `readings.workers`.
    selected: Vec<usize>,
    /// The span of all workers, selected or not.
    pub(super) whole_span_ns: u64,
    pub(super) scope: Scope,
    pub(super) dram_method: Option<DramMethod>,
}

impl Phase {
    pub(crate) fn new(readings: PhaseReadings) -> Self {
        let mut phase = Self {
            selected: (0..readings.workers.len()).collect(),
            whole_span_ns: span_ns(readings.workers.iter()),
            readings: Arc::new(readings),
            scope: Scope::Machine,
            dram_method: None,
        };
        phase.dram_method = phase.best_dram_method();
        phase
    }

    /// The name that it was measured under.
    pub fn name(&self) -> &str {
        &self.readings.name
    }

    /// The span: from the first worker's first op to the last worker's last op.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.span_ns())
    }

    /// The chips that have workers, by id.
    pub fn chips(&self) -> Vec<ChipId> {
        self.by_chip().into_keys().collect()
    }

    /// Reduces a field over every worker.
    ///
    /// # Errors
    ///
    /// All three reducers fail, with the reason, if there are no workers, if the run did not use
    /// the field's type, or if a worker could not count the event.
    pub fn all_cores(&self, field: Field) -> Result<Summary> {
        self.reduce(self.column(field)?)
    }

    /// Reduces a field over one chip's workers.
    pub fn one_chip(&self, chip: impl Into<ChipId>, field: Field) -> Result<Summary> {
        let chip = chip.into();
        let workers = self.chip(chip);
        if workers.selected.is_empty() {
            return Err(Error::unavailable(format!(
                "chip {chip} has no workers in {:?}; the chips with workers are {}",
                self.name(),
                id_list(self.chips())
            )));
        }
        workers.all_cores(field)
    }

    /// Reduces a field over the means of the chips that have workers. Its sum is the right total
    /// for a counter that a chip's cores share.
    pub fn chip_averages(&self, field: Field) -> Result<Summary<f64>> {
        self.reduce_by_chip(self.column(field)?)
    }

    /// Only the workers on this chip.
    pub fn chip(&self, chip: impl Into<ChipId>) -> Self {
        let chip = Some(chip.into());
        let part = self.only(|worker| worker.place.map(|place| place.chip) == chip);
        self.as_chip(chip, part)
    }

    /// Only the workers that [took this role](crate::Worker::set_role).
    pub fn role(&self, name: &str) -> Self {
        self.only(|worker| worker.role.as_deref() == Some(name))
    }

    /// Only the workers that ran at least this many ops. Nothing else leaves a starved worker out.
    pub fn min_ops(&self, ops: u64) -> Self {
        self.only(|worker| worker.ops >= ops)
    }

    pub(super) fn workers(&self) -> impl ExactSizeIterator<Item = &WorkerReadings> + Clone {
        self.selected.iter().map(|&at| &self.readings.workers[at])
    }

    pub(super) fn ops(&self) -> u128 {
        self.workers().map(|worker| u128::from(worker.ops)).sum()
    }

    pub(super) fn span_ns(&self) -> u64 {
        span_ns(self.workers())
    }

    /// The share of the span during which every worker was in its window.
    pub(super) fn overlap(&self) -> Option<f64> {
        let last_start = self.workers().map(|worker| worker.first_op_ns).max()?;
        let first_end = self.workers().map(|worker| worker.last_op_ns).min()?;
        let share = first_end.saturating_sub(last_start) as f64 / self.span_ns() as f64;
        share.is_finite().then_some(share)
    }

    pub(super) fn column(&self, field: Field) -> Result<Column> {
        Column::of(field, &self.readings)
    }

    pub(super) fn reduce(&self, column: Column) -> Result<Summary> {
        let counts: Result<Vec<_>, _> = self.workers().map(|w| column.read(w)).collect();
        Summary::of_counts(&counts.map_err(Error::unavailable)?).ok_or_else(|| self.no_workers())
    }

    pub(super) fn reduce_by_chip(&self, column: Column) -> Result<Summary<f64>> {
        let chips = self.by_chip();
        let summaries: Result<Vec<_>> = chips.values().map(|chip| chip.reduce(column)).collect();
        Summary::of_means(&summaries?).ok_or_else(|| match self.selected.is_empty() {
            true => self.no_workers(),
            false => Error::unavailable("no thread is pinned, so none belongs to a chip"),
        })
    }

    pub(super) fn by_chip(&self) -> BTreeMap<ChipId, Self> {
        let chips = self.grouped(|worker| Some(worker.place?.chip)).into_iter();
        (chips.map(|(chip, part)| (chip, self.as_chip(Some(chip), part)))).collect()
    }

    pub(super) fn by_role(&self) -> BTreeMap<&str, Self> {
        self.grouped(|worker| worker.role.as_deref())
    }

    pub(super) fn by_worker(&self) -> impl Iterator<Item = (&WorkerReadings, Self)> {
        (self.selected.iter()).map(|&at| (&self.readings.workers[at], self.selecting(vec![at])))
    }

    /// Splits the workers by a key; those without one are in no group.
    pub(super) fn grouped<'a, K: Ord>(
        &'a self,
        key: impl Fn(&'a WorkerReadings) -> Option<K>,
    ) -> BTreeMap<K, Self> {
        let mut groups = BTreeMap::new();
        for (&at, worker) in self.selected.iter().zip(self.workers()) {
            if let Some(key) = key(worker) {
                let group = groups
                    .entry(key)
                    .or_insert_with(|| self.selecting(Vec::new()));
                group.selected.push(at);
            }
        }
        groups
    }

    pub(super) fn only(&self, keep: impl Fn(&WorkerReadings) -> bool) -> Self {
        let kept = (self.selected.iter()).filter(|&&at| keep(&self.readings.workers[at]));
        self.selecting(kept.copied().collect())
    }

    fn selecting(&self, selected: Vec<usize>) -> Self {
        Self {
            readings: Arc::clone(&self.readings),
            selected,
            whole_span_ns: self.whole_span_ns,
            scope: Scope::Workers,
            dram_method: self.dram_method,
        }
    }

    pub(super) fn no_workers(&self) -> Error {
        Error::unavailable(format!(
            "no worker of {:?} is left; check the chip, role or `min_ops` that narrowed it",
            self.name()
        ))
    }
}

/// A worker that ran no op has no first or last one, so it counts only if nobody ran any.
fn span_ns<'a>(workers: impl Iterator<Item = &'a WorkerReadings> + Clone) -> u64 {
    let all_idle = workers.clone().all(|worker| worker.ops == 0);
    let workers = workers.filter(|worker| worker.ops > 0 || all_idle);
    let first = workers.clone().map(|worker| worker.first_op_ns).min();
    let last = workers.map(|worker| worker.last_op_ns).max();
    last.unwrap_or(0).saturating_sub(first.unwrap_or(0))
}

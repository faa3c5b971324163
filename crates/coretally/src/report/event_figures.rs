//! The figures that only events have: their ratios, their units, and those that a chip shares.

use super::Phase;
use super::column::Column;
use super::figures::Formula;
use crate::figure::{Error, Figure, Result};

/// Each name, with the events above and below the line.
const RATIOS: [(&str, &str, &str); 9] = [
    ("instructions_per_cycle", "instructions", "cycles"),
    ("cache_miss_rate", "cache-misses", "cache-references"),
    ("branch_miss_rate", "branch-misses", "branches"),
    ("branch_miss_rate", "branch-misses", "branch-instructions"),
    ("l1d_miss_rate", "L1-dcache-load-misses", "L1-dcache-loads"),
    ("l1i_miss_rate", "L1-icache-load-misses", "L1-icache-loads"),
    ("llc_miss_rate", "LLC-load-misses", "LLC-loads"),
    ("dtlb_miss_rate", "dTLB-load-misses", "dTLB-loads"),
    ("itlb_miss_rate", "iTLB-load-misses", "iTLB-loads"),
];

impl Phase {
    /// Whether every worker read its hardware events with no system call.
    pub(crate) fn reads_in_user_space(&self) -> bool {
        self.workers().all(|worker| worker.user_space_reads)
    }

    /// The shared events per op, and the ratios whose events were both asked for.
    pub(super) fn event_formulas(&self) -> Vec<(String, Formula)> {
        let shared = (self.readings.pmu.shared.iter().enumerate())
            .map(|(at, event)| (format!("{}_per_op", event.name), Formula::SharedPerOp(at)));
        let column = |name| Column::event(name, &self.readings);
        let ratios = RATIOS.into_iter().filter_map(|(name, above, below)| {
            Some((name.into(), Formula::Ratio(column(above)?, column(below)?)))
        });
        let mut formulas: Vec<_> = shared.chain(ratios).collect();
        formulas.dedup_by(|a, b| a.0 == b.0);
        formulas
    }

    /// A shared event's `_per_second`, which no report lists.
    pub(super) fn shared_rate(&self, name: &str) -> Option<Formula> {
        let name = name.strip_suffix("_per_second")?;
        let position = (self.readings.pmu.shared.iter()).position(|event| event.name == name);
        position.map(Formula::SharedPerSecond)
    }

    pub(super) fn ratio(&self, above: Column, below: Column) -> Result<Figure> {
        let (above, below) = (self.reduce(above)?, self.reduce(below)?);
        if below.sum() == 0 {
            return Err(Error::unavailable(
                "the event that it is a share of never came",
            ));
        }
        Ok((above.weakened_by(&below)).figure(above.sum() as f64 / below.sum() as f64))
    }

    /// Applies the scale and the unit that the kernel gives for the formula's event.
    pub(super) fn in_unit(&self, formula: Formula, figure: Figure) -> Figure {
        let name = match formula {
            Formula::PerOp(Column::Event(at))
            | Formula::PerSecond(Column::Event(at))
            | Formula::ChipAveraged(Column::Event(at)) => &self.readings.events[at],
            Formula::SharedPerOp(at) | Formula::SharedPerSecond(at) => {
                &self.readings.pmu.shared[at].name
            }
            _ => return figure,
        };
        let Some(unit) = self.readings.pmu.units.get(name) else {
            return figure;
        };
        let note = |figure: Figure, name| figure.noted(&format!("in {name}"));
        unit.name.iter().fold(figure.times(unit.scale), note)
    }
}

//! What CSV, pictures and differences need of a report, as plain lists.

use std::collections::HashMap;
use std::ops::Range;

use super::regions::TICKS;
use super::{Phase, Report};
use crate::figure::{Figure, Source};
use crate::machine::{ChipId, Machine};

/// One worker's part in a phase.
#[derive(Clone, Debug)]
pub struct Share {
    /// Such as `worker 3, CPU 6`.
    pub name: String,
    /// `None` for a thread that is not pinned.
    pub chip: Option<ChipId>,
    /// How many ops it ran.
    pub ops: u64,
    /// From its first op to its last, counted from the phase's start; `None` if it ran no op.
    pub window_ns: Option<Range<u64>>,
    /// The phase, narrowed to this worker.
    pub phase: Phase,
}

impl Phase {
    /// The figures that a report lists, in its order.
    pub(crate) fn figures(&self) -> Vec<(String, Figure)> {
        self.own_figures().chain(self.region_figures()).collect()
    }

    /// The same without those of its regions.
    pub(crate) fn own_figures(&self) -> impl Iterator<Item = (String, Figure)> {
        let formulas = self.formulas().into_iter();
        formulas.map(|(name, formula)| (name, self.evaluate(formula)))
    }

    /// Each role, with the phase narrowed to it.
    pub(crate) fn roles(&self) -> Vec<(String, Phase)> {
        let roles = self.by_role().into_iter();
        roles.map(|(role, part)| (role.into(), part)).collect()
    }

    /// Each region's calls and costs, named as [`figure`](Self::figure) takes them.
    pub(super) fn region_figures(&self) -> Vec<(String, Figure)> {
        let tree = self.call_tree().unwrap_or_default();
        let mut figures = Vec::new();
        for row in tree.flat() {
            let (region, calls) = (&tree.frames[row.frame].name, row.calls as f64);
            let per_op = Figure::new(calls / self.ops() as f64, Source::Software);
            figures.push((format!("{region}.calls_per_op"), per_op));
            for (prefix, totals) in [("", &row.inclusive), ("self_", &row.exclusive)] {
                let costs = tree.costs.iter().zip(totals);
                figures.extend(costs.filter(|(cost, _)| cost.name != TICKS).map(
                    |(cost, &total)| {
                        let name = format!("{region}.{prefix}{}_per_call", cost.name);
                        (name, Figure::new(total as f64 / calls, cost.source))
                    },
                ));
            }
        }
        figures
    }

    /// Each worker's part.
    pub(crate) fn shares(&self) -> Vec<Share> {
        let busy = self.workers().filter(|worker| worker.ops > 0);
        let start = busy.map(|worker| worker.first_op_ns).min().unwrap_or(0);
        let since_start = |ns: u64| ns.saturating_sub(start);
        (self.by_worker())
            .map(|(worker, phase)| Share {
                name: self.worker_name(worker),
                chip: worker.place.map(|place| place.chip),
                ops: worker.ops,
                window_ns: (worker.ops > 0)
                    .then(|| since_start(worker.first_op_ns)..since_start(worker.last_op_ns)),
                phase,
            })
            .collect()
    }
}

impl Report {
    /// The machine that it ran on.
    pub(crate) fn machine(&self) -> &Machine {
        &self.context.machine
    }

    /// Its settings, then what the workers said about their workload.
    pub(crate) fn conditions(&self) -> Vec<(String, String)> {
        let settings = (self.context.settings.iter()).map(|s| (s.name.clone(), s.value.clone()));
        settings.chain(self.context.labels.clone()).collect()
    }

    /// Each phase with its [numbered] name.
    pub(crate) fn numbered_phases(&self) -> Vec<(String, &Phase)> {
        let names = numbered(self.phases.iter().map(Phase::name));
        names.into_iter().zip(&self.phases).collect()
    }
}

/// Numbers a name from its second use on: `get`, `get#2`.
pub fn numbered<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut uses = HashMap::<_, usize>::new();
    let number = |name| match *uses.entry(name).and_modify(|n| *n += 1).or_insert(1) {
        1 => String::from(name),
        number => format!("{name}#{number}"),
    };
    names.map(number).collect()
}

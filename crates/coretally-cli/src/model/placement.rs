//! Gives a program some of the modelled machine's CPUs and nodes, and compares such placements.

use std::ffi::OsString;

use anyhow::{Context, Result};
use coretally::system::Cpu;
use coretally::{Machine, Memory, Pin};
use coretally_core::units::counted;
use coretally_core::{NodeId, id_list};
use coretally_model::CoreId;
use coretally_probe::protocol::{Outcome, Setup};
use coretally_workloads::Arm;

use super::cargo::Program;
use super::cpu_files::cpu_files;
use super::side_by_side::side_by_side;
use crate::documents::model::{Scaling, ScalingPoint, Trial};
use crate::input::placeholder;

/// All that one run needs, apart from the machine.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) program: Program,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) setup: Setup,
}

/// One for each combination of the flags' values. There is always at least one.
pub(crate) struct Placements(Vec<Placement>);

struct Placement {
    arm: Arm,
    /// The CPUs in the order of the pin, unless the program has the whole machine.
    cpus: Option<Vec<Cpu>>,
    /// The nodes of each CPU that the program has.
    homes: Vec<(Cpu, Vec<NodeId>)>,
}

impl Placements {
    pub(crate) fn new(machine: &Machine, arms: Vec<Arm>) -> Result<Self> {
        let each = arms.into_iter().map(|arm| Placement::new(machine, arm));
        Ok(Self(each.collect::<Result<_>>()?))
    }

    /// The position of the one that is shown in full: the first of those with the most threads.
    fn shown(&self) -> usize {
        let positions = (0..self.0.len()).rev();
        positions
            .max_by_key(|&at| self.0[at].threads())
            .unwrap_or(0)
    }

    pub(crate) fn shown_job(&self, unplaced: &Job) -> Job {
        self.0[self.shown()].apply(unplaced)
    }

    /// Runs the other placements, and returns the totals of all, if the flags ask for any.
    pub(crate) fn compare(
        &self,
        unplaced: &Job,
        shown: &Outcome,
        run: impl Fn(&Job) -> Result<Outcome> + Sync,
        totals: fn(&Setup, &Outcome) -> Trial,
    ) -> Result<Option<Scaling>> {
        if let [only] = &self.0[..]
            && only.cpus.is_none()
            && only.arm.memory.is_none()
        {
            return Ok(None);
        }
        let point = |&at: &usize| {
            let placement = &self.0[at];
            let mut job = placement.apply(unplaced);
            job.setup.in_detail = false;
            let other = (at != self.shown()).then(|| run(&job)).transpose();
            let other = other.with_context(|| format!("with {}", placement.arm.name))?;
            let outcome = other.as_ref().unwrap_or(shown);
            Ok(placement.point(outcome, totals(&job.setup, outcome)))
        };
        let points = side_by_side(&Vec::from_iter(0..self.0.len()), point)?;
        Ok(Some(Scaling::new(points, self.shown())))
    }

    /// Why the figures of different placements may not show what the user expects.
    pub(crate) fn warning(
        &self,
        unplaced: &Job,
        shown: &Outcome,
        scaling: &Scaling,
    ) -> Option<String> {
        let (points, name) = (&scaling.points, &unplaced.program.name);
        let differ =
            |of: fn(&ScalingPoint) -> usize| points.iter().any(|p| of(p) != of(&points[0]));
        if !shown.documents.is_empty() {
            return (points.len() > 1).then(|| {
                format!(
                    "{name} measures itself with the library, and a timed phase does no fixed work, \
                     so these times don't show how it scales; use `Compare`, or set `ops`"
                )
            });
        }
        let cpus = self.0[self.shown()].arm.threads?;
        let knows_count = shown.facts.has_counted_cpus || placeholder::is_in(&unplaced.arguments);
        let has_ignored = match differ(|point| point.threads) {
            true => !differ(|point| point.threads_started),
            false => cpus > 1 && !knows_count,
        };
        has_ignored.then(|| {
            format!(
                "{name} ignored --threads, and started {} however many CPUs it had; size its pool \
                 by `std::thread::available_parallelism`, or write {{threads}} in the argument that \
                 sets the size",
                counted(shown.threads.len() - 1, "thread")
            )
        })
    }
}

impl Placement {
    fn new(machine: &Machine, arm: Arm) -> Result<Self> {
        let pin = arm.pin.as_ref().unwrap_or(&Pin::Compact);
        let is_confined = arm.pin.is_some() || arm.threads.is_some();
        let cpus = is_confined
            .then(|| machine.pinned_cpus(pin, arm.threads))
            .transpose()?;
        let usable = cpus.as_ref().unwrap_or(&machine.cpus);
        let nodes = machine.nodes_for(arm.memory.unwrap_or_default(), usable)?;
        let homes = usable.iter().cloned().zip(nodes).collect();
        Ok(Self { arm, cpus, homes })
    }

    /// It is more than the number of CPUs if the pin repeats some.
    fn threads(&self) -> usize {
        self.homes.len()
    }

    fn apply(&self, unplaced: &Job) -> Job {
        let Job {
            mut program,
            mut arguments,
            mut setup,
        } = unplaced.clone();
        let core = |cpu: &Cpu| {
            let position = unplaced.setup.cpus.iter().position(|&id| id == cpu.id);
            CoreId(position.unwrap_or(0) as u32)
        };
        // The variables tell a program that uses the library, whose workers choose for themselves.
        let mut set = |name, value: String| program.variables.push((name, value.into()));
        if let Some(cpus) = &self.cpus {
            setup.spread.clear();
            for core in cpus.iter().map(core) {
                setup
                    .spread
                    .extend((!setup.spread.contains(&core)).then_some(core));
            }
            setup.files = cpu_files(cpus);
            set("CORETALLY_THREADS", cpus.len().to_string());
            let list = Vec::from_iter(cpus.iter().map(|cpu| cpu.id.to_string()));
            set("CORETALLY_PIN", list.join(","));
        }
        if let Some(memory) = self.arm.memory {
            let homes = self.homes.iter().filter(|_| memory != Memory::Local);
            setup.homes = homes
                .map(|(cpu, nodes)| (core(cpu), nodes.clone()))
                .collect();
            set("CORETALLY_MEMORY", memory.to_string());
        }
        let threads = self.cpus.as_ref().map(Vec::len);
        arguments
            .iter_mut()
            .for_each(|word| *word = placeholder::fill_in(word, threads));
        Job {
            program,
            arguments,
            setup,
        }
    }

    fn point(&self, outcome: &Outcome, totals: Trial) -> ScalingPoint {
        let pin = self.arm.pin.as_ref().unwrap_or(&Pin::Compact);
        ScalingPoint {
            threads: self.threads(),
            pin: self.cpus.as_ref().map(|_| pin.to_string()),
            memory: self.arm.memory.unwrap_or_default().to_string(),
            cpus: id_list(self.homes.iter().map(|(cpu, _)| cpu.id)),
            threads_started: outcome.threads.len() - 1,
            speedup: 1.0,
            totals,
        }
    }
}

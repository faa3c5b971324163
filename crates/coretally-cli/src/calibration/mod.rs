//! Measures the machine that the command runs on, and derives the model's costs from that.

mod costs;
mod memory;
mod steps;
mod transfers;

use std::time::Duration;

use anyhow::Result;
use coretally::system::{Cpu, this_machine, this_machine_as_xml};
use coretally::{Pin, Report, Round, Runtime};
use coretally_core::{Kind, Warning, Warnings};

pub(crate) use self::costs::ns_per_line;
pub(crate) use self::memory::placed_figure;
use crate::documents::calibration::{Calibration, Measurements};
use crate::input::machine::MachineFile;
use crate::output::progress::Progress;

pub(crate) const DURATION: Duration = Duration::from_millis(200);
/// The code of the warning that other work took a worker's CPU.
pub(crate) const DISTURBED: &str = "waited-for-cpu";

/// The settings of a calibration, and the warnings of its runs so far.
struct Bench {
    /// How long each measurement lasts.
    duration: Duration,
    /// The size of the data that is read from memory.
    bytes: Option<u64>,
    warnings: Warnings,
    progress: Progress,
}

impl Bench {
    /// A runtime with a worker on each of these CPUs, whatever the environment says.
    fn on(&self, cpus: &[&Cpu]) -> Result<Runtime> {
        let list = Vec::from_iter(cpus.iter().map(|cpu| cpu.id.to_string())).join(",");
        let runtime = Runtime::pinned().ignore_env().round(Round::Timed);
        let pinned = runtime.pin(list.parse::<Pin>()?).threads(cpus.len());
        Ok(pinned.duration(self.duration))
    }

    fn note(&mut self, report: &Report) {
        report
            .warning_details()
            .iter()
            .for_each(|warning| self.warn(warning));
    }

    /// For a run whose ops are empty or take turns on purpose, so that other warnings don't apply.
    fn note_if_disturbed(&mut self, report: &Report) {
        let all = report.warning_details().iter();
        all.filter(|warning| warning.code() == DISTURBED)
            .for_each(|warning| self.warn(warning));
    }

    /// Keeps one warning of each kind, since dozens of runs could each give the same one.
    fn warn(&mut self, warning: &Warning) {
        let known = self.warnings.details();
        if !known.iter().any(|known| known.code() == warning.code()) {
            self.warnings.extend([warning.clone()]);
        }
    }
}

pub(crate) fn measure(duration: Duration, bytes: Option<u64>) -> Result<Calibration> {
    let machine = this_machine()?;
    let mut bench = Bench {
        duration,
        bytes: coretally_workloads::Workload::Read.settled_size(bytes)?,
        warnings: Warnings::default(),
        progress: Progress::stages(),
    };
    let (ghz, steps_ns) = steps::measure(&mut bench, &machine)?;
    let mut measured = Measurements {
        ghz,
        steps_ns,
        core_to_core_ns: transfers::measure(&mut bench, &machine)?,
        memory: Vec::new(),
    };
    let paths = costs::paths_to_measure(&machine, &measured);
    for (from, to) in paths {
        measured
            .memory
            .push(memory::path(&mut bench, &machine, from, to)?);
    }
    let (costs, cost_source) = costs::derive(&machine, &measured);
    Ok(Calibration {
        kind: Calibration::KIND.into(),
        version: Calibration::VERSION,
        described: MachineFile {
            machine,
            costs,
            cost_source,
            hwloc_xml: this_machine_as_xml()?,
        },
        measured,
        warnings: bench.warnings,
    })
}

//! `coretally bench`

use std::time::Duration;

use anyhow::Result;
use coretally::internal::units;
use coretally::{Memory, Pin, Report, Runtime};

use crate::input;
use crate::output::Output;
use crate::output::progress::Progress;
use crate::workloads::Workload;

#[derive(clap::Args)]
pub(crate) struct Bench {
    /// What to run
    #[arg(value_enum, default_value_t, ignore_case = true)]
    workload: Workload,
    /// How many workers [default: one per core]
    #[arg(long, value_name = "N", value_parser = input::parse_threads)]
    threads: Option<usize>,
    /// Where workers go: compact, scatter, smt, CPUs such as 0,2,8-11, or domains such as chip1
    /// [default: compact]
    #[arg(long)]
    pin: Option<Pin>,
    /// Where pages go: local, remote, interleave, or a node such as node2 [default: local]
    #[arg(long)]
    memory: Option<Memory>,
    /// The data of all arrays and workers together, such as 64K, 1GiB or 1GB
    /// [default: well above the caches]
    #[arg(long, value_parser = units::parse_size)]
    size: Option<u64>,
    /// How long each phase lasts, such as 200ms or 2s [default: 1s]
    #[arg(long, value_parser = units::parse_duration)]
    duration: Option<Duration>,
    /// How many ops each worker runs in each phase, in place of a duration
    #[arg(long, value_name = "N", value_parser = units::parse_count, conflicts_with = "duration")]
    ops: Option<u64>,
    /// Events to count, by perf's names, with commas between
    /// [default: instructions,cache-misses,page-faults]
    #[arg(long)]
    events: Vec<String>,
}

impl Bench {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        output.check_format::<Report>()?;
        let progress = Progress::stages();
        let report =
            (self.workload).run(&self.runtime(), self.size, &|stage| progress.stage(stage));
        drop(progress);
        output.emit(&report?)
    }

    fn runtime(&self) -> Runtime {
        let mut runtime = Runtime::pinned();
        runtime = self.threads.into_iter().fold(runtime, Runtime::threads);
        runtime = self.pin.clone().into_iter().fold(runtime, Runtime::pin);
        runtime = self.memory.into_iter().fold(runtime, Runtime::memory);
        runtime = self.duration.into_iter().fold(runtime, Runtime::duration);
        runtime = self.ops.into_iter().fold(runtime, Runtime::ops);
        match self.events.is_empty() {
            true => runtime,
            false => runtime.events(&self.events),
        }
    }
}

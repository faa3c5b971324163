//! `coretally bench`

mod arms;
mod child;

use std::time::Duration;

use anyhow::Result;
use coretally::internal::{CompareExt, Round, RuntimeExt, units};
use coretally::{Compare, Comparison, Report, Runtime};

use self::arms::{Arm, Choices};
use crate::failure::wrong_usage;
use crate::input::share;
use crate::output::Output;
use crate::output::progress::Progress;
use crate::workloads::Workload;

/// Both are longer than the library's, since each round first builds its data anew.
const ROUND: Duration = Duration::from_millis(200);
const BUDGET: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Bench {
    /// What to run
    #[arg(value_enum, default_value_t, ignore_case = true)]
    workload: Workload,
    #[command(flatten)]
    choices: Choices,
    /// The data of all arrays and workers together, such as 64K, 1GiB or 1GB (10^9 bytes)
    /// [default: well above the caches]
    #[arg(long, value_parser = units::parse_size)]
    size: Option<u64>,
    /// How long each phase lasts, such as 200ms or 2s [default: 1s, or 200ms in each round of a
    /// comparison]
    #[arg(long, value_parser = units::parse_duration)]
    duration: Option<Duration>,
    /// How many ops each worker runs in each phase, in place of a duration
    #[arg(long, value_name = "N", value_parser = units::parse_count, conflicts_with = "duration")]
    ops: Option<u64>,
    /// Events to count, by perf's names, with commas between
    /// [default: instructions,cache-misses,page-faults]
    #[arg(long)]
    events: Vec<String>,
    /// Time single ops, for their median, p99, p99.9 and maximum
    #[arg(long)]
    latency: bool,
    /// A comparison starts no more rounds after this long, once each arm has had six timed
    /// ones [default: 30s]
    #[arg(long, value_parser = units::parse_duration)]
    budget: Option<Duration>,
    /// The difference that a comparison calls `same` [default: 2%]
    #[arg(long, value_name = "PERCENT", value_parser = share::parse_percent)]
    margin: Option<f64>,
    /// Makes this process one round of its parent's comparison.
    #[arg(long, hide = true, value_parser = child::parse_round)]
    round: Option<Round>,
}

impl Bench {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        match (&self.choices.arms()?[..], self.round) {
            ([_], _) if self.budget.is_some() || self.margin.is_some() => Err(wrong_usage(
                "--budget and --margin are for a comparison; repeat --threads, --pin or --memory",
            )),
            ([arm], None) => self.run_once(self.runtime(arm), output),
            ([arm], Some(round)) => {
                child::end_with_parent()?;
                round.around(|| self.run_once(self.runtime(arm).default_duration(ROUND), output))
            }
            (arms, _) => self.compare(arms, output),
        }
    }

    fn run_once(&self, runtime: Runtime, output: &Output) -> Result<()> {
        output.check_format::<Report>()?;
        let progress = Progress::stages();
        let report = (self.workload).run(&runtime, self.size, &|stage| progress.stage(stage));
        drop(progress);
        output.emit(&report?)
    }

    fn runtime(&self, arm: &Arm) -> Runtime {
        let mut runtime = arm.apply(Runtime::pinned().set_by("flag"));
        runtime = self.duration.into_iter().fold(runtime, Runtime::duration);
        runtime = self.ops.into_iter().fold(runtime, Runtime::ops);
        if self.latency {
            runtime = runtime.sample_latency();
        }
        match self.events.is_empty() {
            true => runtime,
            false => runtime.events(&self.events),
        }
    }

    fn compare(&self, arms: &[Arm], output: &Output) -> Result<()> {
        output.check_format::<Comparison>()?;
        let how = Compare::new().budget(self.budget.unwrap_or(BUDGET));
        let how = self.margin.into_iter().fold(how, Compare::margin);
        let names: Vec<_> = arms.iter().map(|arm| arm.name.clone()).collect();
        let shared = self.shared_arguments()?;

        let (progress, mut rounds) = (Progress::stages(), 0);
        let comparison = how.run_rounds(None, &names, |arm, round| {
            rounds += 1;
            progress.stage(&format!("round {rounds}: {}", names[arm]));
            // Another process would run on the real machine.
            if coretally::internal::is_modelled() {
                let runtime = self.runtime(&arms[arm]);
                return round.around(|| self.workload.run(&runtime, self.size, &|_| {}));
            }
            let arguments = shared.iter().cloned().chain(arms[arm].flags());
            child::run(&names[arm], &Vec::from_iter(arguments), round)
        });
        drop(progress);
        output.emit(&comparison?)
    }

    /// What the rounds of all arms are given.
    fn shared_arguments(&self) -> Result<Vec<String>> {
        let size = self.workload.settled_size(self.size)?;
        let single = [
            Some(self.workload.name()),
            size.map(|bytes| format!("--size={bytes}")),
            (self.duration).map(|duration| format!("--duration={}ns", duration.as_nanos())),
            self.ops.map(|ops| format!("--ops={ops}")),
            self.latency.then(|| "--latency".into()),
        ];
        let events = self.events.iter().map(|names| format!("--events={names}"));
        Ok(single.into_iter().flatten().chain(events).collect())
    }
}

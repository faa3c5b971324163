//! The result of `model`. Its addresses already have names, so it can be read without the program.

mod locks;
mod padded;
mod parts;
pub(crate) mod rates;
mod real;
mod scaling;
mod sharing;
mod summary;

use anyhow::{Context, Result};
use coretally::{Machine, Source};
use coretally_core::Kind;
use coretally_model::cache::CacheReport;
use coretally_model::timing::{Costs, Overlap};
use coretally_model::views::blocks::BlocksReport;
use coretally_model::views::lines::LinesReport;
use coretally_model::views::routines::RoutinesReport;
use coretally_probe::protocol::{Part, ThreadOutcome};
use serde::{Deserialize, Serialize};

pub(crate) use self::locks::Lock;
pub(crate) use self::padded::Prediction;
pub(crate) use self::parts::PartFlags;
pub(crate) use self::real::RealRun;
pub(crate) use self::scaling::{Scaling, ScalingPoint};
pub(crate) use self::sharing::SharingTotals;
use super::views::origin::{FLOPS, Origin, ViewData};

/// Starting and joining a thread moves some cache lines between cores up to about this many times.
/// That does not count as contention.
const START_UP_TRANSFERS_PER_THREAD: u64 = 8;

const INSTRUMENTED: &str = "the modelled code is instrumented, so it is not the code that ships";
const NOT_KEPT: &str =
    "this run did not keep its routines and basic blocks; run it again with --save";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ModelledRun {
    pub(crate) kind: String,
    pub(crate) version: u64,
    /// The program's name and arguments.
    pub(crate) command: Vec<String>,
    /// One entry for each seed and kind of overlap. The other fields describe the first.
    pub(crate) trials: Vec<Trial>,
    pub(crate) threads: Vec<ThreadOutcome>,
    /// The runs and comparisons that the program made with the library.
    pub(crate) reports: Vec<serde_json::Value>,
    pub(crate) lines: LinesReport,
    pub(crate) cache: CacheReport,
    pub(crate) routines: Option<RoutinesReport>,
    pub(crate) blocks: Option<BlocksReport>,
    /// The set-up and each phase, if the program measured any. The four views above are then those
    /// of the last part only; see `choose`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) parts: Vec<Part>,
    /// Which part this is, as a sentence, if one was chosen.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) scope: String,
    /// The name and the ops of the phase that was chosen, if one was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) phase: Option<(String, u64)>,
    /// The locks that threads waited for in the whole run, with the longest waits first.
    #[serde(default)]
    pub(crate) locks: Vec<Lock>,
    /// A run for each placement, if the flags ask for any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) scaling: Option<Scaling>,
    /// What `--pad` predicts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) padded: Option<Prediction>,
    /// Whether the program was stopped at `--max-cycles`.
    #[serde(default)]
    pub(crate) is_cut_short: bool,
    /// What `--real` measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) real: Vec<real::SideBySide>,
    pub(crate) costs: Costs,
    /// Which costs were measured, and which are guesses.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) cost_source: String,
    pub(crate) machine: Machine,
    pub(crate) source: Source,
    pub(crate) warnings: Vec<String>,
    /// Whether the program has just run, and so has already printed its own reports.
    #[serde(skip)]
    pub(crate) is_live: bool,
}

/// The totals of one run of the program.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) seed: u64,
    pub(crate) load_overlap: Overlap,
    pub(crate) elapsed_cycles: u64,
    pub(crate) local_transfers: u64,
    pub(crate) remote_transfers: u64,
    pub(crate) dram_bytes: u64,
}

/// The least number of transfers that makes a cache line count as contended.
pub(crate) fn contended_from(threads: usize) -> u64 {
    START_UP_TRANSFERS_PER_THREAD * threads as u64
}

pub(crate) fn keep_contended(report: &mut LinesReport, threads: usize) {
    report
        .lines
        .retain(|line| line.counts.transfers() >= contended_from(threads));
}

impl Kind for ModelledRun {
    const KIND: &'static str = "model";
    const VERSION: u64 = 1;
}

impl ModelledRun {
    pub(crate) fn origin(&self) -> Origin {
        let seed = self
            .trials
            .first()
            .map(|trial| format!(", with seed {}", trial.seed));
        let description = format!(
            "Modelled on {}{}.{}{}",
            self.machine.summary(),
            seed.unwrap_or_default(),
            self.scaling
                .as_ref()
                .map(Scaling::sentence)
                .unwrap_or_default(),
            self.scope
        );
        let mut origin = Origin::new(self.command.join(" "), description, self.source);
        origin.warn(&self.warnings);
        origin
    }

    pub(crate) fn caches(self) -> ViewData<CacheReport> {
        let mut origin = self.origin();
        origin.description += " Only data goes through the caches, and nothing is prefetched.";
        let report = self.cache;
        ViewData { origin, report }
    }

    /// Unless `all` is set, only contended cache lines are included.
    pub(crate) fn lines(self, all: bool) -> ViewData<LinesReport> {
        let mut origin = self.origin();
        origin.description += " A line's accesses count from its first transfer on.";
        origin.mark_unavailable(
            &["latency", "blocked"],
            "the model does not record times for each cache line",
        );
        let mut report = self.lines;
        report.summary.start_up_transfers = Some(contended_from(self.threads.len()));
        report.keep_totals();
        if !all {
            keep_contended(&mut report, self.threads.len());
        }
        ViewData { origin, report }
    }

    pub(crate) fn routines(self) -> Result<ViewData<RoutinesReport>> {
        let mut origin = self.origin();
        origin.description += " Calls are counted only where a function was not inlined.";
        origin.mark_unavailable(&["instructions", FLOPS], INSTRUMENTED);
        origin.mark_unavailable(
            &["line_use"],
            "a modelled run does not track which words of a cache line are used",
        );
        let report = self.routines.context(NOT_KEPT)?;
        Ok(ViewData { origin, report })
    }

    pub(crate) fn blocks(self) -> Result<ViewData<BlocksReport>> {
        let mut origin = self.origin();
        origin.description += " Coverage is the share of modelled cycles.";
        let lacking = ["instructions", "bytes", "spills", "replaced", "disassembly"];
        origin.mark_unavailable(&lacking, INSTRUMENTED);
        let report = self.blocks.context(NOT_KEPT)?;
        Ok(ViewData { origin, report })
    }
}

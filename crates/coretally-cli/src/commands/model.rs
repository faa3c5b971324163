//! `coretally model`

mod placement;

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use coretally::{Machine, Source};
use coretally_files::write_whole;
use coretally_model::timing::{Overlap, TimedMachine};
use coretally_probe::protocol::{Outcome, Setup, Stop};
use serde::Deserialize;
use serde_json::Value;

use self::placement::PlacementFlags;
use super::bench;
use crate::documents::model::{ModelledRun, PartFlags, Prediction, Trial, keep_contended};
use crate::failure::wrong_usage;
use crate::input::machine::{Description, is_host};
use crate::input::saved::Kind;
use crate::model::cargo::{Program, Target};
use crate::model::launch::{Launch, Stdout};
use crate::model::pad::PadFlags;
use crate::model::parts::for_each_part;
use crate::model::placement::Job;
use crate::model::setup::Settings;
use crate::model::side_by_side::side_by_side;
use crate::model::{harness, host, line_names, locks, naming, probe, real, workloads};
use crate::output::{Output, check_named_for_json, tell};

const UNREPEATABLE: &str = "this system does not let addresses be fixed (personality), so another \
    run will differ a little; Docker's default seccomp profile forbids that call";
const OUTSIDE: &str = "the program waited for input, a signal or another process, and those keep \
    real time, so another run may differ";

/// Without `--save`, the result lists at most this many cache lines. Its totals cover all.
const UNSAVED_LINES: usize = 16;

#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
pub(crate) struct Model {
    /// host, a file from `coretally calibrate`, an hwloc XML file, a synthetic description such as
    /// "pack:2 [numa] core:4 pu:2", or one of opteron-48, epyc-7r13, xeon-8375c, xeon-64, graviton3
    /// and ryzen-7950x
    #[arg(long, value_name = "M")]
    machine: String,
    /// Keep the run, for `cache`, `lines`, `routines`, `blocks` and `report`
    #[arg(long, global = true, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Run it with this many seeds, each with and without overlap, and give the ranges
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    seeds: Option<u16>,
    /// With --machine host, also run the ordinary release build, and estimate its DRAM bandwidth
    #[arg(long, conflicts_with_all = ["threads", "pin", "memory"])]
    real: bool,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    placement: PlacementFlags,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    pad: PadFlags,
    #[command(flatten, next_help_heading = "What to show")]
    part: PartFlags,
    #[command(subcommand)]
    built_in: Option<BuiltIn>,
}

#[derive(clap::Subcommand)]
enum BuiltIn {
    /// Run a built-in workload in place of a cargo target, or compare placements
    Bench(bench::Flags),
}

impl Model {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        ensure!(
            cfg!(all(target_arch = "x86_64", target_env = "gnu")),
            "`coretally model` runs only on x86-64 Linux with glibc; save a run there, \
             and the other commands show it here"
        );
        output.check_format::<ModelledRun>()?;
        let inputs = [&[PathBuf::from(&self.machine)], &self.settings.costs[..]].concat();
        output.check_not_input(&inputs)?;
        if let Some(path) = &self.save {
            output.check_second_file(path, &inputs)?;
            check_named_for_json(path)?;
        }
        if is_host(&self.machine) && self.built_in.is_none() {
            // A wrong target should not cost the time that measuring the host takes.
            self.target.find()?;
        }
        let (machine, description) = host::load(&self.machine)?;
        if self.real {
            real::check(&machine)?;
        }
        let mut setup = self
            .settings
            .setup(&machine, &description, self.save.is_some())?;
        if self.built_in.is_some() {
            // Built-in workloads always end, and a comparison's rounds would exceed the usual
            // limit.
            setup.max_cycles = self.settings.max_cycles.unwrap_or(u64::MAX);
        }
        TimedMachine::new(setup.machine.clone(), &setup.costs, setup.seed)
            .map_err(|cause| anyhow!("cannot model {}: {cause}", self.machine))?;
        let placements = self.placement.resolve(&machine, self.built_in.is_some())?;
        let (program, arguments) = self.build(&machine)?;
        setup.lock_paths = locks::slow_paths(&program)?;
        let unplaced = Job {
            program,
            arguments,
            setup,
        };
        let Job {
            program,
            arguments,
            setup,
        } = placements.shown_job(&unplaced);

        let launch = Launch {
            program: &program,
            arguments: &arguments,
            description: &description,
        };
        let stdout = match output.needs_stdout_alone() {
            true => Stdout::ToStderr,
            false => Stdout::Kept,
        };
        let mut outcome = run_once(&launch, &setup, stdout)?;
        if outcome.threads.len() == 1 {
            harness::check_that_something_ran(&program, &arguments)?;
        }
        let cut_short = naming::describe_stop(&outcome, &program, &setup);
        let mut trials = vec![trial(&setup, &outcome)];
        let further = Vec::from_iter(self.further_setups(&setup).filter(|_| cut_short.is_none()));
        trials.extend(side_by_side(&further, |setup| {
            let outcome = run_once(&launch, setup, Stdout::Dropped)?;
            if let Some(message) = naming::describe_stop(&outcome, &program, setup) {
                bail!("with seed {}, {message}", setup.seed);
            }
            Ok(trial(setup, &outcome))
        })?);
        let scaling = cut_short.is_none().then(|| {
            let run = |job: &Job| run_to_end(job, &description);
            placements.compare(&unplaced, &outcome, run, trial)
        });
        let scaling = scaling.transpose()?.flatten();
        let misleading = scaling
            .iter()
            .flat_map(|scaling| placements.warning(&unplaced, &outcome, scaling));
        let misleading = Vec::from_iter(misleading);
        let locks = locks::list(&outcome, &program)?;
        let padded_setup = self.pad.setup(&setup, &outcome, &program)?;
        line_names::name_all(&mut outcome, &program)?;
        let padded = padded_setup.filter(|_| cut_short.is_none()).map(|setup| {
            let mut after = run_once(&launch, &setup, Stdout::Dropped)?;
            if let Some(message) = naming::describe_stop(&after, &program, &setup) {
                bail!("with --pad, {message}");
            }
            line_names::name_all(&mut after, &program)?;
            Ok(Prediction::new(&self.pad.fields, &outcome, &after))
        });
        let padded = padded.transpose()?;
        for_each_part(&mut outcome, |outcome| {
            if self.save.is_none() {
                // Only `lines --all` shows the others, and their names can take megabytes.
                keep_contended(&mut outcome.lines, outcome.threads.len());
                outcome.lines.lines.truncate(UNSAVED_LINES);
            }
            naming::name_all(outcome, &program)
        })?;

        let reports = outcome
            .documents
            .iter()
            .map(|text| serde_json::from_str(text));
        let reports: Vec<Value> = reports.collect::<Result<_, _>>()?;
        // A user's program prints its own reports, and their warnings.
        let is_live = self.built_in.is_none();
        let unshown = reports
            .iter()
            .filter(|_| !is_live)
            .flat_map(|report| Vec::<String>::deserialize(&report["warnings"]))
            .flatten();
        let warnings = unshown
            .chain(cut_short.clone())
            .chain(misleading)
            .chain(outcome.facts.was_woken_from_outside.then(|| OUTSIDE.into()))
            .chain((!outcome.is_repeatable).then(|| UNREPEATABLE.into()))
            .collect();
        let mut run = ModelledRun {
            kind: ModelledRun::KIND.into(),
            version: ModelledRun::VERSION,
            command: [program.name.clone()]
                .into_iter()
                .chain(self.words())
                .collect(),
            trials,
            threads: outcome.threads,
            reports,
            lines: outcome.lines,
            cache: outcome.cache,
            routines: outcome.routines,
            blocks: outcome.blocks,
            parts: outcome.parts,
            scope: String::new(),
            locks,
            scaling,
            padded,
            is_cut_short: cut_short.is_some(),
            real: Vec::new(),
            costs: setup.costs,
            cost_source: self.settings.cost_source(&description),
            machine,
            source: Source::Modelled,
            warnings,
            is_live,
        };
        if self.real && cut_short.is_none() {
            run.real = run.beside(&real::run(&self.target.find()?.build_real()?, &arguments)?);
        }
        if let Some(path) = &self.save {
            write_whole(path, |file| {
                let mut file = BufWriter::new(file);
                serde_json::to_writer(&mut file, &run)?;
                file.flush()
            })?;
        }
        if is_live {
            // A blank line separates the summary from the program's own output.
            let _ = writeln!(std::io::stderr());
        }
        output.emit(&run.choose_if_asked(&self.part)?)?;
        if let Some(path) = &self.save {
            let views = "`lines`, `routines`, `blocks`, `cache` and `report` show more detail from";
            tell("note", &format!("{views} {}", path.display()));
        }
        if is_host(&self.machine) && is_live && !self.real {
            tell(
                "note",
                "add --real to run the real build too, and to estimate its DRAM bandwidth",
            );
        }
        ensure!(cut_short.is_none(), "the program did not run to its end");
        Ok(())
    }

    /// The program, and its arguments.
    fn build(&self, machine: &Machine) -> Result<(Program, Vec<OsString>)> {
        let Some(BuiltIn::Bench(flags)) = &self.built_in else {
            let program = probe::build_with_probe(&self.target.find()?)?;
            return Ok((program, self.arguments.clone()));
        };
        if self.target != Target::default() {
            return Err(wrong_usage(
                "`bench` runs a built-in workload, and takes none of cargo's flags; \
                 for a benchmark of your own, write --bench NAME",
            ));
        }
        if self.real {
            return Err(wrong_usage(
                "--real is for a program of your own; `coretally bench` runs a built-in workload here",
            ));
        }
        let plan = flags.plan()?;
        if plan.budget.is_some() {
            return Err(wrong_usage(
                "a modelled comparison has a fixed number of rounds, so leave --budget out; \
                 --phase-cycles sets their length",
            ));
        }
        workloads::check(&plan, machine)?;
        let program = workloads::build()?;
        Ok((program, vec![serde_json::to_string(&plan)?.into()]))
    }

    /// The program's arguments, as a person would write them.
    fn words(&self) -> Vec<String> {
        match &self.built_in {
            Some(BuiltIn::Bench(flags)) => flags.words().collect(),
            None => Vec::from_iter(
                self.arguments
                    .iter()
                    .map(|word| word.to_string_lossy().into()),
            ),
        }
    }

    /// What `--seeds` adds to the first run.
    fn further_setups(&self, first: &Setup) -> impl Iterator<Item = Setup> {
        let seeds = (0..self.seeds.unwrap_or(0)).map(|n| first.seed.wrapping_add(n.into()));
        let all = seeds.flat_map(|seed| [(seed, Overlap::None), (seed, Overlap::Full)]);
        all.filter(|&pair| pair != (first.seed, first.overlap))
            .map(|(seed, overlap)| Setup {
                seed,
                overlap,
                in_detail: false,
                ..first.clone()
            })
    }
}

/// Runs the program. A run that reached `--max-cycles` still has figures, but one that hung is an
/// error.
fn run_once(launch: &Launch, setup: &Setup, stdout: Stdout) -> Result<Outcome> {
    let outcome = launch.run(setup, stdout)?.into_result(launch.program)?;
    for waiter in naming::describe_waiters(&outcome, launch.program) {
        tell("note", &waiter);
    }
    if !matches!(outcome.stop, Some(Stop::Limit))
        && let Some(message) = naming::describe_stop(&outcome, launch.program, setup)
    {
        bail!(message);
    }
    Ok(outcome)
}

/// Runs a job with no input or output. It is an error if that is cut short.
fn run_to_end(job: &Job, description: &Description) -> Result<Outcome> {
    let launch = Launch {
        program: &job.program,
        arguments: &job.arguments,
        description,
    };
    let outcome = run_once(&launch, &job.setup, Stdout::Dropped)?;
    match naming::describe_stop(&outcome, &job.program, &job.setup) {
        Some(message) => bail!(message),
        None => Ok(outcome),
    }
}

fn trial(setup: &Setup, outcome: &Outcome) -> Trial {
    let counts = || outcome.threads.iter().map(|thread| &thread.counts);
    let parts = outcome.parts.iter().map(|part| part.cache.dram_bytes());
    Trial {
        seed: setup.seed,
        load_overlap: setup.overlap,
        elapsed_cycles: outcome.elapsed_cycles,
        local_transfers: counts().map(|counts| counts.local_transfers).sum(),
        remote_transfers: counts().map(|counts| counts.remote_transfers).sum(),
        dram_bytes: parts
            .reduce(u64::saturating_add)
            .unwrap_or(outcome.cache.dram_bytes()),
    }
}

//! `coretally model`

mod placement;
mod runs;

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use coretally::{Machine, Source};
use coretally_files::write_whole;
use coretally_model::timing::TimedMachine;
use coretally_probe::protocol::{Outcome, Setup};
use serde::Deserialize;
use serde_json::Value;

use self::placement::PlacementFlags;
use self::runs::{Runs, trial};
use super::bench;
use crate::documents::model::{ModelledRun, PartFlags, Prediction, keep_contended};
use crate::failure::wrong_usage;
use crate::input::machine::{Description, is_host};
use crate::input::saved::Kind;
use crate::model::cargo::{Program, Target};
use crate::model::launch::Stdout;
use crate::model::pad::PadFlags;
use crate::model::parts::for_each_part;
use crate::model::placement::Job;
use crate::model::setup::Settings;
use crate::model::{host, line_names, locks, naming, probe, real, workloads};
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
        self.check(output)?;
        let (machine, description) = host::load(&self.machine)?;
        if self.real {
            real::check(&machine)?;
        }
        let mut setup = self.setup(&machine, &description)?;
        let placements = self.placement.resolve(&machine, self.built_in.is_some())?;
        let (program, arguments) = self.build(&machine)?;
        setup.lock_paths = locks::slow_paths(&program)?;
        let mut unplaced = Job {
            program,
            arguments,
            setup,
        };

        let mut runs = Runs {
            description: &description,
            has_lost_input: false,
        };
        let mut job = placements.shown_job(&unplaced);
        let stdout = match output.needs_stdout_alone() {
            true => Stdout::ToStderr,
            false => Stdout::Kept,
        };
        let mut outcome = runs.first(&mut job, stdout)?;
        unplaced.setup.skips_set_up = job.setup.skips_set_up;
        let locks = locks::list(&outcome, &job.program)?;
        let padded_setup = self.pad.setup(&job.setup, &outcome, &job.program);
        line_names::name_all(&mut outcome, &job.program)?;
        let mut run = self.document(&job, outcome.clone(), machine, &description)?;
        run.locks = locks;

        // If a further run fails, the first is still saved and shown.
        let add_further_runs = || -> Result<()> {
            ensure!(!run.is_cut_short, "the program did not run to its end");
            run.trials
                .extend(runs.with_seeds(&job, self.seeds.unwrap_or(0))?);
            run.scaling =
                placements.compare(&unplaced, &outcome, |job| runs.further(job), trial)?;
            let warning = |scaling| placements.warning(&unplaced, &outcome, scaling);
            run.warnings.extend(run.scaling.as_ref().and_then(warning));
            if let Some(setup) = padded_setup? {
                let mut after = runs
                    .further(&Job {
                        setup,
                        ..job.clone()
                    })
                    .context("with --pad")?;
                line_names::name_all(&mut after, &job.program)?;
                run.padded = Some(Prediction::new(&self.pad.fields, &outcome, &after));
            }
            if self.real {
                runs.check_input()?;
                let program = self.target.find()?.build_real()?;
                run.real = run.beside(&real::run(&program, &job.arguments)?);
            }
            Ok(())
        };
        let further = add_further_runs();
        self.save_and_show(run, output)?;
        further
    }

    /// Finds mistakes in the flags before any work is done.
    fn check(&self, output: &Output) -> Result<()> {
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
            self.target.find()?;
        }
        Ok(())
    }

    fn setup(&self, machine: &Machine, description: &Description) -> Result<Setup> {
        let mut setup = self
            .settings
            .setup(machine, description, self.save.is_some())?;
        if self.built_in.is_some() {
            // Built-in workloads always end, and a comparison's rounds would exceed the usual
            // limit.
            setup.max_cycles = self.settings.max_cycles.unwrap_or(u64::MAX);
        }
        if self.real && self.settings.phase_cycles.is_none() {
            setup.phase_cycles = setup.phase_cycles.max(real::phase_cycles(machine, &setup));
        }
        TimedMachine::new(setup.machine.clone(), &setup.costs, setup.seed)
            .map_err(|cause| anyhow!("cannot model {}: {cause}", self.machine))?;
        Ok(setup)
    }

    /// The result of one run, with names for its addresses.
    fn document(
        &self,
        job: &Job,
        mut outcome: Outcome,
        machine: Machine,
        description: &Description,
    ) -> Result<ModelledRun> {
        let cut_short = naming::describe_stop(&outcome, &job.program, &job.setup);
        let trials = vec![trial(&job.setup, &outcome)];
        for_each_part(&mut outcome, |outcome| {
            if self.save.is_none() {
                // Only `lines --all` shows the others, and their names can take megabytes.
                keep_contended(&mut outcome.lines, outcome.threads.len());
                outcome.lines.lines.truncate(UNSAVED_LINES);
            }
            naming::name_all(outcome, &job.program)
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
            .chain(outcome.facts.was_woken_from_outside.then(|| OUTSIDE.into()))
            .chain((!outcome.is_repeatable).then(|| UNREPEATABLE.into()))
            .collect();
        Ok(ModelledRun {
            kind: ModelledRun::KIND.into(),
            version: ModelledRun::VERSION,
            command: [job.program.name.clone()]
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
            phase: None,
            locks: Default::default(),
            scaling: None,
            padded: None,
            is_cut_short: cut_short.is_some(),
            real: Vec::new(),
            costs: job.setup.costs.clone(),
            cost_source: self.settings.cost_source(description),
            machine,
            source: Source::Modelled,
            warnings,
            is_live,
        })
    }

    fn save_and_show(&self, run: ModelledRun, output: &Output) -> Result<()> {
        if let Some(path) = &self.save {
            write_whole(path, |file| {
                let mut file = BufWriter::new(file);
                serde_json::to_writer(&mut file, &run)?;
                file.flush()
            })?;
        }
        let is_live = run.is_live;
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
}

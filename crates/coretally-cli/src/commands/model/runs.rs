//! The runs of a program: the one that is shown, and the further ones that flags ask for.

use anyhow::{Context, Result, bail, ensure};
use coretally_model::timing::Overlap;
use coretally_probe::protocol::{Outcome, Setup, Stop};

use crate::documents::model::Trial;
use crate::input::machine::Description;
use crate::model::launch::{Launch, Stdout, input_again};
use crate::model::placement::Job;
use crate::model::side_by_side::side_by_side;
use crate::model::{harness, naming};
use crate::output::tell;

/// Runs jobs on one machine.
pub(super) struct Runs<'a> {
    pub(super) description: &'a Description,
    /// Whether the program has used up an input that it can't be given again.
    pub(super) has_lost_input: bool,
}

impl Runs<'_> {
    /// The run that is shown. It may turn the skipping of set-up off for this job.
    pub(super) fn first(&mut self, job: &mut Job, stdout: Stdout) -> Result<Outcome> {
        let outcome = self.once(job, stdout)?;
        self.has_lost_input = outcome.facts.has_read_input && input_again().is_none();
        if outcome.threads.len() == 1 {
            harness::check_that_something_ran(&job.program, &job.arguments)?;
        }
        let has_phase = outcome.parts.iter().any(|part| part.phase.is_some());
        if has_phase || outcome.parts.iter().all(|part| part.skipped_accesses == 0) {
            return Ok(outcome);
        }
        tell(
            "note",
            "the program measured no phase, so what was skipped as set-up was its work; running it \
             again. With --whole, one run is enough",
        );
        job.setup.skips_set_up = false;
        self.check_input()?;
        self.once(job, Stdout::Dropped)
    }

    /// Runs a job with its output dropped. It is an error if that is cut short.
    pub(super) fn further(&self, job: &Job) -> Result<Outcome> {
        self.check_input()?;
        let outcome = self.once(job, Stdout::Dropped)?;
        match naming::describe_stop(&outcome, &job.program, &job.setup) {
            Some(message) => bail!(message),
            None => Ok(outcome),
        }
    }

    /// What `--seeds` adds to the first run.
    pub(super) fn with_seeds(&self, first: &Job, count: u16) -> Result<Vec<Trial>> {
        let seeds = (0..count).map(|n| first.setup.seed.wrapping_add(n.into()));
        let all = seeds.flat_map(|seed| [(seed, Overlap::None), (seed, Overlap::Full)]);
        let others =
            Vec::from_iter(all.filter(|&pair| pair != (first.setup.seed, first.setup.overlap)));
        side_by_side(&others, |&(seed, overlap)| {
            let mut job = first.clone();
            (job.setup.seed, job.setup.overlap, job.setup.in_detail) = (seed, overlap, false);
            let outcome = self
                .further(&job)
                .with_context(|| format!("with seed {seed}"))?;
            Ok(trial(&job.setup, &outcome))
        })
    }

    pub(super) fn check_input(&self) -> Result<()> {
        ensure!(
            !self.has_lost_input,
            "the program must run again, but it has used up its standard input; put the input in a \
             file, and give it with `< FILE`"
        );
        Ok(())
    }

    /// A run that reached `--max-cycles` still has figures, but one that hung is an error.
    fn once(&self, job: &Job, stdout: Stdout) -> Result<Outcome> {
        let launch = Launch {
            program: &job.program,
            arguments: &job.arguments,
            description: self.description,
        };
        let outcome = launch.run(&job.setup, stdout)?.into_result(&job.program)?;
        for waiter in naming::describe_waiters(&outcome, &job.program) {
            tell("note", &waiter);
        }
        if !matches!(outcome.stop, Some(Stop::Limit))
            && let Some(message) = naming::describe_stop(&outcome, &job.program, &job.setup)
        {
            bail!(message);
        }
        Ok(outcome)
    }
}

pub(super) fn trial(setup: &Setup, outcome: &Outcome) -> Trial {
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

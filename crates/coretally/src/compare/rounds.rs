//! Runs the arms in turn, and keeps their tallies.

use coretally_core::Error;
use coretally_core::names::numbered;

use super::order;
use super::tally::{Sample, Tally};
use crate::Result;
use crate::readings::{Phase, Report};
use crate::runtime::setup::round::Round;
use crate::system::probe::Model;

/// On a busy machine, a worker can miss a short round entirely, but not this many in a row.
const MAX_IDLE_ROUND_PAIRS_IN_A_ROW: usize = 30;

pub(super) struct Rounds<'a, Run> {
    /// The modelled machine, if the rounds run on one.
    pub(super) model: Option<&'static Model>,
    /// Its number for each arm.
    modelled_arms: Vec<u64>,
    /// The phase that the caller named. Without one, each round's last phase is compared.
    phase: Option<&'a str>,
    role: Option<&'a str>,
    /// The arms' names, with repeated ones numbered.
    names: Vec<String>,
    run: Run,
    /// One for each arm; `None` until that arm has run.
    tallies: Vec<Option<Tally>>,
    round_pairs: usize,
}

impl<'a, E: From<Error>, Run: FnMut(usize, Round) -> Result<Report, E>> Rounds<'a, Run> {
    pub(super) fn new(
        phase: Option<&'a str>,
        role: Option<&'a str>,
        names: &[String],
        run: Run,
    ) -> Self {
        let model = Model::current();
        let register = |name: &String| Some(model?.add_arm(name));
        Self {
            model,
            modelled_arms: names.iter().filter_map(register).collect(),
            phase,
            role,
            names: numbered(names.iter().map(String::as_str)),
            run,
            tallies: names.iter().map(|_| None).collect(),
            round_pairs: 0,
        }
    }

    pub(super) fn tallies(&self) -> Vec<&Tally> {
        self.tallies.iter().flatten().collect()
    }

    /// Runs each arm once, untimed, because a first run meets cold caches and an empty heap.
    ///
    /// Returns whether pages can end up on the wrong node. If so, each arm is checked a second
    /// time, since it may then reuse another arm's pages.
    pub(super) fn warm_up(&mut self) -> Result<bool, E> {
        for arm in 0..self.names.len() {
            self.round(arm, Round::Checked)?;
        }
        let reads_pages = self
            .tallies()
            .iter()
            .any(|tally| tally.first.has_read_pages());
        for arm in (0..self.names.len()).filter(|_| reads_pages) {
            self.round(arm, Round::Checked)?;
        }
        Ok(reads_pages)
    }

    /// Adds a timed round pair. It is repeated if one of its rounds ran no op.
    pub(super) fn time_round_pair(&mut self) -> Result<(), E> {
        let mut idle = 0;
        for _ in 0..MAX_IDLE_ROUND_PAIRS_IN_A_ROW {
            let round_pair = self.round_pair(Round::Timed)?;
            if let Some(&(arm, _)) = round_pair.iter().find(|(_, sample)| sample.is_none()) {
                idle = arm;
                continue;
            }
            for (arm, sample) in round_pair {
                self.tallies[arm]
                    .as_mut()
                    .into_iter()
                    .zip(sample)
                    .for_each(|(tally, sample)| tally.add(sample));
            }
            return Ok(());
        }
        Err(Error::unavailable(format!(
            "the arm {:?} keeps running no op; call `add_ops` in `measure_once`, or give the \
             rounds a longer duration",
            self.names[idle]
        )))?
    }

    pub(super) fn round_pair(&mut self, round: Round) -> Result<Vec<(usize, Option<Sample>)>, E> {
        let order = match self.model {
            Some(_) => order::in_turn(self.names.len()),
            None => order::round_pair(self.names.len(), self.round_pairs),
        };
        self.round_pairs += 1;
        let run = |arm| Ok((arm, self.round(arm, round)?));
        order.into_iter().map(run).collect()
    }

    fn round(&mut self, arm: usize, round: Round) -> Result<Option<Sample>, E> {
        let mut run = || (self.run)(arm, round);
        let report = match self.model {
            Some(model) => {
                // Otherwise this short round would pay for writing back the other arms' cache lines.
                model.clean_caches();
                model.round(self.modelled_arms[arm], round == Round::Timed, run)?
            }
            None => run()?,
        };
        let phase = self.phase_of(arm, &report)?;
        let check = report.check_placement(phase);
        match &mut self.tallies[arm] {
            Some(tally) => tally.check.merge(check),
            none => *none = Some(Tally::new(&self.names[arm], &report, check)),
        }
        Ok(Sample::of(&report, phase, &self.judged(arm, phase)?))
    }

    fn judged(&self, arm: usize, phase: &Phase) -> Result<Phase> {
        let Some(wanted) = self.role else {
            return Ok(phase.clone());
        };
        let roles = Vec::from_iter(phase.roles().into_iter().map(|(role, _)| role));
        match roles.iter().any(|role| role == wanted) {
            true => Ok(phase.role(wanted)),
            false => Err(Error::setting(format!(
                "the arm {:?} has no worker in the role {wanted:?}; its roles are {roles:?}",
                self.names[arm]
            ))),
        }
    }

    fn phase_of<'r>(&self, arm: usize, report: &'r Report) -> Result<&'r Phase> {
        let names = numbered(report.phases().iter().map(Phase::name));
        let wanted = self.phase.unwrap_or(last_phase(report));
        report.phase(wanted).ok_or_else(|| {
            Error::setting(format!(
                "the arm {:?} has no phase {wanted:?}; it measured {names:?}",
                self.names[arm]
            ))
        })
    }
}

pub(super) fn last_phase(report: &Report) -> &str {
    report.phases().last().map_or("", Phase::name)
}

//! From the arms' tallies to the result.

use std::time::Duration;

use super::comparison::{Arm, Comparison, Ending};
use super::statistics::{CONFIDENCE, Estimate, Verdict, judge};
use super::tally::{REMOTE_PAGES, Tally};
use crate::report::kind::Kind;

pub(super) fn conclude(
    phase: &str,
    role: Option<String>,
    tallies: &[&Tally],
    margin: f64,
    ending: Ending,
    elapsed: Duration,
) -> Comparison {
    let rates: Vec<_> = tallies.iter().map(|tally| tally.rates()).collect();
    let estimates = match ending {
        Ending::Modelled => super::modelled::judge(tallies, margin),
        _ => judge(&rates, margin).unwrap_or_default(),
    };
    let judged = tallies.iter().zip(estimates).zip(refusals(tallies));
    let mut arms: Vec<_> = judged
        .map(|((tally, estimate), refusal)| arm(tally, estimate, refusal))
        .collect();

    let base_threads = threads(tallies[0]);
    if role.is_none() && arms.iter().any(|arm| arm.threads != base_threads) {
        for arm in &mut arms {
            arm.efficiency = Some(arm.speedup * base_threads as f64 / arm.threads as f64);
        }
    }
    Comparison {
        kind: Comparison::KIND.into(),
        version: Comparison::VERSION,
        phase: phase.into(),
        role,
        arms,
        confidence: (ending != Ending::Modelled).then_some(CONFIDENCE),
        margin,
        elapsed_ns: elapsed.as_nanos() as u64,
        ending,
        warnings: warnings(tallies),
        machine: tallies[0].first.context().machine.clone(),
    }
}

fn threads(tally: &Tally) -> usize {
    tally.first.context().placement.seats.len()
}

fn arm(tally: &Tally, estimate: Estimate, refusal: Option<String>) -> Arm {
    let (typical, context) = (tally.typical(), tally.first.context());
    let mut figures = typical.figures.clone();
    figures.insert(REMOTE_PAGES.into(), tally.check.remote_share.clone());
    Arm {
        name: tally.name.clone(),
        speedup: estimate.speedup,
        low: estimate.low,
        high: estimate.high,
        verdict: match (&refusal, estimate.verdict) {
            (None, verdict) | (_, verdict @ Verdict::Baseline) => verdict,
            (Some(_), _) => Verdict::Unclear,
        },
        refusal,
        threads: threads(tally),
        efficiency: None,
        figures,
        chips: typical.chips.clone(),
        roles: typical.roles.clone(),
        settings: context.settings.clone(),
        labels: context.labels.clone(),
        rounds: tally.rates(),
    }
}

/// For each arm, why it can have no verdict.
pub(super) fn refusals(tallies: &[&Tally]) -> Vec<Option<String>> {
    let broken = broken_placements(tallies);
    let refusal = |own: &Option<String>| own.clone().or_else(|| broken[0].clone());
    broken.iter().map(refusal).collect()
}

/// A placement that no arm asked for is no claim, and so can't be a broken one.
fn broken_placements(tallies: &[&Tally]) -> Vec<Option<String>> {
    let is_claimed = |name| {
        let mut settings = tallies.iter().filter_map(|tally| tally.first.setting(name));
        settings.any(|setting| !setting.is_default())
    };
    let (pin, memory) = (is_claimed("pin"), is_claimed("memory"));
    let broken = |tally: &&Tally| {
        let unpinned = tally.check.unpinned.as_ref().filter(|_| pin);
        let fault = unpinned.or(tally.check.misplaced.as_ref().filter(|_| memory))?;
        let name = &tally.name;
        Some(format!("the placement of {name:?} did not hold: {fault}"))
    };
    tallies.iter().map(broken).collect()
}

fn warnings(tallies: &[&Tally]) -> Vec<String> {
    let mut warnings: Vec<_> = broken_placements(tallies).into_iter().flatten().collect();
    warnings.extend((0..tallies.len()).filter_map(|arm| twin(tallies[arm], &tallies[..arm])));

    let doubts = |tally: &Tally| {
        let mut doubts = tally.typical().warnings.clone();
        doubts.extend(tally.check.unread.clone());
        doubts
    };
    let doubts: Vec<_> = tallies.iter().map(|tally| doubts(tally)).collect();
    for (tally, own) in tallies.iter().zip(&doubts) {
        for doubt in own {
            let warning = match doubts.iter().all(|other| other.contains(doubt)) {
                true => doubt.clone(),
                false => format!("{}: {doubt}", tally.name),
            };
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }
    warnings
}

/// Names an earlier arm that asked for another placement and got the same.
fn twin(tally: &Tally, earlier: &[&Tally]) -> Option<String> {
    let asked = |of: &Tally| ["pin", "memory"].map(|n| Some(of.first.setting(n)?.value.clone()));
    let seats = &tally.first.context().placement.seats;
    let twin = earlier.iter().find(|other| {
        other.first.context().placement.seats == *seats && asked(other) != asked(tally)
    })?;
    Some(format!(
        "{:?} and {:?} are the same placement on this machine: the same CPUs and the same nodes",
        twin.name, tally.name
    ))
}

//! The gate, which fails a CI job if figures got worse by more than a threshold.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use coretally::Source;
use coretally::metrics::{self, Unit};
use coretally_core::statistics::limit;
use serde::Serialize;

use super::changes::Change;
use crate::documents::measured::{Baselines, Measured};

/// Allows for rounding errors, so that a change of exactly the threshold passes.
const ROUNDING: f64 = 1e-12;

const NOISE: &str = "A timing from a single run may be noise. Give a folder of several runs for each \
    side, or let `cargo bench -- --baseline NAME` of coretally-suite run both versions in turn";

/// A figure that the gate checks.
pub(crate) struct Watched {
    /// The figure's name in JSON.
    pub(crate) name: String,
    pub(crate) more_is_better: bool,
}

#[derive(Serialize)]
pub(crate) struct Gate {
    /// See [`limit`].
    threshold: f64,
    figures: Vec<String>,
    /// The figures that fail if they fall. The others fail if they rise.
    more_is_better: Vec<String>,
    passed: bool,
    failures: Vec<String>,
    /// The figures whose intervals reach across the limit.
    unclear: Vec<String>,
    /// Whether a timing failed that has no interval.
    #[serde(skip)]
    may_be_noise: bool,
    /// Whether a figure may also rise by a fixed amount.
    #[serde(skip)]
    has_margin: bool,
}

impl Gate {
    /// Marks each watched change as passed or failed. A figure that is missing from the new file
    /// fails. One that is missing from the old file is skipped, unless no subject had it. One that
    /// has an interval fails only if all of that is past the limit.
    pub(crate) fn judge<T: Measured>(
        threshold: f64,
        watched: &[Watched],
        sides: [&[T]; 2],
        changes: &mut [Change],
    ) -> Self {
        let build_mismatch = build_mismatch(sides.map(|runs| runs.iter().any(T::is_unoptimised)));
        let baselines = sides.map(|runs| Baselines::from_iter(runs.iter().flat_map(T::baselines)));
        let is_watched = |change: &&Change| watched.iter().any(|own| own.name == change.figure);
        let intervals = changes.iter().filter(is_watched).count();
        let (mut unclear, mut may_be_noise, mut has_margin) = (Vec::new(), false, false);
        let mut failures = Vec::from_iter(build_mismatch.clone());
        let problems = BTreeSet::from_iter(sides[1].iter().flat_map(T::problems));
        failures.extend(
            problems
                .iter()
                .map(|problem| format!("in a new run, {problem}")),
        );
        for (side, runs) in ["old", "new"].into_iter().zip(sides) {
            let mut warnings = runs.iter().flat_map(T::warning_details);
            if warnings.any(|warning| warning.code() == "program-failed") {
                failures.push(format!("the program failed in the {side} run"));
            }
        }
        for figure in watched {
            let own = changes.iter_mut().filter(|c| c.figure == figure.name);
            let (checked, unchecked): (Vec<_>, Vec<_>) = own.partition(|c| c.old.value().is_some());
            if let ([], [first, ..]) = (&checked[..], &unchecked[..]) {
                failures.push(format!("the old {} is {}", figure.name, first.old));
            }
            for change in checked {
                let key = (change.subject.clone(), change.figure.clone());
                let failure = match baselines.each_ref().map(|all| all.get(&key)) {
                    [Some(old), Some(new)] if old != new => Some(format!(
                        "was taken against the arm {old} and is now against {new}, so the two \
                         can't be compared"
                    )),
                    _ => {
                        let margin = sides[0][0].margin(&key.0, &key.1);
                        has_margin |= margin > 0.0;
                        let failure = failure(change, intervals, figure.more_is_better, threshold)
                            .filter(|_| is_past_margin(change, threshold, margin));
                        may_be_noise |= failure.is_some() && is_single_timing(change);
                        failure
                    }
                };
                unclear.extend(change.unclear.then(|| format!("{} of {:?}", key.1, key.0)));
                change.passed = Some(failure.is_none() && build_mismatch.is_none());
                failures.extend(failure.map(|what| format!("{} of {:?} {what}", key.1, key.0)));
            }
        }
        let gains = watched.iter().filter(|figure| figure.more_is_better);
        Self {
            threshold,
            figures: watched.iter().map(|figure| figure.name.clone()).collect(),
            more_is_better: gains.map(|figure| figure.name.clone()).collect(),
            passed: failures.is_empty(),
            failures,
            unclear,
            may_be_noise,
            has_margin,
        }
    }

    /// A sentence with the outcome and the limits, followed by one for each failure.
    pub(crate) fn sentences(&self) -> impl Iterator<Item = String> {
        let allowance = |name: &String| {
            let more_is_better = self.more_is_better.contains(name);
            let way = if more_is_better { "fall" } else { "rise" };
            let percent = (limit(self.threshold, more_is_better) * 1e5).round() / 1e3;
            format!("{name} may {way} to {percent}% of its old value")
        };
        let outcome = format!(
            "The gate {}: {}{}.",
            if self.passed { "passed" } else { "failed" },
            Vec::from_iter(self.figures.iter().map(allowance)).join("; "),
            if self.has_margin {
                "; each plus a small margin. A field may also gain what others have lost"
            } else {
                ""
            },
        );
        let failures = self.failures.iter().map(|failure| format!("- {failure}"));
        let unclear = self.unclear.iter().map(|figure| {
            format!("- unclear: {figure} may be past the limit; more runs may settle it")
        });
        let noise = self.may_be_noise.then(|| format!("{NOISE}."));
        [outcome]
            .into_iter()
            .chain(failures)
            .chain(unclear)
            .chain(noise)
    }

    pub(crate) fn outcome(&self) -> Result<()> {
        let noise = if self.may_be_noise {
            format!(". {NOISE}")
        } else {
            String::new()
        };
        ensure!(
            self.passed,
            "the gate failed: {}{noise}",
            self.failures.join("; ")
        );
        Ok(())
    }
}

fn is_past_limit(old: f64, new: f64, more_is_better: bool, threshold: f64) -> bool {
    let ratio = limit(threshold, more_is_better);
    let worst = old * if old < 0.0 { 2.0 - ratio } else { ratio };
    let beyond = if more_is_better {
        worst - new
    } else {
        new - worst
    };
    beyond > worst.abs() * ROUNDING
}

fn is_past_margin(change: &Change, threshold: f64, margin: f64) -> bool {
    let is_past = |(old, new)| is_past_limit(old, new - margin, false, threshold);
    margin == 0.0 || change.values().is_none_or(is_past)
}

/// Also sets the change's interval, and whether it is unclear.
fn failure(
    change: &mut Change,
    intervals: usize,
    more_is_better: bool,
    threshold: f64,
) -> Option<String> {
    let Some(values) = change.values() else {
        return Some(format!("is now {}", change.new));
    };
    let bounds = change.bound(intervals).unwrap_or([values; 2]);
    let is_past = bounds.map(|(old, new)| is_past_limit(old, new, more_is_better, threshold));
    // With two or three runs, an interval can be so wide that it hides any slowdown.
    let is_far_past = |(old, new)| is_past_limit(old, new, more_is_better, 1.0 + 2.0 * threshold);
    let has_failed = is_past == [true; 2] || change.extremes().into_iter().all(is_far_past);
    change.unclear = is_past[0] != is_past[1] && !has_failed;
    has_failed.then(|| format!("went from {} to {}", change.old.cell(), change.new.cell()))
}

fn is_single_timing(change: &Change) -> bool {
    let is_timing = matches!(
        metrics::named(&change.figure).unit(),
        Unit::PerSecond | Unit::GibPerSecond | Unit::Nanoseconds
    );
    let counted = change.figure.split("_per_").next().unwrap_or_default();
    let counts_time = ["ns", "ticks", "cycles"]
        .iter()
        .any(|&clock| counted.rsplit(['.', '_']).next() == Some(clock));
    let is_measured = change
        .new
        .source()
        .is_some_and(|source| source != Source::Modelled);
    (is_timing || counts_time) && is_measured && change.interval.is_none()
}

fn build_mismatch(is_unoptimised: [bool; 2]) -> Option<String> {
    let (marked, other) = match is_unoptimised {
        [true, false] => ("old", "new"),
        [false, true] => ("new", "old"),
        _ => return None,
    };
    Some(format!(
        "the {marked} file is from an unoptimised build and the {other} one is not, so their \
         figures cannot be compared; save both from builds with --release"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_threshold_can_trip_and_a_larger_one_never_trips_sooner() {
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..10_000 {
            let threshold = 10_f64.powf(random.f64() * 8.0 - 4.0);
            let old = 10_f64.powf(random.f64() * 18.0 - 6.0);
            let worse = (1.0 + threshold).max(2.0) * 1.001;
            assert!(is_past_limit(old, old / worse, true, threshold));
            assert!(is_past_limit(old, old * worse, false, threshold));
            for more_is_better in [true, false] {
                assert!(!is_past_limit(old, old, more_is_better, threshold));
                assert!(!is_past_limit(old, old, more_is_better, 0.0));
            }
            assert!(limit(threshold * 1.01, true) <= limit(threshold, true));
        }
    }
}

//! Fails a job whose figures got worse by more than a threshold.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use coretally::internal::FigureExt;
use serde::Serialize;

use super::changes::Change;
use crate::failure::wrong_usage;

/// Keeps rounding from failing a change of exactly the threshold.
const ROUNDING: f64 = 1e-12;

#[derive(Serialize)]
pub(super) struct Gate {
    /// A share of the old value.
    threshold: f64,
    figures: Vec<String>,
    passed: bool,
    failures: Vec<String>,
}

impl Gate {
    /// Marks the changes that it watches. One that can't be checked does not pass, unless its
    /// subject is new or never had the figure.
    pub(super) fn judge(
        threshold: f64,
        figures: &[String],
        changes: &mut [Change],
    ) -> Result<Self> {
        let mut failures = Vec::new();
        for name in figures.iter().map(|name| name.trim()) {
            let is_watched = |change: &Change| change.figure.eq_ignore_ascii_case(name);
            let Some(first) = changes.iter().find(|change| is_watched(change)) else {
                let known =
                    BTreeSet::from_iter(changes.iter().map(|change| change.figure.as_str()));
                return Err(wrong_usage(format!(
                    "neither file has the figure {name:?}; give --figure one of: {}",
                    Vec::from_iter(known).join(", ")
                )));
            };
            if !(changes.iter()).any(|change| is_watched(change) && change.old.value().is_some()) {
                failures.push(format!("the old {name} is {}", first.old));
            }
            for change in changes.iter_mut().filter(|change| is_watched(change)) {
                if let Some(old) = change.old.value() {
                    let failure = failure(change, old, threshold);
                    change.passed = Some(failure.is_none());
                    failures.extend(failure);
                }
            }
        }
        Ok(Self {
            threshold,
            figures: figures.into(),
            passed: failures.is_empty(),
            failures,
        })
    }

    pub(super) fn sentence(&self) -> String {
        format!(
            "The gate {}: {} may be worse by at most {}%.",
            if self.passed { "passed" } else { "failed" },
            self.figures.join(", "),
            (self.threshold * 100.0) as f32
        )
    }

    pub(super) fn outcome(&self) -> Result<()> {
        ensure!(self.passed, "the gate failed: {}", self.failures.join("; "));
        Ok(())
    }
}

fn failure(change: &Change, old: f64, threshold: f64) -> Option<String> {
    let name = format!("{} of {:?}", change.figure, change.subject);
    let Some(new) = change.new.value() else {
        return Some(format!("{name} is now {}", change.new));
    };
    let loss = if change.more_is_better() {
        old - new
    } else {
        new - old
    };
    (loss > old.abs() * (threshold + ROUNDING)).then(|| {
        format!(
            "{name} went from {} to {}",
            change.old.cell(),
            change.new.cell()
        )
    })
}

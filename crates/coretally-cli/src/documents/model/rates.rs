//! Reads figures out of the reports that a modelled program made with the library.

use coretally::{Comparison, Report};
use coretally_core::Kind;
use serde::Deserialize;
use serde_json::Value;

use crate::documents::measured::Measured;

/// Each phase or arm that has this figure, with its value.
pub(crate) fn of_each_subject(reports: &[Value], figure: &str) -> Vec<(String, f64)> {
    let subjects = reports
        .iter()
        .flat_map(|report| match report["kind"] == Comparison::KIND {
            true => Comparison::deserialize(report).map(|arms| arms.subjects(&[figure])),
            false => Report::deserialize(report).map(|run| run.subjects(&[figure])),
        });
    let whole = subjects.flatten().filter(|subject| !subject.is_role);
    Vec::from_iter(whole.filter_map(|subject| {
        let (_, found) = subject.figures.iter().find(|(name, _)| name == figure)?;
        Some((subject.name.clone(), found.value()?))
    }))
}

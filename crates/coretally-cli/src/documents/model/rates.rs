//! Reads figures out of the reports that a modelled program made with the library.

use coretally::{Comparison, Report};
use coretally_core::Kind;
use serde_json::Value;

use crate::documents::measured::{Measured, Subject};

/// Each phase or arm, with its usual figures and those that are `requested`.
pub(super) fn subjects(reports: &[Value], requested: &[&str]) -> Vec<Subject> {
    let all = reports.iter().filter_map(|report| {
        of::<Report>(report, requested).or_else(|| of::<Comparison>(report, requested))
    });
    all.flatten().filter(|subject| !subject.is_role).collect()
}

fn of<T: Measured + Kind>(report: &Value, requested: &[&str]) -> Option<Vec<Subject>> {
    (report["kind"] == T::KIND).then_some(())?;
    Some(T::deserialize(report).ok()?.subjects(requested))
}

/// Each phase or arm that has this figure, with its value.
pub(crate) fn of_each_subject(reports: &[Value], figure: &str) -> Vec<(String, f64)> {
    Vec::from_iter(
        subjects(reports, &[figure])
            .into_iter()
            .filter_map(|subject| {
                let (_, found) = subject.figures.iter().find(|(name, _)| name == figure)?;
                Some((subject.name.clone(), found.value()?))
            }),
    )
}

//! The sharing of a run, added up over its measured phases, or over all of it if it has none.

use std::collections::BTreeMap;

use coretally_model::views::lines::{FieldTotals, LinesReport};
use coretally_probe::protocol::Part;

#[derive(Default)]
pub(crate) struct SharingTotals {
    pub(crate) whole: FieldTotals,
    pub(crate) fields: BTreeMap<String, FieldTotals>,
}

impl SharingTotals {
    /// Multiplies each count by `factor`.
    pub(crate) fn of(whole: &LinesReport, parts: &[Part], factor: f64) -> Self {
        let phases = parts
            .iter()
            .filter(|part| part.phase.is_some())
            .map(|part| &part.lines);
        let mut totals = Self::default();
        let has_none = phases.clone().next().is_none();
        for report in phases.chain(has_none.then_some(whole)) {
            totals.whole.add(
                FieldTotals::new(report.summary.counts.transfers(), report.reloads()),
                factor,
            );
            for (name, &field) in &report.by_field().fields {
                totals
                    .fields
                    .entry(name.clone())
                    .or_default()
                    .add(field, factor);
            }
        }
        totals
    }
}

//! The sharing of a run's cache lines, in all and for each field.

use std::collections::BTreeMap;

use coretally_model::views::lines::{FieldTotals, LinesReport};

#[derive(Default)]
pub(crate) struct SharingTotals {
    pub(crate) whole: FieldTotals,
    pub(crate) fields: BTreeMap<String, FieldTotals>,
}

impl SharingTotals {
    /// Adds the reports up, and multiplies each count by `factor`.
    pub(crate) fn of(reports: &[&LinesReport], factor: f64) -> Self {
        let mut totals = Self::default();
        for report in reports {
            let transfers = report.summary.counts.transfers();
            totals
                .whole
                .add(FieldTotals::new(transfers, report.reloads()), factor);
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

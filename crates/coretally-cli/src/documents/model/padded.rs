//! What `--pad` predicts: a run beside the same run with some fields padded.

use coretally_core::text::{Outline, Table};
use coretally_core::units::{count, number};
use coretally_probe::protocol::Outcome;
use serde::{Deserialize, Serialize};

use super::{SharingTotals, contended_from, rates};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Prediction {
    /// The names that were given to `--pad`.
    fields: Vec<String>,
    before: Totals,
    after: Totals,
}

#[derive(Clone, Serialize, Deserialize)]
struct Totals {
    elapsed_cycles: u64,
    transfers: u64,
    true_sharing: u64,
    false_sharing: u64,
    /// The field whose stores cause the most false sharing, if that stands out.
    falsely_shared: Option<String>,
    /// For each phase or arm, if the program uses the library.
    ops_per_second: Vec<(String, f64)>,
}

impl Totals {
    fn of(outcome: &Outcome) -> Self {
        let reports = outcome
            .documents
            .iter()
            .flat_map(|text| serde_json::from_str(text));
        let phases = outcome.parts.iter().filter(|part| part.phase.is_some());
        let mut lines = Vec::from_iter(phases.map(|part| &part.lines));
        lines.extend(lines.is_empty().then_some(&outcome.lines));
        let SharingTotals { whole, fields } = SharingTotals::of(&lines, 1.0);
        let least = contended_from(outcome.threads.len()) as f64;
        let fields = fields
            .iter()
            .filter(|(_, field)| field.false_sharing >= least);
        let worst = fields.max_by(|a, b| a.1.false_sharing.total_cmp(&b.1.false_sharing));
        Self {
            elapsed_cycles: outcome.elapsed_cycles,
            transfers: whole.transfers as u64,
            true_sharing: whole.true_sharing as u64,
            false_sharing: whole.false_sharing as u64,
            falsely_shared: worst.map(|(name, _)| name.clone()),
            ops_per_second: rates::of_each_subject(&Vec::from_iter(reports), "ops_per_second"),
        }
    }
}

impl Prediction {
    /// Both outcomes must have their names.
    pub(crate) fn new(fields: &[String], before: &Outcome, after: &Outcome) -> Self {
        Self {
            fields: fields.into(),
            before: Totals::of(before),
            after: Totals::of(after),
        }
    }

    pub(super) fn add_to(&self, outline: &mut Outline) {
        let (before, after) = (&self.before, &self.after);
        outline.heading(format!("With {} padded", self.fields.join(" and ")));
        let mut table = Table::new(["", "before", "after", "speed-up"]);
        let counts = |of: fn(&Totals) -> u64| [before, after].map(of).map(count);
        for (title, [old, new]) in [
            ("false sharing, reloads", counts(|run| run.false_sharing)),
            ("true sharing, reloads", counts(|run| run.true_sharing)),
            ("transfers", counts(|run| run.transfers)),
        ] {
            table.row([title.into(), old, new]);
        }
        // A phase that has a duration takes as long however fast it is.
        if before.ops_per_second.is_empty() {
            let [old, new] = counts(|run| run.elapsed_cycles);
            let speedup = before.elapsed_cycles as f64 / after.elapsed_cycles.max(1) as f64;
            table.row(["elapsed cycles".into(), old, new, format!("{speedup:.2}")]);
        }
        for ((name, old), (_, new)) in before.ops_per_second.iter().zip(&after.ops_per_second) {
            let speedup = format!("{:.2}", new / old);
            table.row([
                format!("{name}, ops/s"),
                number(*old),
                number(*new),
                speedup,
            ]);
        }
        outline.table(table);
        outline.text(match &after.falsely_shared {
            Some(field) => {
                format!("The most false sharing that is left comes from stores to {field}.")
            }
            None => "No false sharing stands out after that.".into(),
        });
    }
}

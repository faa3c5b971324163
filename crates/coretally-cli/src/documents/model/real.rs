//! A real run of a modelled program, beside the modelled one.

use coretally::{Figure, Source};
use coretally_core::text::{Outline, Table};
use coretally_core::units::{GIB, number, size, time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ModelledRun, rates};
use crate::documents::measured::Subject;

const RATE: &str = "ops_per_second";
const BANDWIDTH: &str = "dram_gib_per_second";
const METHOD: &str = "modelled bytes per op times the real rate";

/// A phase or an arm. If the program measures none, its whole run counts as one op.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SideBySide {
    name: Option<String>,
    real_ops_per_second: Figure,
    modelled_ops_per_second: Figure,
    modelled_dram_bytes_per_op: Figure,
    dram_gib_per_second: Figure,
}

/// What a real run gave.
pub(crate) struct RealRun {
    pub(crate) seconds: f64,
    /// The runs and comparisons that it made with the library.
    pub(crate) reports: Vec<Value>,
}

impl SideBySide {
    fn new(name: Option<String>, real_rate: Figure, modelled_rate: Figure, bytes: Figure) -> Self {
        let bandwidth = match (real_rate.value(), bytes.value()) {
            (Some(rate), Some(bytes)) => {
                Figure::new(rate * bytes / GIB, Source::Estimated).noted(METHOD)
            }
            (None, _) => real_rate.clone(),
            (_, None) => bytes.clone(),
        };
        Self {
            name,
            real_ops_per_second: real_rate,
            modelled_ops_per_second: modelled_rate,
            modelled_dram_bytes_per_op: bytes,
            dram_gib_per_second: bandwidth,
        }
    }
}

impl ModelledRun {
    pub(crate) fn beside(&self, real: &RealRun) -> Vec<SideBySide> {
        if self.reports.is_empty() {
            let whole = self.trials.first().map(|trial| {
                let rate = self.costs.ghz * 1e9 / trial.elapsed_cycles as f64;
                let [rate, bytes] =
                    [rate, trial.dram_bytes as f64].map(|v| Figure::new(v, Source::Modelled));
                SideBySide::new(
                    None,
                    Figure::new(real.seconds.recip(), Source::Software),
                    rate,
                    bytes,
                )
            });
            return Vec::from_iter(whole);
        }
        let mut reals = rates::subjects(&real.reports, &[RATE]);
        let row = |modelled: Subject| {
            let real = reals.iter().position(|real| real.name == modelled.name);
            let missing = || Figure::unavailable("the real run saved no result of that name");
            let real_rate = real.map_or_else(missing, |at| figure(&reals.remove(at), RATE));
            let (rate, bandwidth) = (figure(&modelled, RATE), figure(&modelled, BANDWIDTH));
            let bytes = bandwidth
                .value()
                .zip(rate.value())
                .map(|(gib, rate)| gib * GIB / rate);
            let bytes = bandwidth.with_value(bytes.unwrap_or(f64::NAN));
            SideBySide::new(Some(modelled.name), real_rate, rate, bytes)
        };
        let modelled = rates::subjects(&self.reports, &[RATE, BANDWIDTH]);
        modelled.into_iter().map(row).collect()
    }
}

fn figure(subject: &Subject, name: &str) -> Figure {
    let found = subject.figures.iter().find(|(own, _)| own == name);
    found.map_or_else(
        || Figure::unavailable("it was not measured"),
        |(_, f)| f.clone(),
    )
}

pub(super) fn describe(rows: &[SideBySide], outline: &mut Outline) {
    let Some(first) = rows.first() else {
        return;
    };
    let is_whole = first.name.is_none();
    let cell = |figure: &Figure, show: fn(f64) -> String| figure.value().map_or("n/a".into(), show);
    let speed: fn(f64) -> String = if is_whole {
        |rate| time(1e9 / rate)
    } else {
        number
    };
    let titles = match is_whole {
        true => ["real time", "modelled time", "modelled DRAM traffic"],
        false => ["real ops/s", "modelled ops/s", "modelled DRAM per op"],
    };
    outline.heading("Beside a real run");
    let mut table = Table::new([""].into_iter().chain(titles).chain(["real DRAM GiB/s"]));
    for row in rows {
        table.row([
            row.name.clone().unwrap_or("the program".into()),
            cell(&row.real_ops_per_second, speed),
            cell(&row.modelled_ops_per_second, speed),
            cell(&row.modelled_dram_bytes_per_op, size),
            cell(&row.dram_gib_per_second, number),
        ]);
    }
    outline.table(table);
    outline.text(match is_whole {
        true => {
            "Real DRAM GiB/s is estimated: the modelled traffic over the real time. That holds \
                 only if the program did the same work in both runs."
                .into()
        }
        false => format!("Real DRAM GiB/s is estimated: {METHOD}."),
    });
    for reason in rows
        .iter()
        .filter_map(|row| row.dram_gib_per_second.reason())
    {
        outline.text_once(format!("n/a: {reason}."));
    }
}

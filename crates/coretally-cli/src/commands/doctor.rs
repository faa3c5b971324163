//! `coretally doctor`: tries a short run, and says what it could measure.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use coretally::internal::{Machine, Page, Table};
use coretally::{Figure, Runtime};
use serde::Serialize;

use crate::output::{Document, Output};

#[derive(clap::Args)]
pub(crate) struct Doctor {}

#[derive(Serialize)]
struct Findings {
    kind: &'static str,
    version: u32,
    machine: String,
    figures: BTreeMap<&'static str, Figure>,
    warnings: Vec<String>,
}

const FIGURES: [&str; 4] = ["cycles", "instructions", "cache-misses", "page-faults"];

impl Doctor {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        let report = Runtime::pinned().ops(100).run(|worker| {
            let data = worker.buffer(1 << 12, 1_u64);
            worker.measure("sum", || data.iter().sum::<u64>());
        })?;
        let phase = report.phase("sum").context("the trial measured nothing")?;
        let figures = FIGURES.map(|name| (name, phase.figure(&format!("{name}_per_op"))));
        output.emit(&Findings {
            kind: "doctor",
            version: 1,
            machine: Machine::this()?.summary(),
            figures: figures.into(),
            warnings: report.warnings().to_vec(),
        })
    }
}

impl Document for Findings {
    fn page(&self) -> Page {
        let mut table = Table::new(["figure", "source", "why not"]).with_words([1, 2]);
        for (&name, figure) in &self.figures {
            let source = figure.value().map_or("n/a".into(), |_| figure.provenance());
            table.row([name, &source, figure.reason().unwrap_or_default()]);
        }
        let mut page = Page::default();
        page.text(&self.machine);
        page.table(table);
        page
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

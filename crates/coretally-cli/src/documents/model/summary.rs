//! The summary of a modelled run. Cycles come last, because they are its least reliable figures.

use coretally::{Comparison, Report};
use coretally_core::Kind;
use coretally_core::text::{self, Outline, Table};
use coretally_core::units::{count, counted};
use coretally_model::timing::{Counts, Overlap};
use coretally_pages::Picture;
use serde::Deserialize;

use super::{ModelledRun, Trial, contended_from, locks, real};
use crate::documents::views::cache::dram_table;
use crate::documents::views::cells::ratio;
use crate::documents::views::lines::totals::Totals;
use crate::documents::views::lines::{USUAL_GROUPS, groups};
use crate::output::Document;

type Column = (&'static str, fn(&Counts) -> u64);
pub(super) const COUNTS: [Column; 7] = [
    ("loads", |counts| counts.loads),
    ("stores", |counts| counts.stores),
    ("atomics", |counts| counts.atomics),
    ("L1 misses", |counts| counts.l1_misses),
    ("LLC misses", |counts| counts.llc_misses),
    ("local transfers", |counts| counts.local_transfers),
    ("remote transfers", |counts| counts.remote_transfers),
];

impl Document for ModelledRun {
    const TITLE: &'static str = "A modelled run";

    fn outline(&self) -> Outline {
        let mut outline = Outline::default();
        for report in self.reports.iter().filter(|_| !self.is_live) {
            let own = match report["kind"] == Comparison::KIND {
                true => Comparison::deserialize(report).map(|arms| text::ToOutline::outline(&arms)),
                false => Report::deserialize(report).map(|run| text::ToOutline::outline(&run)),
            };
            match own {
                Ok(own) => outline.parts.extend(own.parts),
                Err(cause) => outline.text(format!("One of its reports cannot be shown: {cause}.")),
            }
        }
        if let Some(scaling) = &self.scaling {
            scaling.add_to(&mut outline, self.costs.ghz);
        }
        outline.heading(match (&self.parts[..], &*self.scope) {
            ([], "") => "The whole program",
            ([], _) => "One part of the program",
            _ => "The parts of the program",
        });
        outline.parts.extend(self.origin().outline().parts);
        if !self.parts.is_empty() {
            self.add_parts(&mut outline);
            self.add_cycles(&mut outline);
            return outline;
        }
        outline.table(self.counts());
        outline.heading("DRAM traffic");
        outline.table(dram_table(&self.cache.dram, "", |cell| {
            cell.read_bytes.saturating_add(cell.written_bytes)
        }));
        self.add_lines(&mut outline);
        self.add_cycles(&mut outline);
        outline
    }

    fn pictures(&self) -> Vec<Picture> {
        let scaling = self.scaling.iter();
        scaling
            .flat_map(|scaling| scaling.pictures(self.costs.ghz))
            .collect()
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl ModelledRun {
    fn counts(&self) -> Table {
        let total = |(_, of): Column| {
            let each = self.threads.iter().map(|thread| of(&thread.counts));
            count(each.fold(0, u64::saturating_add))
        };
        let mut table = Table::new([""].into_iter().chain(COUNTS.map(|(title, _)| title)));
        let threads = counted(self.threads.len(), "thread");
        table.row([threads].into_iter().chain(COUNTS.map(total)));
        table
    }

    /// Adds the contended lines of the whole run, or of its phases.
    pub(crate) fn add_contention(&self, outline: &mut Outline) {
        match self.parts.is_empty() {
            true => self.add_lines(outline),
            false => self.add_parts(outline),
        }
    }

    pub(super) fn add_lines(&self, outline: &mut Outline) {
        if let Some(reason) = self.why_no_contention() {
            outline.heading("Contended lines");
            return outline.text(reason);
        }
        // Two threads can set the pace of many, so a mean over all threads could hide the cost.
        let threads = || self.threads.iter();
        let waiting = threads().map(|t| t.counts.transfer_cycles).max();
        let cycles = threads().map(|t| t.cycles).max();
        let totals = Totals::Reloads {
            waiting: (waiting.filter(|&waiting| waiting > 0).zip(cycles))
                .and_then(|(waiting, cycles)| ratio(waiting, cycles)),
            all: self.lines.reloads(),
            start_up_transfers: contended_from(self.threads.len()),
        };
        groups::add(outline, &self.lines, totals, USUAL_GROUPS);
    }

    /// Why the run says nothing about contention, if it could have had none.
    pub(crate) fn why_no_contention(&self) -> Option<&'static str> {
        let caches = self
            .parts
            .iter()
            .map(|part| &part.cache)
            .chain([&self.cache]);
        let cpus = caches.map(|cache| cache.cores.iter().filter(|core| core.threads > 0).count());
        match (self.threads.len(), cpus.max().unwrap_or(0)) {
            (1, _) if self.scope.is_empty() => Some(
                "The program started no thread, so this run says nothing about contention. If it \
                 should have, check its arguments.",
            ),
            (_, 1) => {
                Some("All threads ran on one CPU, so this run says nothing about contention.")
            }
            _ => None,
        }
    }

    fn add_cycles(&self, outline: &mut Outline) {
        if self.scope.is_empty() {
            locks::add_to(outline, &self.locks, self.costs.ghz);
        }
        if let Some(prediction) = &self.padded {
            prediction.add_to(outline);
        }
        real::describe(&self.real, outline);
        outline.heading("Cycles, which are rough");
        let header = "loads overlap,seeds,elapsed cycles,transfers,DRAM bytes";
        let mut table = Table::new(header.split(','));
        for (overlap, name) in [(Overlap::None, "never"), (Overlap::Full, "fully")] {
            let trials = Vec::from_iter(self.trials.iter().filter(|t| t.load_overlap == overlap));
            let range = |of: fn(&Trial) -> u64| {
                let values = || trials.iter().map(|&trial| of(trial));
                match (values().min().unwrap_or(0), values().max().unwrap_or(0)) {
                    (low, high) if low == high => count(low),
                    (low, high) => format!("{} to {}", count(low), count(high)),
                }
            };
            if !trials.is_empty() {
                table.row([
                    name.into(),
                    range(|trial| trial.seed),
                    range(|trial| trial.elapsed_cycles),
                    range(|trial| trial.local_transfers.saturating_add(trial.remote_transfers)),
                    range(|trial| trial.dram_bytes),
                ]);
            }
        }
        outline.table(table);
        if !self.cost_source.is_empty() {
            outline.text(format!("Costs: {}.", self.cost_source));
        }
        if self.trials.len() == 1 {
            outline.text(
                "Use these cycles only to rank alternatives. --seeds N shows how much they vary.",
            );
        }
    }
}

//! The summary of a modelled run. Cycles come last, because they are its least reliable figures.

use std::collections::{BTreeMap, BTreeSet};

use coretally::{Comparison, Report};
use coretally_core::Kind;
use coretally_core::call_tree::without_folders;
use coretally_core::text::{self, Outline, Table};
use coretally_core::units::{count, counted};
use coretally_model::timing::{Counts, Overlap};
use coretally_model::views::lines::{Line, Sharing};
use serde::Deserialize;

use super::{ModelledRun, Trial, contended_from};
use crate::documents::views::cache::dram_table;
use crate::documents::views::lines::advice;
use crate::output::Document;

const USUAL_LINES: usize = 5;
/// The first contended cache line is always shown. The others need this share of all transfers.
const MAJOR_SHARE: f64 = 0.02;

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

    pub(super) fn add_lines(&self, outline: &mut Outline) {
        let least = contended_from(self.threads.len());
        let is_contended = |line: &&Line| line.counts.transfers() >= least;
        let lines = Vec::from_iter(self.lines.lines.iter().filter(is_contended));
        if lines.is_empty() {
            outline.heading("Contended lines");
            let cpus = self.cache.cores.iter().filter(|core| core.threads > 0);
            outline.text(match (self.threads.len(), cpus.count()) {
                (1, _) => "The program started no thread, so this run says nothing about \
                           contention. If it should have, check its arguments."
                    .into(),
                (_, 1) => {
                    "All threads ran on one CPU, so this run says nothing about contention.".into()
                }
                _ => {
                    format!("None stands out: no cache line has at least {least} transfers and 0.1% of all transfers.")
                }
            });
        }
        let is_major = |line: &&&Line| line.share >= Some(MAJOR_SHARE);
        let major = lines
            .iter()
            .take(lines.iter().filter(is_major).count().max(1));
        // Cache lines that hold the same fields need the same advice, so it is given once.
        let mut shown = Vec::<(&Line, usize)>::new();
        for &line in major {
            match shown.iter_mut().find(|(first, _)| is_alike(first, line)) {
                Some((_, others)) => *others += 1,
                None => shown.push((line, 0)),
            }
        }
        shown.truncate(USUAL_LINES);
        for &(line, others) in &shown {
            let sharing = match line.sharing {
                Sharing::True => "true sharing",
                Sharing::False => "false sharing",
                Sharing::Both => "true and false sharing",
                Sharing::Unknown => "shared",
            };
            outline.heading(format!(
                "Line {}: {sharing}, with {} transfers across chips and {} within one",
                line.address,
                count(line.counts.remote_transfers),
                count(line.counts.local_transfers),
            ));
            outline.table(fields(line));
            advice::of(line)
                .into_iter()
                .for_each(|text| outline.text(text));
            if others > 0 {
                let others = counted(others, "more line");
                outline.text(format!("The same fields are contended in {others}."));
            }
        }
        if lines.len() > shown.len() {
            let all = counted(lines.len(), "line");
            outline.text(format!(
                "{} of {all} shown; see --save and `coretally lines`.",
                shown.len()
            ));
        }
    }

    fn add_cycles(&self, outline: &mut Outline) {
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
        if self.trials.len() == 1 {
            outline.text(
                "Use these cycles only to rank alternatives. --seeds N shows how much they vary.",
            );
        }
    }
}

/// Whether the accesses to both cache lines go to the same named fields.
fn is_alike(one: &Line, other: &Line) -> bool {
    let fields = |line| -> Option<BTreeSet<_>> {
        let sites = advice::major_sites(line);
        sites.map(|site| site.data.symbol.as_deref()).collect()
    };
    fields(one).is_some_and(|own| !own.is_empty() && fields(other) == Some(own))
        && one.sharing == other.sharing
}

/// A table of the fields that are accessed in a cache line, and the source lines that access them.
fn fields(line: &Line) -> Table {
    let mut rows = BTreeMap::<_, (u64, u64, BTreeSet<_>)>::new();
    let is_busy = advice::major_sites(line).next().is_some();
    let sites = match is_busy {
        true => Vec::from_iter(advice::major_sites(line)),
        false => Vec::from_iter(&line.sites),
    };
    for site in sites {
        let (loads, stores, code) = rows
            .entry((site.offset, site.data.to_string()))
            .or_default();
        *loads = loads.saturating_add(site.counts.loads);
        *stores = stores.saturating_add(site.counts.stores);
        code.insert(
            site.code
                .location()
                .map_or(site.code.to_string(), |path| without_folders(&path).into()),
        );
    }
    let mut table = Table::new(["data", "offset", "loads", "stores", "from"]).with_words([4]);
    for ((offset, data), (loads, stores, code)) in rows {
        let code = Vec::from_iter(code).join(", ");
        table.row([data, offset.to_string(), count(loads), count(stores), code]);
    }
    table
}

//! A report as a [`Page`].

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::column::Column;
use super::figures::Formula;
use super::page::{Page, Table};
use super::readings::WorkerReadings;
use super::titles::{cell, is_detail, title};
use super::{Context, Phase, Report};
use crate::figure::units::{count, counted, percent, size, time};
use crate::machine::NodeId;
use crate::machine::ids::id_list;

/// Below this share of their time on a CPU, the workers' rates and cycles tell different tales.
const MOSTLY_RUNNING: f64 = 0.9;

impl Report {
    /// Everything but the warnings.
    pub(crate) fn page(&self) -> Page {
        let mut page = Page::default();
        let context = &self.context;
        page.text(context.machine.summary());
        let settings = context.settings.iter().map(ToString::to_string);
        page.text(settings.collect::<Vec<_>>().join("; "));
        if !context.labels.is_empty() {
            let labels = (context.labels.iter()).map(|(name, value)| format!("{name}: {value}"));
            page.text(labels.collect::<Vec<_>>().join("; "));
        }
        let mut explained = BTreeSet::new();
        for phase in &self.phases {
            phase.describe(&mut page, &mut explained);
            phase.describe_memory(&mut page, context);
        }
        page
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.page().with_warnings(&self.warnings).fmt(f)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut page = Page::default();
        self.describe(&mut page, &mut BTreeSet::new());
        page.fmt(f)
    }
}

impl Phase {
    /// `explained` holds the notes that the page has given already.
    fn describe(&self, page: &mut Page, explained: &mut BTreeSet<String>) {
        let what = match self.readings.snapshot {
            Some(_) => counted(self.workers().len(), "thread"),
            None => format!("{} ops", count(self.ops())),
        };
        page.heading(format!(
            "{}: {what} in {}",
            self.name(),
            time(self.span_ns() as f64)
        ));
        self.describe_workers(page);

        // A counter that stayed at zero is left to the JSON.
        let mut formulas = self.formulas();
        formulas.retain(|(_, formula)| match *formula {
            Formula::PerOp(column @ Column::Counters { .. })
            | Formula::PerSecond(column @ Column::Counters { .. }) => {
                self.reduce(column).is_ok_and(|total| total.sum() > 0)
            }
            _ => true,
        });
        self.describe_totals(page, &formulas, explained);
        self.describe_latency(page);

        // So are the rows of an array's elements, and of what only feeds other figures.
        formulas.retain(|(name, formula)| {
            !is_detail(name) && self.evaluate(*formula).value().is_some()
        });
        if self.workers().len() > 1 && !formulas.is_empty() {
            page.table(self.breakdown(&formulas));
        }
        self.describe_dram(page);
        self.describe_regions(page);
    }

    fn describe_workers(&self, page: &mut Page) {
        let (kept, all) = (self.workers().len(), self.readings.workers.len());
        if kept < all {
            let kept: BTreeSet<_> = self.workers().map(|worker| worker.index).collect();
            let all = self.readings.workers.iter().map(|worker| worker.index);
            let left_out = id_list(all.filter(|index| !kept.contains(index)));
            page.text(format!("Workers left out: {left_out}."));
        }
        if self.readings.snapshot.is_some() {
            return;
        }
        let spread = |column| {
            self.reduce(column)
                .map(|at| time((at.max() - at.min()) as f64))
        };
        match (
            spread(Column::FirstOp),
            spread(Column::LastOp),
            self.overlap(),
        ) {
            (Ok(starts), Ok(ends), Some(overlap)) if kept > 1 => page.text(format!(
                "{} started within {starts}, ended within {ends} and overlapped for {}.",
                counted(kept, "worker"),
                percent(overlap)
            )),
            _ => self
                .workers()
                .take(1)
                .for_each(|w| page.text(self.worker_name(w))),
        }
        if let Some(share) = self.running_share().filter(|&share| share < MOSTLY_RUNNING) {
            page.text(format!(
                "On a CPU for only {} of the time. Sleeping or waiting for a CPU lowers ops/s, \
                 and is not in cycles/op.",
                percent(share)
            ));
        }
    }

    /// The share of their windows for which the workers ran.
    fn running_share(&self) -> Option<f64> {
        let sum = |ns: fn(&WorkerReadings) -> u64| self.workers().map(|w| ns(w) as f64).sum();
        let (running, all): (f64, f64) = (sum(|w| w.cpu_ns), sum(WorkerReadings::window_ns));
        (running > 0.0 && !self.is_modelled()).then(|| running / all)
    }

    fn describe_totals(
        &self,
        page: &mut Page,
        formulas: &[(String, Formula)],
        explained: &mut BTreeSet<String>,
    ) {
        let mut table = Table::new(["", "all cores", "chip-averaged", "source"]).with_words([3]);
        let mut missing = BTreeMap::<String, Vec<String>>::new();
        for (name, formula) in formulas {
            let figure = self.evaluate(*formula);
            let mut source = figure.provenance();
            match (figure.reason(), formula) {
                (Some(reason), _) => missing.entry(reason.into()).or_default().push(title(name)),
                (None, Formula::GcReuse) => {
                    let (freed, slots) = self.gc_counts();
                    source += &format!(": {} freed / {} slots", count(freed), count(slots));
                }
                (None, Formula::BytesPerKey) => {
                    let (bytes, keys) = self.live();
                    source += &format!(": {} / {} keys", size(bytes as f64), count(keys as u128));
                }
                _ => {}
            }
            let averaged = formula.chip_averaged().map(|f| self.evaluate(f).cell());
            table.row([
                title(name),
                cell(name, &figure),
                averaged.unwrap_or_default(),
                source,
            ]);
        }
        page.table(table);
        let has_averages = formulas.iter().any(|(_, f)| f.chip_averaged().is_some());
        let averages = (has_averages && self.workers().len() > 1).then(|| {
            "chip-averaged counts one mean worker per chip: read it only for what a chip's cores share."
                .to_owned()
        });
        let reasons = missing.into_iter();
        let reasons =
            reasons.map(|(reason, titles)| format!("n/a: {}: {reason}.", titles.join(", ")));
        for note in averages.into_iter().chain(reasons) {
            if explained.insert(note.clone()) {
                page.text(note);
            }
        }
    }

    /// A row for each role, then for each chip with its workers under it.
    fn breakdown(&self, formulas: &[(String, Formula)]) -> Table {
        let titles = formulas.iter().map(|(name, _)| title(name));
        let mut table = Table::new([String::new()].into_iter().chain(titles));
        let mut add = |name: String, part: &Phase| {
            let cells = formulas
                .iter()
                .map(|(name, formula)| cell(name, &part.evaluate(*formula)));
            table.row([name].into_iter().chain(cells));
        };
        for (role, part) in self.by_role() {
            add(format!("role {role}"), &part);
        }
        for (chip, part) in self.grouped(|worker| Some(worker.place.map(|place| place.chip))) {
            let part = self.as_chip(chip, part);
            add(
                chip.map_or("not pinned".into(), |chip| format!("chip {chip}")),
                &part,
            );
            for (worker, part) in part.by_worker() {
                add(format!("  {}", self.worker_name(worker)), &part);
            }
        }
        table
    }

    pub(super) fn worker_name(&self, worker: &WorkerReadings) -> String {
        let noun = self.readings.snapshot.map_or("worker", |_| "thread");
        let details = [
            Some(format!("{noun} {}", worker.index)),
            worker.cpu().map(|cpu| format!("CPU {cpu}")),
            worker.roams.then(|| "not pinned".into()),
            worker.core_kind.clone(),
            worker.role.clone(),
        ];
        Vec::from_iter(details.into_iter().flatten()).join(", ")
    }

    fn describe_dram(&self, page: &mut Page) {
        self.describe_traffic(page);
        if let Some(pages) = self.pages_sentence() {
            page.text(pages);
        }
    }

    fn pages_sentence(&self) -> Option<String> {
        let (mut by_size, mut by_node) = (BTreeMap::new(), BTreeMap::new());
        let total: f64 = self.buffers().map(|buffer| buffer.bytes as f64).sum();
        for buffer in self.buffers() {
            let share = buffer.bytes as f64 / total;
            *by_size.entry(buffer.huge_page_bytes).or_insert(0.0) += share * buffer.huge_share;
            *by_size.entry(buffer.page_bytes).or_insert(0.0) += share * (1.0 - buffer.huge_share);
            let sampled: f64 = buffer.homes.iter().map(|&(_, pages)| pages as f64).sum();
            for &(node, pages) in &buffer.homes {
                *by_node.entry(node).or_insert(0.0) += share * pages as f64 / sampled;
            }
        }
        let sizes = (by_size.into_iter().filter(|&(_, share)| share > 0.0))
            .map(|(bytes, share)| format!("{} in {} pages", percent(share), size(bytes as f64)));
        let nodes = (by_node.into_iter())
            .map(|(node, share)| format!("{} on {}", percent(share), node_name(node)));
        let parts: Vec<_> = sizes.chain(nodes).collect();
        (total > 0.0).then(|| format!("Buffers of {}: {}.", size(total), parts.join(", ")))
    }

    /// Shown beside bytes per key.
    fn describe_memory(&self, page: &mut Page, context: &Context) {
        if self.evaluate(Formula::BytesPerKey).value().is_none() {
            return;
        }
        let bytes = |bytes: Option<&u64>| bytes.map_or("n/a".into(), |&bytes| size(bytes as f64));
        let mut table = Table::new(["Memory", "size", "free before", "free after", "live"]);
        for node in &context.machine.nodes {
            table.row([
                node_name(Some(node.id)),
                bytes(node.bytes.as_ref()),
                bytes(context.free_before.get(&node.id)),
                bytes(self.readings.free_after.get(&node.id)),
            ]);
        }
        for (chip, part) in self.by_chip() {
            table.row([
                &format!("chip {chip}"),
                "",
                "",
                "",
                &size(part.live().0 as f64),
            ]);
        }
        page.table(table);
    }
}

pub(super) fn node_name(node: Option<NodeId>) -> String {
    node.map_or("unknown nodes".into(), |node| format!("node {node}"))
}

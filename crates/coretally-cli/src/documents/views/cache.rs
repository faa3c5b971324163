//! The result of `cache`: the statistics of each cache.

use std::collections::{BTreeMap, BTreeSet};

use coretally_core::Kind;
use coretally_core::id_list;
use coretally_core::text::csv::cell;
use coretally_core::text::{Outline, Table};
use coretally_core::units::{count, size};
use coretally_model::cache::{
    CacheReport, CacheStats, ChipStats, CoherenceStats, CoreStats, Counters, DramTraffic, Role,
};
use serde::{Deserialize, Serialize};

use super::cells::{or_absent, word};
use super::origin::{Origin, ViewData};
use super::ranked::{Limit, note_omitted};
use crate::output::Document;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Sort {
    Misses,
    Hits,
    MissRate,
    Invalidations,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CacheView {
    kind: String,
    version: u64,
    #[serde(flatten)]
    origin: Origin,
    line_bytes: u32,
    caches: Vec<Rated<CacheStats>>,
    chips: Vec<Rated<ChipStats>>,
    cores: Vec<CoreStats>,
    coherence: Option<CoherenceStats>,
    dram: Vec<DramTraffic>,
    #[serde(skip)]
    limit: Limit,
}

#[derive(Serialize, Deserialize)]
struct Rated<T> {
    #[serde(flatten)]
    stats: T,
    local_miss_rate: Option<f64>,
    total_miss_rate: Option<f64>,
}

/// A counter's key, its title and its value.
type Column = (&'static str, &'static str, fn(&Counters) -> Option<u64>);

const COMPULSORY: &str = "compulsory_misses";

const DEMAND: [Column; 4] = [
    ("hits", "hits", |c| Some(c.hits)),
    ("misses", "misses", |c| Some(c.misses)),
    (COMPULSORY, "compulsory", |c| c.compulsory_misses),
    ("child_hits", "child hits", |c| Some(c.child_hits)),
];
const OTHER: [Column; 4] = [
    ("prefetch_hits", "prefetch hits", |c| Some(c.prefetch_hits)),
    ("prefetch_misses", "prefetch misses", |c| {
        Some(c.prefetch_misses)
    }),
    ("parent_invalidations", "parent invalidations", |c| {
        Some(c.parent_invalidations)
    }),
    ("write_invalidations", "write invalidations", |c| {
        Some(c.write_invalidations)
    }),
];

impl Sort {
    fn key(self, counters: &Counters) -> f64 {
        match self {
            Self::Misses => counters.misses as f64,
            Self::Hits => counters.hits as f64,
            Self::MissRate => counters.local_miss_rate().unwrap_or(-1.0),
            Self::Invalidations => {
                counters.parent_invalidations as f64 + counters.write_invalidations as f64
            }
        }
    }
}

impl Kind for CacheView {
    const KIND: &'static str = "cache";
    const VERSION: u64 = 1;
}

impl CacheView {
    /// Without `--sort` or `--top`, the caches stay in the order of the hierarchy.
    pub(crate) fn new(data: ViewData<CacheReport>, sort: Option<Sort>, limit: Limit) -> Self {
        let ViewData {
            mut origin,
            mut report,
        } = data;
        if report
            .caches
            .iter()
            .any(|cache| cache.counters.compulsory_misses.is_none())
        {
            let reason = "a long set-up was skipped; `coretally model --whole` models all of it";
            origin.mark_unavailable(&[COMPULSORY], reason);
        }
        if let Some(sort) = sort.or(limit.top.map(|_| Sort::Misses)) {
            report
                .caches
                .sort_by(|a, b| sort.key(&b.counters).total_cmp(&sort.key(&a.counters)));
        }
        limit.apply(&mut report.caches);
        Self {
            kind: Self::KIND.into(),
            version: Self::VERSION,
            origin,
            line_bytes: report.line_size,
            caches: rated(report.caches, |cache| cache.counters),
            chips: rated(report.chips, |chip| chip.counters),
            cores: report.cores,
            coherence: report.coherence,
            dram: report.dram,
            limit,
        }
    }

    fn stats(&self) -> impl Iterator<Item = &CacheStats> {
        self.caches.iter().map(|cache| &cache.stats)
    }

    fn add_caches(&self, outline: &mut Outline) {
        let is_idle = |cache: &CacheStats| {
            cache.counters == Counters::default() && cache.warmup.is_none_or(|w| w.misses == 0)
        };
        let shown = Vec::from_iter(self.stats().filter(|c| self.limit.all || !is_idle(c)));
        outline.heading("Caches");
        note_omitted(outline, shown.len(), self.caches.len(), "cache");
        let rows = shown.iter().map(|c| (c.name.clone(), c.counters));
        add_counters(outline, "cache", &Vec::from_iter(rows));
        let mut warmup = Table::new(["cache", "warm-up hits", "warm-up misses"]);
        for (name, counters) in shown.iter().filter_map(|c| Some((&c.name, c.warmup?))) {
            warmup.row([name.clone(), count(counters.hits), count(counters.misses)]);
        }
        if !warmup.rows.is_empty() {
            outline.table(warmup);
        }
    }

    fn shapes(&self) -> Table {
        let mut alike = BTreeMap::<_, BTreeSet<&str>>::new();
        for cache in self.stats() {
            let rules = (cache.replacement.to_string(), word(cache.inclusion));
            let shape = (cache.level, cache.role, cache.size, cache.ways, rules);
            alike.entry(shape).or_default().insert(&cache.name);
        }
        let titles = [
            "level",
            "caches",
            "size",
            "ways",
            "policy",
            "inclusion",
            "named",
        ];
        let mut table = Table::new(titles).with_words([4, 5, 6]);
        for ((level, role, bytes, ways, (policy, inclusion)), names) in alike {
            let shown = names
                .iter()
                .copied()
                .take(2)
                .chain((names.len() > 2).then_some("..."));
            let (level, bytes) = (level_name(level, role), size(bytes as f64));
            table.row([
                level,
                names.len().to_string(),
                bytes,
                count(ways),
                policy,
                inclusion,
                Vec::from_iter(shown).join(", "),
            ]);
        }
        table
    }

    fn threads(&self) -> Table {
        let titles = ["core", "chip", "node", "threads", "recorded CPUs"];
        let is_scheduled = self.cores.iter().any(|core| !core.cpus.is_empty());
        let mut table = Table::new(titles[..4 + usize::from(is_scheduled)].to_vec());
        for core in self
            .cores
            .iter()
            .filter(|core| self.limit.all || core.threads > 0)
        {
            let ids = [core.core.index(), core.chip.0, core.node.0].map(|id| id.to_string());
            let cpus = is_scheduled.then(|| id_list(core.cpus.iter().copied()));
            table.row(ids.into_iter().chain([count(core.threads)]).chain(cpus));
        }
        table
    }

    fn csv(&self) -> Table {
        let columns = || DEMAND.iter().chain(&OTHER);
        let header = ["name", "level", "kind", "chip", "bytes", "ways"].into_iter();
        let header = header.chain(columns().map(|column| column.0));
        let header = header.chain(["warmup_hits", "warmup_misses"]);
        let mut table = Table::new(header.chain(["local_miss_rate", "total_miss_rate", "source"]));
        for cache in &self.caches {
            let stats = &cache.stats;
            let mut row = vec![
                stats.name.clone(),
                stats.level.to_string(),
                word(stats.role),
            ];
            row.extend([
                cell(stats.chip),
                stats.size.to_string(),
                stats.ways.to_string(),
            ]);
            row.extend(columns().map(|column| cell(column.2(&stats.counters))));
            row.extend([stats.warmup.map(|w| w.hits), stats.warmup.map(|w| w.misses)].map(cell));
            row.extend([cache.local_miss_rate, cache.total_miss_rate].map(cell));
            row.push(self.origin.source.to_string());
            table.row(row);
        }
        table
    }
}

impl Document for CacheView {
    const TITLE: &'static str = "Caches";
    const CSV: Option<fn(&Self) -> Table> = Some(Self::csv);

    fn outline(&self) -> Outline {
        let mut outline = self.origin.outline();
        outline.table(self.shapes());
        outline.heading("Sums per chip");
        outline.text(
            "A miss rate is n/a if there were no accesses. The total miss rate also counts \
                 child hits, which are hits in the caches nearer the core.",
        );
        let sums = self.chips.iter().map(|Rated { stats, .. }| {
            let level = level_name(stats.level, stats.role);
            (format!("chip {} {level}", stats.chip), stats.counters)
        });
        let sums = sums.filter(|(_, sum)| self.limit.all || *sum != Counters::default());
        add_counters(&mut outline, "caches", &Vec::from_iter(sums));
        if let Some(coherence) = self.coherence {
            outline.heading("Coherence");
            outline.table(directory(coherence));
        }
        if !self.dram.is_empty() {
            outline.heading("DRAM traffic");
            outline.table(dram_table(&self.dram, "read", |cell| cell.read_bytes));
            outline.table(dram_table(&self.dram, "written", |cell| cell.written_bytes));
        }
        self.add_caches(&mut outline);
        let threads = self.threads();
        if !threads.rows.is_empty() {
            outline.heading("Cores");
            outline.table(threads);
        }
        outline
    }

    fn warnings(&self) -> &[String] {
        &self.origin.warnings
    }
}

fn rated<T>(list: Vec<T>, counters: fn(&T) -> Counters) -> Vec<Rated<T>> {
    let rate = |stats| Rated {
        local_miss_rate: counters(&stats).local_miss_rate(),
        total_miss_rate: counters(&stats).total_miss_rate(),
        stats,
    };
    list.into_iter().map(rate).collect()
}

fn add_counters(outline: &mut Outline, title: &str, rows: &[(String, Counters)]) {
    let header = |columns: [Column; 4]| [title].into_iter().chain(columns.map(|column| column.1));
    let mut demand = Table::new(header(DEMAND).chain(["local miss rate", "total miss rate"]));
    let mut other = Table::new(header(OTHER));
    for (name, counters) in rows {
        let cells = |columns: [Column; 4]| {
            let counts = columns.map(|column| or_absent(column.2(counters), count));
            [name.clone()].into_iter().chain(counts)
        };
        let rates = [counters.local_miss_rate(), counters.total_miss_rate()];
        let rates = rates.map(|rate| or_absent(rate, |rate| format!("{:.2}%", rate * 100.0)));
        demand.row(cells(DEMAND).chain(rates));
        other.row(cells(OTHER));
    }
    outline.table(demand);
    outline.table(other);
}

/// A table of `bytes`, with a row for each chip and a column for each node.
pub(crate) fn dram_table(
    traffic: &[DramTraffic],
    title: &str,
    bytes: fn(&DramTraffic) -> u64,
) -> Table {
    let nodes = BTreeSet::from_iter(traffic.iter().map(|cell| cell.node));
    let mut rows = BTreeMap::<_, BTreeMap<_, _>>::new();
    for cell in traffic {
        rows.entry(cell.chip)
            .or_default()
            .insert(cell.node, bytes(cell));
    }
    let titles = nodes.iter().map(|node| format!("node {node}"));
    let mut table = Table::new([title.into()].into_iter().chain(titles));
    for (chip, row) in rows {
        let cells = nodes.iter().map(|node| row.get(node).copied().unwrap_or(0));
        let cells = cells.map(|bytes| size(bytes as f64));
        table.row([format!("chip {chip}")].into_iter().chain(cells));
    }
    table
}

fn directory(stats: CoherenceStats) -> Table {
    let mut table = Table::new(["event", "lines"]);
    for (event, lines) in [
        ("writes", stats.writes),
        ("invalidations", stats.invalidations),
        ("write-backs", stats.write_backs),
        ("local transfers", stats.local_transfers),
        ("remote transfers", stats.remote_transfers),
    ] {
        table.row([event.into(), count(lines)]);
    }
    table
}

fn level_name(level: u8, role: Role) -> String {
    match role {
        Role::Instruction => format!("L{level}I"),
        Role::Data => format!("L{level}D"),
        Role::Unified => format!("L{level}"),
    }
}

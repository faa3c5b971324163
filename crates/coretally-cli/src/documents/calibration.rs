//! The result of `calibrate`: a machine, what was measured on it, and the costs that follow.

use std::collections::BTreeMap;

use coretally::system::Cpu;
use coretally::{CpuId, Figure, Machine, NodeId, Source};
use coretally_core::text::{Outline, Table};
use coretally_core::units::{counted, number};
use coretally_core::{Kind, Warnings};
use coretally_pages::{Picture, charts};
use serde::{Deserialize, Serialize};

use crate::input::machine::MachineFile;
use crate::output::Document;

/// A heat map shows at most this many CPUs.
const MOST_DRAWN: usize = 64;
const SHADES: [char; 5] = ['·', '░', '▒', '▓', '█'];

#[derive(Serialize, Deserialize)]
pub(crate) struct Calibration {
    pub(crate) kind: String,
    pub(crate) version: u64,
    #[serde(flatten)]
    pub(crate) described: MachineFile,
    pub(crate) measured: Measurements,
    #[serde(flatten)]
    pub(crate) warnings: Warnings,
}

impl Kind for Calibration {
    const KIND: &'static str = MachineFile::KIND;
    const VERSION: u64 = MachineFile::VERSION;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Measurements {
    pub(crate) ghz: Figure,
    /// The time of each step in nanoseconds, by the names in [`STEPS`].
    pub(crate) steps_ns: BTreeMap<String, Figure>,
    /// The time of a transfer, from each of the machine's CPUs to each that is listed before it.
    pub(crate) core_to_core_ns: Vec<Vec<f64>>,
    pub(crate) memory: Vec<MemoryPath>,
}

/// The name and the title of each step that is timed.
pub(crate) const STEPS: [(&str, &str); 11] = [
    ("l2", "a load that hits the L2 cache"),
    ("l3", "a load that hits the L3 cache"),
    ("atomic", "an atomic addition"),
    (
        "contended_atomic",
        "the same, by two cores at once, over both",
    ),
    ("forwarding", "a load, and a store to the same address"),
    ("pause", "a spin loop's pause"),
    ("library_call", "a call of malloc or free"),
    ("system_call", "a system call"),
    ("page_fault", "the first touch of 4 KiB"),
    ("wake_call", "waking a thread, for the caller"),
    ("wake_up", "waking a thread, until it runs"),
];

/// From the cores of one node to the memory of a node.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MemoryPath {
    pub(crate) from: NodeId,
    pub(crate) to: NodeId,
    pub(crate) latency_ns: Figure,
    pub(crate) one_core_gib_per_second: Figure,
    pub(crate) all_cores_gib_per_second: Figure,
}

/// How far apart two CPUs are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Distance {
    Core,
    Cache,
    Node,
    Chip,
    Machine,
}

impl Distance {
    pub(crate) fn between(a: &Cpu, b: &Cpu) -> Self {
        match () {
            () if a.chip != b.chip => Self::Machine,
            () if a.core == b.core => Self::Core,
            () if a.llc == b.llc => Self::Cache,
            () if a.node == b.node => Self::Node,
            () => Self::Chip,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Core => "of one core",
            Self::Cache => "that share a cache",
            Self::Node => "of one node",
            Self::Chip => "of one chip",
            Self::Machine => "of different chips",
        }
    }
}

impl Measurements {
    pub(crate) fn step(&self, name: &str) -> Figure {
        let figure = self.steps_ns.get(name).cloned();
        figure.unwrap_or_else(|| Figure::unavailable("it is not in the file"))
    }

    /// Each pair of CPUs, with the time of a transfer.
    pub(crate) fn pairs<'a>(
        &'a self,
        machine: &'a Machine,
    ) -> impl Iterator<Item = (&'a Cpu, &'a Cpu, f64)> {
        let rows = machine.cpus.iter().zip(&self.core_to_core_ns);
        rows.flat_map(|(a, row)| machine.cpus.iter().zip(row).map(move |(b, &ns)| (a, b, ns)))
    }

    /// The sorted times of the transfers in each group.
    pub(crate) fn transfers_by<K: Ord>(
        &self,
        machine: &Machine,
        group: impl Fn(&Cpu, &Cpu) -> K,
    ) -> BTreeMap<K, Vec<f64>> {
        let mut groups = BTreeMap::<_, Vec<f64>>::new();
        for (a, b, ns) in self.pairs(machine) {
            groups.entry(group(a, b)).or_default().push(ns);
        }
        groups
            .values_mut()
            .for_each(|times| times.sort_by(f64::total_cmp));
        groups
    }
}

impl Calibration {
    /// Evenly spaced CPUs, each with the times of its transfers to the others.
    fn grid(&self) -> Vec<(CpuId, Vec<Option<f64>>)> {
        let cpus = &self.described.machine.cpus;
        let drawn = (0..cpus.len()).step_by(cpus.len().div_ceil(MOST_DRAWN).max(1));
        let time = |a: usize, b: usize| self.measured.core_to_core_ns.get(a.max(b))?.get(a.min(b));
        let row = |a| drawn.clone().map(|b| time(a, b).copied()).collect();
        drawn.clone().map(|a| (cpus[a].id, row(a))).collect()
    }

    fn describe_transfers(&self, outline: &mut Outline) {
        outline.heading("A cache line's transfer, ns");
        let groups = self
            .measured
            .transfers_by(&self.described.machine, Distance::between);
        let Some(slowest) = groups.values().flatten().copied().reduce(f64::max) else {
            return outline.text("n/a: only one CPU could be used.");
        };
        let mut table = Table::new(["between CPUs", "pairs", "least", "median", "most"]);
        for (distance, times) in groups {
            let figures = [0, times.len() / 2, times.len() - 1].map(|at| number(times[at]));
            let names = [distance.title().into(), times.len().to_string()];
            table.row(names.into_iter().chain(figures));
        }
        outline.table(table);

        let shade = |ns: &Option<f64>| {
            let steps = (SHADES.len() - 1) as f64;
            let shade = |ns: f64| SHADES.get((ns / slowest * steps).round() as usize).copied();
            ns.and_then(shade).unwrap_or(' ')
        };
        let legend = format!(
            "to each of these CPUs: · is quickest, █ is {} ns",
            number(slowest)
        );
        let mut map = Table::new(["from".into(), legend]).with_words([1]);
        for (cpu, times) in self.grid() {
            map.row([
                format!("CPU {cpu}"),
                format!("|{}|", String::from_iter(times.iter().map(shade))),
            ]);
        }
        outline.table(map);
    }

    fn memory_figures(path: &MemoryPath) -> [(&'static str, &Figure); 3] {
        [
            ("latency_ns", &path.latency_ns),
            ("one_core_gib_per_second", &path.one_core_gib_per_second),
            ("all_cores_gib_per_second", &path.all_cores_gib_per_second),
        ]
    }
}

impl Document for Calibration {
    const CSV: Option<fn(&Self) -> Table> = Some(tidy);
    const TITLE: &'static str = "A measured machine";

    fn outline(&self) -> Outline {
        let (mut outline, measured) = (Outline::default(), &self.measured);
        outline.text(self.described.machine.summary());
        outline.text(format!("Clock speed in GHz: {}.", measured.ghz));
        self.describe_transfers(&mut outline);

        outline.heading("Memory");
        let mut table = Table::new(["", "latency, ns", "one core, GiB/s", "all cores, GiB/s"]);
        let mut figures = Vec::new();
        for path in &measured.memory {
            let row = Self::memory_figures(path).map(|(_, figure)| figure.clone());
            let name = format!("node {} to node {}", path.from, path.to);
            table.row([name].into_iter().chain(row.iter().map(Figure::cell)));
            figures.extend(row);
        }
        outline.table(table);

        outline.heading("Other steps");
        let mut table = Table::new(["", "ns"]);
        for (name, title) in STEPS {
            table.row([title.into(), measured.step(name).cell()]);
            figures.push(measured.step(name));
        }
        outline.table(table);
        for reason in figures.iter().filter_map(Figure::reason) {
            outline.text_once(format!("n/a: {reason}."));
        }
        outline.text(format!("Costs: {}.", self.described.cost_source));
        outline
    }

    fn pictures(&self) -> Vec<Picture> {
        let grid = self.grid();
        let columns = Vec::from_iter(grid.iter().map(|(cpu, _)| cpu.to_string()));
        let rows = grid.iter().map(|(from, times)| {
            let cell = |(to, ns): (&String, &Option<f64>)| charts::Cell {
                value: ns.map(f64::round),
                tooltip: format!("CPU {from} and CPU {to}"),
            };
            (
                format!("CPU {from}"),
                columns.iter().zip(times).map(cell).collect(),
            )
        });
        let drawing = charts::heat_map(&columns, &Vec::from_iter(rows));
        let title = format!(
            "A transfer between each pair of {}, ns",
            counted(grid.len(), "CPU")
        );
        let picture = Picture::new(title, Source::Software.to_string(), drawing);
        Vec::from_iter((grid.len() > 1).then_some(picture))
    }

    fn warnings(&self) -> &[String] {
        self.warnings.texts()
    }
}

fn tidy(calibration: &Calibration) -> Table {
    let (mut table, measured) = (Table::of_figures(["from", "to"]), &calibration.measured);
    let nowhere = || [String::new(), String::new()];
    table.figure_row(nowhere(), "ghz", &measured.ghz);
    for (name, figure) in &measured.steps_ns {
        table.figure_row(nowhere(), &format!("{name}_ns"), figure);
    }
    for path in &measured.memory {
        for (name, figure) in Calibration::memory_figures(path) {
            table.figure_row(
                [path.from, path.to].map(|node| format!("node {node}")),
                name,
                figure,
            );
        }
    }
    for (a, b, ns) in measured.pairs(&calibration.described.machine) {
        let key = [a, b].map(|cpu| format!("CPU {}", cpu.id));
        table.figure_row(key, "transfer_ns", &Figure::new(ns, Source::Software));
    }
    table
}

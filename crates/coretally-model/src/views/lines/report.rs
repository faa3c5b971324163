//! The lines view as plain data.

use super::{Alike, ByField, Counts, Pair, PossibleSharing, Reloads, Sharing};
use crate::views::{Address, Name, OwnerId, ratio};
use coretally_core::{ChipId, CpuId, NodeId};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// A line is hidden if it has less than one in this many of all transfers.
const HIDDEN_BELOW_ONE_IN: u64 = 1000;
/// A site is minor if it makes less than one in this many of its line's accesses,
const MINOR_BELOW_ONE_IN: u64 = 200;
/// and less than one in this many of its stores.
const MINOR_WRITER_BELOW_ONE_IN: u64 = 10;

/// The totals of all accesses, and the lines that moved between cores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinesReport {
    /// The bytes in a line.
    #[serde(rename = "line_bytes")]
    pub line_size: u32,
    /// All accesses, to any line.
    pub summary: Summary,
    /// The shared lines: those with a transfer.
    pub lines: Vec<Line>,
    /// What [`keep_totals`](Self::keep_totals) has kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_field: Option<ByField>,
    /// Data in neighbouring lines that threads use apart. Once named, it gives `possible`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pairs: Vec<Pair>,
    /// The false sharing that another address or longer lines would bring, the worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub possible: Vec<PossibleSharing>,
}

/// The totals of all accesses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Loads and stores by class.
    #[serde(flatten)]
    pub counts: Counts,
    /// How many of them were atomic.
    pub locked: Option<u64>,
    /// How many of them waited for an earlier store.
    pub blocked: Option<u64>,
    /// How many of them had no address, and so are on no line.
    pub without_address: u64,
    /// The number of lines touched.
    pub lines: u64,
    /// The number of lines with a transfer, listed or hidden.
    pub shared_lines: u64,
    /// The accesses to those lines.
    pub on_shared_lines: Counts,
    /// Present if the accesses come from a timer's samples. Transfers are then unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<TimerSamples>,
    /// The reloads of all lines, listed or not, if every shared line was followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reloads: Option<Reloads>,
    /// How many transfers of one field the starting and joining of threads may explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_up_transfers: Option<u64>,
}

/// A timer's samples of a whole run. Each stands for the same CPU time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimerSamples {
    /// All of them, with or without an access.
    pub all: u64,
    /// Those taken while another thread of the process ran on another CPU.
    pub concurrent: u64,
    /// Those of them that conflicted with another thread too seldom to tell it from chance.
    pub undecided: u64,
    /// Those that were judged true sharing, on any line.
    pub true_sharing: u64,
    /// Those that were judged false sharing, on any line.
    pub false_sharing: u64,
}

/// A timer's samples of one line, taken while threads contended for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineSamples {
    /// Another thread used the same bytes.
    pub true_sharing: u64,
    /// Other threads used only other bytes.
    pub false_sharing: u64,
    /// The ids of the threads.
    pub threads: Vec<u32>,
    /// The chips that they ran on.
    pub chips: Vec<ChipId>,
}

/// Where a variable or another whole value lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Object {
    /// Its first byte.
    pub address: Address,
    /// Its size in bytes.
    pub size: u64,
}

/// A line that moved between cores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Its first byte.
    pub address: Address,
    /// Its address space; none for the kernel's.
    pub process: Option<u32>,
    /// Its share, from 0 to 1, of the transfers that the lines are ranked by, or else of a
    /// timer's samples.
    pub share: Option<f64>,
    /// The node that held its page, when last seen.
    pub home: Option<NodeId>,
    /// All its accesses.
    #[serde(flatten)]
    pub counts: Counts,
    /// Why it moves.
    pub sharing: Sharing,
    /// The evidence for `sharing`.
    pub reloads: Option<Reloads>,
    /// The evidence for `sharing`, if it comes from a timer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<LineSamples>,
    /// The lines that it stands for. They are in none of its own counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alike: Option<Alike>,
    /// Who touches which bytes, by offset. Bytes that nobody touches are left out.
    pub bytes: Vec<Span>,
    /// Its accesses by offset and instruction.
    pub sites: Vec<Site>,
    /// Accesses that are in `counts` but in no site: they came before the line was followed.
    pub accesses_without_site: u64,
}

impl Line {
    /// The samples or reloads that show true sharing, and those that show false sharing.
    pub fn evidence(&self) -> [u64; 2] {
        match (&self.samples, self.reloads) {
            (Some(samples), _) => [samples.true_sharing, samples.false_sharing],
            (None, Some(reloads)) => [reloads.true_sharing, reloads.false_sharing],
            (None, None) => [0, 0],
        }
    }

    /// The samples or reloads that show either kind of sharing.
    pub fn contention(&self) -> u64 {
        self.evidence().into_iter().fold(0, u64::saturating_add)
    }

    /// The sites that matter. The others usually only initialise the data or read a result.
    pub fn major_sites(&self) -> impl Iterator<Item = &Site> {
        // One sample stands for many accesses.
        let fewest = if self.samples.is_some() { 1 } else { 2 };
        let accesses = (self.counts.accesses() / MINOR_BELOW_ONE_IN).max(fewest);
        let stores = (self.counts.stores / MINOR_WRITER_BELOW_ONE_IN).max(fewest);
        let is_major =
            move |site: &Site| site.counts.accesses() >= accesses || site.counts.stores >= stores;
        let has_major = self.sites.iter().any(is_major);
        self.sites
            .iter()
            .filter(move |site| is_major(site) || !has_major)
    }

    /// Whether it holds nothing but one lock that threads share, and the data which that guards.
    pub fn is_one_lock(&self) -> bool {
        let mut locks = self.major_sites().map(|site| (&site.lock, site.object));
        let first = locks.next().filter(|(lock, _)| lock.is_some());
        matches!(self.sharing, Sharing::True | Sharing::Both)
            && first.is_some_and(|first| locks.all(|lock| lock == first))
    }

    pub(super) fn others(&self) -> Alike {
        self.alike.unwrap_or_default()
    }

    /// Its evidence, and that of the lines that it stands for.
    pub(super) fn all_reloads(&self) -> Reloads {
        let [true_sharing, false_sharing] = self.evidence();
        let own = Reloads {
            true_sharing,
            false_sharing,
        };
        [own, self.others().reloads].into_iter().sum()
    }

    /// The local and the remote transfers of itself and of the lines that it stands for.
    pub(super) fn all_transfers(&self) -> [u64; 2] {
        let (own, others) = (&self.counts, self.others());
        [
            own.local_transfers.saturating_add(others.local_transfers),
            own.remote_transfers.saturating_add(others.remote_transfers),
        ]
    }
}

/// Neighbouring bytes that the same accesses touch. An access of unknown size is one byte.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The first byte, from the start of the line.
    pub offset: u32,
    /// The number of bytes.
    pub size: u32,
    /// Loads that touch them.
    pub loads: u64,
    /// Stores that touch them.
    pub stores: u64,
    /// The CPUs known to load them.
    pub readers: Vec<CpuId>,
    /// The CPUs known to store to them.
    pub writers: Vec<CpuId>,
}

/// One instruction's accesses to one offset. Where the memory was reused for other data, that has
/// sites of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// The first byte, from the start of the line.
    pub offset: u32,
    /// The widest access.
    pub size: Option<u32>,
    /// What lies at that byte.
    pub data: Name,
    /// The allocation or stack frame that held that byte. It is cleared once `data` has a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<OwnerId>,
    /// The whole value that holds that byte, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Object>,
    /// The name of the lock that holds that byte, as its own state or as data that it guards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<String>,
    /// The code that allocated that byte, if it is on the heap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocated_at: Option<Name>,
    /// The call in the user's own code that led there, if that code is in a library.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocated_by: Option<Name>,
    /// The calls that led to the instruction. They are cleared once `caller` has been looked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<u64>,
    /// The instruction.
    pub code: Name,
    /// The call in the user's own code that led to the instruction, if that is in a library.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Name>,
    /// Its accesses.
    #[serde(flatten)]
    pub counts: Counts,
    /// Its shares of the line's accesses.
    pub shares: Shares,
    /// Its mean latencies.
    pub latency: Latency,
    /// Where it ran.
    pub nodes: Vec<NodeShare>,
}

impl Site {
    /// The CPUs that ran it.
    pub fn cpus(&self) -> impl Iterator<Item = CpuId> {
        self.nodes.iter().flat_map(|node| node.cpus.iter().copied())
    }
}

/// Shares from 0 to 1. Each is `None` if the whole has no access of that kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Shares {
    pub transfers: Option<f64>,
    pub local_transfers: Option<f64>,
    pub remote_transfers: Option<f64>,
    pub stores: Option<f64>,
    pub store_hits: Option<f64>,
    pub store_misses: Option<f64>,
}

impl Shares {
    /// The shares that `part` has of `whole`.
    pub fn new(part: &Counts, whole: &Counts) -> Self {
        let share = |of: fn(&Counts) -> u64| ratio(of(part), of(whole));
        Self {
            transfers: share(Counts::transfers),
            local_transfers: share(|counts| counts.local_transfers),
            remote_transfers: share(|counts| counts.remote_transfers),
            stores: share(|counts| counts.stores),
            store_hits: share(|counts| counts.stores_by_source.l1_hit),
            store_misses: share(|counts| counts.stores_by_source.l1_miss),
        }
    }
}

/// Mean measured latencies, in cycles.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    /// Of local transfers.
    pub local_transfer: Option<f64>,
    /// Of remote transfers.
    pub remote_transfer: Option<f64>,
    /// Of the loads that were not transfers.
    pub other_loads: Option<f64>,
}

/// One node's part in a site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeShare {
    /// The node, if the recording says.
    pub node: Option<NodeId>,
    /// Its CPUs that ran the site.
    pub cpus: Vec<CpuId>,
    /// Its shares of the site's accesses.
    pub shares: Shares,
}

/// Which transfers to rank lines by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineOrder {
    /// Local and remote.
    #[default]
    Total,
    /// Local.
    Local,
    /// Remote.
    Remote,
}

impl LineOrder {
    /// The share of such transfers.
    pub fn share(self, shares: &Shares) -> Option<f64> {
        match self {
            Self::Total => shares.transfers,
            Self::Local => shares.local_transfers,
            Self::Remote => shares.remote_transfers,
        }
    }

    fn transfers(self, counts: &Counts) -> u64 {
        match self {
            Self::Total => counts.transfers(),
            Self::Local => counts.local_transfers,
            Self::Remote => counts.remote_transfers,
        }
    }

    fn total(self, summary: &Summary) -> u64 {
        self.transfers(&summary.on_shared_lines)
    }

    pub(super) fn is_major(self, line: &Counts, summary: &Summary) -> bool {
        self.transfers(line) >= self.total(summary).div_ceil(HIDDEN_BELOW_ONE_IN).max(1)
    }
}

impl LinesReport {
    /// A report of these lines, in the order given.
    pub fn new(line_size: u32, summary: Summary, lines: Vec<Line>) -> Self {
        Self {
            line_size,
            summary,
            lines,
            by_field: None,
            pairs: Vec::new(),
            possible: Vec::new(),
        }
    }

    /// Puts the line with the most such transfers first, and sets each line's share of them.
    /// Lines from a timer are ranked by their samples instead.
    pub fn rank(&mut self, order: LineOrder) {
        if let Some(samples) = self.summary.samples {
            for line in &mut self.lines {
                line.share = ratio(line.contention(), samples.all);
            }
            return self
                .lines
                .sort_by_key(|line| (Reverse(line.contention()), line.address, line.process));
        }
        for line in &mut self.lines {
            line.share = ratio(order.transfers(&line.counts), order.total(&self.summary));
        }
        self.lines.sort_by_cached_key(|line| {
            let transfers = (order.transfers(&line.counts), line.counts.transfers());
            (Reverse(transfers), line.address, line.process)
        });
    }

    /// Fills in the homes that no access showed, as when the prefetcher fetched the line.
    pub fn complete_homes(&mut self, home: impl Fn(u64) -> Option<NodeId>) {
        for line in &mut self.lines {
            line.home = line.home.or_else(|| home(line.address.0));
        }
    }

    /// Names the data and the code of each site, given its process and an address.
    pub fn name(&mut self, mut name: impl FnMut(Option<u32>, Address) -> Name) {
        for line in &mut self.lines {
            for site in &mut line.sites {
                site.data = name(line.process, site.data.address);
                site.code = name(line.process, site.code.address);
            }
        }
    }

    /// Renumbers the CPUs, for example from modelled cores to the CPUs that they represent.
    pub fn renumber_cpus(&mut self, number: impl Fn(CpuId) -> CpuId) {
        for line in &mut self.lines {
            let spans = line.bytes.iter_mut();
            let nodes = line.sites.iter_mut().flat_map(|site| &mut site.nodes);
            let lists = spans.flat_map(|span| [&mut span.readers, &mut span.writers]);
            for cpus in lists.chain(nodes.map(|node| &mut node.cpus)) {
                cpus.iter_mut().for_each(|cpu| *cpu = number(*cpu));
                cpus.sort_unstable();
                cpus.dedup();
            }
        }
    }

    /// Drops the lines that have under 0.1% of such transfers, from a report that was saved whole.
    pub fn hide_minor(&mut self, order: LineOrder) {
        self.lines.retain(|line| match self.summary.samples {
            Some(samples) => line.contention() >= samples.all / HIDDEN_BELOW_ONE_IN,
            None => order.is_major(&line.counts, &self.summary),
        });
    }
}

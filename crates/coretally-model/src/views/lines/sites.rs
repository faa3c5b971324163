//! Sums the buckets of one line into its sites and byte spans.

use super::counts::{ByClass, Class};
use super::{Calls, Counts, Latency, NodeShare, Shares, Site, Span};
use crate::ids::Compact;
use crate::views::{Address, OwnerId, ratio};
use coretally_core::{CpuId, NodeId};
use std::hash::{Hash, Hasher};

/// The CPU of a sample that has none.
pub(super) const NO_CPU: u32 = u32::MAX;

/// Identifies a bucket: the accesses that the report has no need to tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct BucketKey {
    pub(super) pc: u64,
    /// The line's position among the followed lines.
    pub(super) line: u32,
    pub(super) cpu: u32,
    pub(super) offset: u16,
    /// Zero if unknown.
    pub(super) size: u16,
    pub(super) class: Class,
    pub(super) owner: Option<OwnerId>,
}

impl Hash for BucketKey {
    /// Three words hash in half the time of seven fields.
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let bytes = u64::from(self.offset) << 16 | u64::from(self.size);
        let owner = self.owner.map_or(0, |owner| owner.index() as u64 + 1);
        state.write_u64(self.pc);
        state.write_u64(u64::from(self.line) << 32 | u64::from(self.cpu));
        state.write_u64(owner << 40 | bytes << 8 | self.class.index() as u64);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) node: Option<Compact<NodeId>>,
    /// The position of the calls that led to its first access.
    pub(super) calls: u32,
    pub(super) accesses: u64,
    /// How many of the accesses had a latency.
    pub(super) timed: u64,
    pub(super) cycles: u64,
}

pub(super) type Bucket = (BucketKey, Tally);

/// The order in which [`sites`] needs the buckets.
pub(super) fn order((key, tally): &Bucket) -> impl Ord + use<> {
    (key.line, key.offset, key.pc, key.owner, tally.node)
}

pub(super) fn sites(buckets: &[Bucket], calls: &[Calls], address: u64, line: &Counts) -> Vec<Site> {
    let site = |buckets: &[Bucket]| {
        let counts = count(buckets);
        let node = |buckets: &[Bucket]| NodeShare {
            node: buckets[0].1.node.map(Compact::get),
            cpus: cpus(buckets.iter()),
            shares: Shares::new(&count(buckets), &counts),
        };
        let widest = buckets.iter().map(|(key, _)| key.size).max();
        // The CPU breaks a tie, because the buckets of a site are in no order.
        let busiest = buckets
            .iter()
            .max_by_key(|(key, tally)| (tally.accesses, key.cpu, tally.calls));
        let calls = busiest.and_then(|(_, tally)| calls.get(tally.calls as usize));
        Site {
            calls: calls
                .into_iter()
                .flatten()
                .copied()
                .filter(|&pc| pc != 0)
                .collect(),
            lock: None,
            allocated_at: None,
            allocated_by: None,
            object: None,
            caller: None,
            offset: buckets[0].0.offset.into(),
            size: widest.filter(|&size| size > 0).map(u32::from),
            data: Address(address + u64::from(buckets[0].0.offset)).into(),
            owner: buckets[0].0.owner,
            code: Address(buckets[0].0.pc).into(),
            counts,
            shares: Shares::new(&counts, line),
            latency: Latency {
                local_transfer: mean_latency(buckets, Class::is_local_transfer),
                remote_transfer: mean_latency(buckets, Class::is_remote_transfer),
                other_loads: mean_latency(buckets, |class| {
                    !(class.is_store() || class.is_local_transfer() || class.is_remote_transfer())
                }),
            },
            nodes: buckets
                .chunk_by(|a, b| a.1.node == b.1.node)
                .map(node)
                .collect(),
        }
    };
    let same_site =
        |(a, _): &Bucket, (b, _): &Bucket| (a.offset, a.pc, a.owner) == (b.offset, b.pc, b.owner);
    buckets.chunk_by(same_site).map(site).collect()
}

/// Cuts the line wherever an access starts or ends.
pub(super) fn spans(buckets: &[Bucket]) -> Vec<Span> {
    let bytes = |key: &BucketKey| {
        let start = u32::from(key.offset);
        start..start + u32::from(key.size.max(1))
    };
    let ranges = buckets.iter().map(|(key, _)| bytes(key));
    let cuts = distinct(ranges.flat_map(|range| [range.start, range.end]));
    let span = |cut: &[u32]| {
        let touching = |store| {
            buckets
                .iter()
                .filter(move |(key, _)| key.class.is_store() == store)
                .filter(|(key, _)| bytes(key).contains(&cut[0]))
        };
        Span {
            offset: cut[0],
            size: cut[1] - cut[0],
            loads: touching(false).map(|(_, tally)| tally.accesses).sum(),
            stores: touching(true).map(|(_, tally)| tally.accesses).sum(),
            readers: cpus(touching(false)),
            writers: cpus(touching(true)),
        }
    };
    let spans = cuts.windows(2).map(span);
    spans.filter(|span| span.loads + span.stores > 0).collect()
}

fn count(buckets: &[Bucket]) -> Counts {
    let mut by_class = ByClass::default();
    for (key, tally) in buckets {
        by_class[key.class.index()] += tally.accesses;
    }
    Counts::new(&by_class)
}

fn mean_latency(buckets: &[Bucket], wanted: fn(Class) -> bool) -> Option<f64> {
    let tallies = || buckets.iter().filter(|(key, _)| wanted(key.class));
    ratio(
        tallies().map(|(_, tally)| tally.cycles).sum(),
        tallies().map(|(_, tally)| tally.timed).sum(),
    )
}

fn cpus<'a>(buckets: impl Iterator<Item = &'a Bucket>) -> Vec<CpuId> {
    let known = buckets.map(|(key, _)| key.cpu).filter(|&cpu| cpu != NO_CPU);
    distinct(known.map(|cpu| CpuId(cpu as usize)))
}

pub(super) fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

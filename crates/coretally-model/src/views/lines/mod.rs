//! Which cache lines are contended, and by which code and CPUs.
//!
//! Every line has exact counts. A *followed* line also has buckets, which record who touched which
//! bytes, and a tracker that tells true sharing from false. At first every line is followed. As the
//! buckets use up memory, a line needs more and more transfers to be followed, so the hottest lines
//! of a long run still get their detail. In a running program, every shared line has a tracker, and
//! only the buckets are rationed.

mod counts;
mod groups;
mod layout;
mod live;
mod merge;
mod neighbours;
pub mod path;
mod report;
mod sample;
mod sharing;
mod sites;

pub use counts::{Counts, Loads, Stores};
pub use groups::{ByField, FieldTotals, Group, Member};
pub use layout::{Layout, Part};
pub use live::Alike;
pub use neighbours::{Cause, LONG_LINE_BYTES, Neighbours, Pair, PossibleSharing, Touch};
pub use report::{
    Latency, Line, LineOrder, LineSamples, LinesReport, NodeShare, Object, Shares, Site, Span,
    Summary, TimerSamples,
};
pub use sample::{Operation, Sample, Source};
pub use sharing::{Reloads, Sharing};

use super::{Address, OwnerId, update};
use crate::ids::Compact;
use crate::{Access, Observer, ServedBy};
use coretally_core::NodeId;
use counts::{ByClass, Class};
use rustc_hash::{FxHashMap, FxHashSet};
use sharing::Tracker;
use sites::{Bucket, BucketKey, NO_CPU, Tally};
use std::num::NonZeroU32;

/// The number of transfers that a line needs to be followed doubles (0, 1, 2, 4 and so on) each
/// time that this many buckets have been added.
const BUCKETS_PER_STEP: usize = 200_000;

/// The longest line, in bytes, whose offsets fit in a bucket's key.
const MAX_LINE_SIZE: u32 = 1 << 15;

/// A line's address and address space.
type LineKey = (u64, u32);

/// The address space of samples that belong to no process, such as the kernel's.
const NO_PROCESS: u32 = u32::MAX;

/// The state of one line. Every line touched has one, so it must stay small.
#[derive(Default)]
struct Record {
    /// The low bits of each count; the rest is in `Lines::carries`.
    counts: [u16; Class::COUNT],
    transfers: u16,
    home: Option<Compact<NodeId>>,
    /// One more than its position among the followed lines.
    followed: Option<NonZeroU32>,
}

/// The calls that led to an instruction, the innermost first. Those that are not known are 0.
pub type Calls = [u64; 8];

/// The state of a followed line.
#[derive(Default)]
struct Followed {
    tracker: Tracker,
    writer: Writer,
    /// How many of its accesses are in buckets. After the first, all are.
    in_sites: u64,
}

/// The instruction that makes most of a line's stores, by Boyer and Moore's majority vote.
#[derive(Default)]
struct Writer {
    pc: u64,
    lead: u64,
}

impl Writer {
    fn vote(&mut self, pc: u64) {
        match self.lead {
            0 => *self = Self { pc, lead: 1 },
            _ if pc == self.pc => self.lead += 1,
            _ => self.lead -= 1,
        }
    }
}

/// Finds the contended lines in a stream of samples or modelled accesses.
pub struct Lines {
    line_size: u32,
    total: ByClass,
    summary: Summary,
    records: FxHashMap<LineKey, Record>,
    carries: FxHashMap<LineKey, ByClass>,
    followed: Vec<Followed>,
    /// The instructions that have written a line which was short of the transfers for buckets.
    writers: FxHashSet<u64>,
    /// The position of each chain of calls that a bucket has.
    calls: FxHashMap<Calls, u32>,
    buckets: FxHashMap<BucketKey, Tally>,
    neighbours: Option<Neighbours>,
}

impl Lines {
    /// An empty view of lines of this many bytes: a power of two, up to 32 KiB.
    pub fn new(line_size: u32) -> Self {
        Self {
            line_size: line_size.min(MAX_LINE_SIZE).next_power_of_two(),
            total: ByClass::default(),
            summary: Summary::default(),
            records: FxHashMap::default(),
            carries: FxHashMap::default(),
            followed: Vec::new(),
            writers: FxHashSet::default(),
            calls: FxHashMap::default(),
            buckets: FxHashMap::default(),
            neighbours: None,
        }
    }

    /// Counts one access.
    #[inline(always)]
    pub fn add(&mut self, sample: &Sample) {
        self.add_owned(sample, false, || None, || None);
    }

    /// `owner` tells what holds the sample's address. It is asked only if the line has buckets, and
    /// `calls` only for a new bucket.
    #[inline(always)]
    fn add_owned(
        &mut self,
        sample: &Sample,
        follows_all: bool,
        owner: impl FnOnce() -> Option<OwnerId>,
        calls: impl FnOnce() -> Option<Calls>,
    ) {
        let class = Class::of(sample.operation, sample.source);
        self.total[class.index()] += 1;
        count_flag(&mut self.summary.locked, sample.locked);
        count_flag(&mut self.summary.blocked, sample.blocked);
        let Some(address) = sample.address else {
            self.summary.without_address += 1;
            return;
        };
        let offset = address as u32 & (self.line_size - 1);
        let key = (
            address - u64::from(offset),
            sample.process.unwrap_or(NO_PROCESS),
        );
        let (followed, is_hot) = update(&mut self.records, key, |record| {
            let count = &mut record.counts[class.index()];
            *count = count.wrapping_add(1);
            if *count == 0 {
                self.carries.entry(key).or_default()[class.index()] += 1 << u16::BITS;
            }
            record.transfers = record
                .transfers
                .saturating_add(sample.source.is_transfer().into());
            record.home = sample.home.map(Compact::new).or(record.home);
            let is_hot = record.transfers >= transfers_to_follow(self.buckets.len());
            if record.followed.is_none() && (is_hot || follows_all) {
                self.followed.push(Followed::default());
                record.followed = NonZeroU32::new(self.followed.len() as u32);
            }
            (record.followed, is_hot)
        });
        let Some(line) = followed.map(|followed| followed.get() - 1) else {
            return;
        };
        let size = sample.size.unwrap_or(0).min(self.line_size - offset);
        let mask = (size > 0).then(|| self.mask(offset, size));
        let followed = &mut self.followed[line as usize];
        if let Some((cpu, mask)) = sample.cpu.zip(mask) {
            followed.tracker.touch(cpu, mask, class.is_store());
        }
        if class.is_store() {
            followed.writer.vote(sample.pc);
        }
        // Each instruction gets one line with buckets, which can then stand for its other lines.
        let has_buckets = is_hot
            || followed.in_sites > 0
            || (class.is_store() && self.writers.insert(followed.writer.pc));
        if !has_buckets {
            return;
        }
        followed.in_sites += 1;
        let key = BucketKey {
            pc: sample.pc,
            line,
            cpu: sample.cpu.map_or(NO_CPU, |cpu| cpu.0 as u32),
            offset: offset as u16,
            size: size as u16,
            class,
            owner: owner(),
        };
        update(&mut self.buckets, key, |tally| {
            if tally.accesses == 0
                && let Some(calls) = calls()
            {
                let next = self.calls.len() as u32;
                tally.calls = *self.calls.entry(calls).or_insert(next);
            }
            tally.node = sample.node.map(Compact::new);
            tally.accesses += 1;
            tally.timed += u64::from(sample.latency.is_some());
            tally.cycles += u64::from(sample.latency.unwrap_or(0));
        });
    }

    /// A bit for each byte, or for each 64th of a longer line.
    fn mask(&self, offset: u32, size: u32) -> u64 {
        let shift = self.line_size.ilog2().saturating_sub(6);
        let (first, last) = (offset >> shift, (offset + size - 1) >> shift);
        (u64::MAX << first) & (u64::MAX >> (63 - last))
    }

    /// The summary and the shared lines, ranked. Lines under 0.1% are left out unless `all` is set.
    pub fn finish(self, order: LineOrder, all: bool) -> LinesReport {
        let summary = self.summary();
        // Filter first, because a line's description is far bigger than its record.
        let listed: Vec<_> = self
            .shared()
            .map(|(key, record)| (key, record, Counts::new(&self.counts_of(key, record))))
            .filter(|(_, _, counts)| all || order.is_major(counts, &summary))
            .collect();
        let buckets = self.sorted_buckets(listed.iter().map(|(_, record, _)| *record));
        let describe = |&(key, record, counts)| self.describe(key, record, counts, &buckets);
        let lines = listed.iter().map(describe).collect();
        let mut report = LinesReport::new(self.line_size, summary, lines);
        report.rank(order);
        report
    }

    fn shared(&self) -> impl Iterator<Item = (&LineKey, &Record)> {
        let records = self.records.iter();
        records.filter(|(_, record)| record.transfers > 0)
    }

    fn summary(&self) -> Summary {
        let mut on_shared = ByClass::default();
        for (key, record) in self.shared() {
            let counts = self.counts_of(key, record);
            on_shared
                .iter_mut()
                .zip(counts)
                .for_each(|(sum, count)| *sum += count);
        }
        Summary {
            counts: Counts::new(&self.total),
            lines: self.records.len() as u64,
            shared_lines: self.shared().count() as u64,
            on_shared_lines: Counts::new(&on_shared),
            ..self.summary
        }
    }

    fn followed_of(&self, record: &Record) -> Option<&Followed> {
        Some(&self.followed[record.followed?.get() as usize - 1])
    }

    fn counts_of(&self, key: &LineKey, record: &Record) -> ByClass {
        let carries = self.carries.get(key).copied().unwrap_or_default();
        std::array::from_fn(|class| carries[class] + u64::from(record.counts[class]))
    }

    fn sorted_buckets<'a>(&self, records: impl Iterator<Item = &'a Record>) -> Sorted {
        let mut wanted = vec![false; self.followed.len()];
        for followed in records.filter_map(|record| record.followed) {
            wanted[followed.get() as usize - 1] = true;
        }
        let buckets = self.buckets.iter().map(|(key, tally)| (*key, *tally));
        let mut buckets: Vec<Bucket> = buckets
            .filter(|(key, _)| wanted[key.line as usize])
            .collect();
        buckets.sort_unstable_by_key(sites::order);
        let mut calls = vec![Calls::default(); self.calls.len()];
        for (&own, &at) in &self.calls {
            calls[at as usize] = own;
        }
        Sorted { buckets, calls }
    }

    fn describe(&self, key: &LineKey, record: &Record, counts: Counts, sorted: &Sorted) -> Line {
        let Sorted { buckets, calls } = sorted;
        let line = record.followed.map(|followed| followed.get() - 1);
        let buckets = &buckets[buckets.partition_point(|(key, _)| Some(key.line) < line)..];
        let buckets = &buckets[..buckets.partition_point(|(key, _)| Some(key.line) == line)];
        let reloads = self.followed_of(record).map(|line| line.tracker.reloads());
        let reloads = reloads.filter(|reloads| *reloads != Reloads::default());
        let in_sites: u64 = buckets.iter().map(|(_, tally)| tally.accesses).sum();
        Line {
            samples: None,
            alike: None,
            address: Address(key.0),
            process: Some(key.1).filter(|&process| process != NO_PROCESS),
            share: None,
            home: record.home.map(Compact::get),
            counts,
            sharing: reloads.map_or(Sharing::Unknown, Reloads::verdict),
            reloads,
            bytes: sites::spans(buckets),
            sites: sites::sites(buckets, calls, key.0, &counts),
            accesses_without_site: counts.accesses() - in_sites,
        }
    }
}

/// The buckets of the lines that are to be described, and the calls that they refer to.
struct Sorted {
    buckets: Vec<Bucket>,
    calls: Vec<Calls>,
}

fn transfers_to_follow(buckets: usize) -> u16 {
    (1u32 << (buckets / BUCKETS_PER_STEP).min(16) >> 1) as u16
}

#[inline(always)]
fn count_flag(count: &mut Option<u64>, flag: Option<bool>) {
    if let Some(flag) = flag {
        *count.get_or_insert(0) += u64::from(flag);
    }
}

impl Observer for Lines {
    #[inline(always)]
    fn access(&mut self, access: &Access, served: ServedBy) {
        if let Some(sample) = Sample::modelled(access, served) {
            self.add(&sample);
        }
    }
}

//! Judges which samples waited for a line that another thread was using.
//!
//! 1. An access *conflicts* if a thread that is running beside it used its line within a window of
//!    time, and one of the two wrote. The sharing is true if their bytes often overlap.
//! 2. Threads that are both running may still use a line one after the other. Then a *pair* of
//!    their samples, taken at nearly the same moment, seldom conflicts, although many in the window
//!    do. So a line counts only if pairs conflict about as often as any other samples.
//! 3. If the turns are shorter than a sampling period, most pairs span several turns. The closest
//!    pairs do not, so a line does not count if clearly too few of those conflict.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use coretally_core::CpuId;
use coretally_trace::Registers;
use rustc_hash::FxHashMap;

use crate::function::Access;
use crate::sample::Sample;
use crate::spaces::Place;
use crate::stacks::StackId;

pub(crate) const LINE_BYTES: u64 = 64;
/// How far the window reaches on each side of a sample, in sampling periods.
const WINDOW_PERIODS: u64 = 32;
/// The most uses of a line that are examined on each side of a sample.
const MAX_USES: usize = 256;
/// With this many expected conflicts, a line is judged alone. Others are pooled by instruction.
const ENOUGH_EXPECTED: f64 = 4.0;
/// The fewest conflicting pairs that are taken for more than chance.
const LEAST_PAIRS: u64 = 2;
/// The times between the samples of a close pair. In a still closer pair, one thread's interrupt
/// has kept it from contending with the other.
const CLOSE_NS: Range<u64> = 30_000..150_000;
/// A count is clearly too low if it is this many standard deviations below the expected one.
const CLEARLY: f64 = 2.5;
/// A kind of sharing with less than one in this many of a line's samples is counted with the other.
const MINOR_BELOW_ONE_IN: u64 = 10;
/// An access is true sharing if at least one in this many of its conflicts is over its own bytes.
const TRUE_FROM_ONE_IN: u32 = 5;
/// When there are this many sites, the lines with the fewest samples are forgotten.
const MAX_SITES: usize = 1 << 17;

/// A process, and the address of a line in it.
pub(crate) type LineKey = (u32, u64);

#[derive(Clone, Copy)]
struct Use {
    time: u64,
    thread: u32,
    /// A bit for each byte of the line.
    bytes: u64,
    writes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Overlaps {
    Never,
    Seldom,
    Often,
}

#[derive(Clone, Copy, Default)]
struct Pairs {
    conflicting: u64,
    /// How many would conflict if the threads used the line independently.
    expected: f64,
}

impl Pairs {
    fn add(&mut self, other: Self) {
        self.conflicting += other.conflicting;
        self.expected += other.expected;
    }

    fn are_few(self) -> bool {
        (self.conflicting as f64) < self.expected / 2.0
    }

    /// The count follows a Poisson distribution.
    fn are_clearly_few(self) -> bool {
        self.are_few() && (self.conflicting as f64) < self.expected - CLEARLY * self.expected.sqrt()
    }
}

#[derive(Clone, Copy, Default)]
struct Evidence {
    all: Pairs,
    close: Pairs,
}

impl Evidence {
    fn add(&mut self, other: Self) {
        self.all.add(other.all);
        self.close.add(other.close);
    }

    fn is_thin(self) -> bool {
        self.all.expected < ENOUGH_EXPECTED
    }

    fn is_simultaneous(self) -> bool {
        self.all.conflicting >= LEAST_PAIRS && !self.all.are_few() && !self.close.are_clearly_few()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SiteKey {
    pub(crate) offset: u8,
    pub(crate) instruction: Place,
    pub(crate) callers: Option<StackId>,
}

pub(crate) struct SiteTally {
    /// The first access that was seen, and the registers at that instruction.
    pub(crate) access: Access,
    pub(crate) registers: Registers,
    pub(crate) in_file: Option<Place>,
    /// How many samples saw the access, whether or not they had stalled on it.
    pub(crate) seen: u64,
    pub(crate) cpus: BTreeSet<CpuId>,
    evidence: Evidence,
    false_sharing: u64,
}

#[derive(Default)]
pub(crate) struct LineTally {
    pub(crate) true_sharing: u64,
    pub(crate) false_sharing: u64,
    pub(crate) threads: BTreeSet<u32>,
    pub(crate) sites: BTreeMap<SiteKey, SiteTally>,
    /// The bytes at which true sharing has been seen.
    shared_bytes: u64,
}

impl LineTally {
    fn samples(&self) -> u64 {
        self.true_sharing + self.false_sharing
    }

    /// The data beside a lock is seldom sampled, so the other thread's use of it is often missed.
    /// On a line that is mostly true sharing, it is enough to have seen that use once.
    fn settle_shared_bytes(&mut self) {
        let is_shared = |site: &&SiteTally| bytes_of(&site.access) & self.shared_bytes != 0;
        let sites = self.sites.values().filter(is_shared);
        let missed: u64 = sites.map(|site| site.false_sharing).sum();
        if self.true_sharing >= self.false_sharing {
            self.true_sharing += missed;
            self.false_sharing -= missed;
        }
    }

    fn evidence(&self) -> Evidence {
        let mut total = Evidence::default();
        self.sites
            .values()
            .for_each(|site| total.add(site.evidence));
        total
    }
}

/// The lines that were contended, and how many samples could be judged.
pub(crate) struct Verdicts {
    /// The samples that had conflicts, but too few to tell them from chance.
    pub(crate) undecided: u64,
    pub(crate) lines: BTreeMap<LineKey, LineTally>,
    pub(crate) concurrent: u64,
}

pub(crate) struct Judge {
    period_ns: u64,
    /// The samples that are not yet judged, in order of time, with their callers.
    waiting: VecDeque<(Sample, Option<StackId>)>,
    recent: FxHashMap<LineKey, VecDeque<Use>>,
    swept_ns: u64,
    lines: FxHashMap<LineKey, LineTally>,
    sites: usize,
    concurrent: u64,
}

impl Judge {
    pub(crate) fn new(period_ns: u64) -> Self {
        Self {
            period_ns,
            waiting: VecDeque::new(),
            recent: FxHashMap::default(),
            swept_ns: 0,
            lines: FxHashMap::default(),
            sites: 0,
            concurrent: 0,
        }
    }

    /// Samples must come in order of time.
    pub(crate) fn add(&mut self, sample: Sample, callers: Option<StackId>) {
        let (time, thread) = (sample.time, sample.thread);
        self.judge_until(time.saturating_sub(self.window_ns()));
        for (access, _) in sample.accesses.iter().flat_map(|accesses| &accesses.list) {
            let uses = self.recent.entry(line_of(&sample, access)).or_default();
            let (bytes, writes) = (bytes_of(access), access.operand.writes);
            uses.push_back(Use {
                time,
                thread,
                bytes,
                writes,
            });
        }
        self.waiting.push_back((sample, callers));
    }

    pub(crate) fn finish(mut self) -> Verdicts {
        self.judge_until(u64::MAX);
        let is_thin = |line: &LineTally| line.evidence().is_thin();
        let mut pooled = FxHashMap::<Place, Evidence>::default();
        for (key, site) in self
            .lines
            .values()
            .filter(|line| is_thin(line))
            .flat_map(|line| &line.sites)
        {
            pooled
                .entry(key.instruction)
                .or_default()
                .add(site.evidence);
        }
        let mut undecided = 0;
        self.lines.retain(|_, line| {
            let mut pools = line.sites.keys().map(|key| pooled.get(&key.instruction));
            let is_contended = match is_thin(line) {
                true => pools.clone().flatten().any(|pool| pool.is_simultaneous()),
                false => line.evidence().is_simultaneous(),
            };
            let is_few = |pool: Option<&Evidence>| pool.is_some_and(|pool| pool.is_thin());
            if !is_contended && is_thin(line) && pools.all(is_few) {
                undecided += line.samples();
            }
            is_contended && line.samples() > 0
        });
        for line in self.lines.values_mut() {
            line.settle_shared_bytes();
            let all = line.samples();
            if line.true_sharing * MINOR_BELOW_ONE_IN < all {
                (line.true_sharing, line.false_sharing) = (0, all);
            } else if line.false_sharing * MINOR_BELOW_ONE_IN < all {
                (line.true_sharing, line.false_sharing) = (all, 0);
            }
        }
        Verdicts {
            undecided,
            lines: self.lines.into_iter().collect(),
            concurrent: self.concurrent,
        }
    }

    fn window_ns(&self) -> u64 {
        WINDOW_PERIODS * self.period_ns
    }

    fn judge_until(&mut self, end_ns: u64) {
        while let Some((first, callers)) =
            self.waiting.pop_front_if(|(first, _)| first.time < end_ns)
        {
            self.judge(&first, callers);
        }
        let oldest_ns = end_ns.saturating_sub(self.window_ns());
        if oldest_ns.saturating_sub(self.swept_ns) > self.window_ns() {
            self.swept_ns = oldest_ns;
            self.recent.retain(|_, uses| {
                uses.drain(..uses.partition_point(|one| one.time < oldest_ns));
                !uses.is_empty()
            });
        }
    }

    fn judge(&mut self, sample: &Sample, callers: Option<StackId>) {
        let is_concurrent = !sample.beside.is_empty();
        let is_readable = sample.is_decoded && !sample.has_lost_address;
        self.concurrent += u64::from(is_readable && is_concurrent);
        let Some(accesses) = sample.accesses.as_ref().filter(|_| is_concurrent) else {
            return;
        };
        for (at, &(access, in_file)) in accesses.list.iter().enumerate() {
            let Some((overlaps, evidence)) = self.conflicts(sample, &access) else {
                continue;
            };
            let is_true = overlaps == Overlaps::Often;
            let line = self.lines.entry(line_of(sample, &access)).or_default();
            line.threads.insert(sample.thread);
            let count = if is_true {
                &mut line.true_sharing
            } else {
                &mut line.false_sharing
            };
            *count += u64::from(accesses.stalled == Some(at));
            if overlaps != Overlaps::Never {
                line.shared_bytes |= bytes_of(&access);
            }
            let key = SiteKey {
                offset: (access.address % LINE_BYTES) as u8,
                instruction: Place {
                    module: accesses.module,
                    address: access.instruction,
                },
                callers,
            };
            let site = line.sites.entry(key).or_insert_with(|| {
                self.sites += 1;
                SiteTally {
                    access,
                    registers: accesses.registers.without(access.changed),
                    in_file,
                    seen: 0,
                    false_sharing: 0,
                    cpus: BTreeSet::new(),
                    evidence: Evidence::default(),
                }
            });
            site.seen += 1;
            site.false_sharing += u64::from(!is_true && accesses.stalled == Some(at));
            site.cpus.extend(sample.cpu);
            site.evidence.add(evidence);
        }
        if self.sites > MAX_SITES {
            self.forget_rare_lines();
        }
    }

    /// If an access conflicts, how often over its own bytes, and the evidence that it is
    /// simultaneous.
    fn conflicts(&self, sample: &Sample, access: &Access) -> Option<(Overlaps, Evidence)> {
        let uses = self.recent.get(&line_of(sample, access))?;
        let middle = uses.partition_point(|other| other.time < sample.time);
        let others = uses.range(middle.saturating_sub(MAX_USES)..uses.len().min(middle + MAX_USES));
        let (mut conflicts, mut evidence, mut last) = (0_u32, Evidence::default(), None);
        let (mut overlapping, mut last_overlapping) = (0, None);
        for other in others.filter(|other| other.writes || access.operand.writes) {
            if other.time.abs_diff(sample.time) <= self.window_ns()
                && let Ok(at) = sample
                    .beside
                    .binary_search_by_key(&other.thread, |one| one.thread)
            {
                if other.bytes & bytes_of(access) != 0 {
                    let this = Some((other.thread, other.time));
                    overlapping +=
                        u32::from(std::mem::replace(&mut last_overlapping, this) != this);
                }
                // One sample may have several accesses to the line.
                if last.replace((other.thread, other.time)) != last {
                    conflicts += 1;
                    if let Some(paired_at) = sample.beside[at].paired_at {
                        let pair = Pairs {
                            conflicting: u64::from(other.time == paired_at),
                            expected: 1.0 / (2 * WINDOW_PERIODS) as f64,
                        };
                        evidence.all.add(pair);
                        if CLOSE_NS.contains(&(sample.time - paired_at)) {
                            evidence.close.add(pair);
                        }
                    }
                }
            }
        }
        let overlaps = match overlapping {
            0 => Overlaps::Never,
            some if some * TRUE_FROM_ONE_IN < conflicts => Overlaps::Seldom,
            _ => Overlaps::Often,
        };
        (conflicts > 0).then_some((overlaps, evidence))
    }

    fn forget_rare_lines(&mut self) {
        let mut least = 1;
        while self.sites > MAX_SITES / 2 {
            self.lines.retain(|_, line| line.samples() >= least);
            self.sites = self.lines.values().map(|line| line.sites.len()).sum();
            least *= 2;
        }
    }
}

fn line_of(sample: &Sample, access: &Access) -> LineKey {
    (sample.process, access.address / LINE_BYTES * LINE_BYTES)
}

/// An access that crosses into the next line counts only in its first.
pub(crate) fn bytes_of(access: &Access) -> u64 {
    let size = u64::from(access.operand.size).clamp(1, LINE_BYTES);
    u64::MAX >> (LINE_BYTES - size) << (access.address % LINE_BYTES)
}

#[cfg(test)]
mod tests;

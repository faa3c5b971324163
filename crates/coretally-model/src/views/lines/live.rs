//! The lines view of a running program, which can't afford a record for each private line, or a
//! description of each shared one.

use super::counts::Class;
use super::{
    Calls, Counts, Line, LineOrder, Lines, LinesReport, Neighbours, Operation, Reloads, Sample,
    Source,
};
use crate::views::{Address, OwnerId};
use crate::{Access, ServedBy};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// This many of the busiest lines are always described.
const DESCRIBED_LINES: usize = 256;

/// The lines that are not listed, and that the same instruction writes as a listed one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Alike {
    pub lines: u64,
    pub loads: u64,
    pub stores: u64,
    pub local_transfers: u64,
    pub remote_transfers: u64,
    pub reloads: Reloads,
}

impl Lines {
    /// Counts an access in the summary. It is counted for its line too, once that line has moved
    /// between cores. `owner` tells what holds the address at the moment, and `calls` what called
    /// the running function.
    pub fn add_once_shared(
        &mut self,
        access: &Access,
        served: ServedBy,
        may_be_shared: bool,
        owner: impl FnOnce() -> Option<OwnerId>,
        calls: impl FnOnce() -> Calls,
    ) {
        let Some(sample) = Sample::modelled(access, served) else {
            return;
        };
        let line = access.address & !u64::from(self.line_size - 1);
        if sample.source.is_transfer()
            || (may_be_shared && self.records.contains_key(&(line, access.thread.pid)))
        {
            let cpu = access.cpu;
            self.add_owned(&Sample { cpu, ..sample }, true, owner, || Some(calls()));
        } else {
            self.total[Class::of(sample.operation, sample.source).index()] += 1;
        }
    }

    /// What the threads' bursts of accesses go to.
    pub fn neighbours(&mut self) -> &mut Neighbours {
        self.neighbours
            .get_or_insert_with(|| Neighbours::new(self.line_size))
    }

    /// How many lines those accesses have moved between cores.
    pub fn shared_lines(&self) -> usize {
        self.records.len()
    }

    /// Adds L1 hits and L2 hits on private lines to the summary.
    pub fn add_private_hits(&mut self, operation: Operation, first: u64, second: u64) {
        self.total[Class::of(operation, Source::L1).index()] += first;
        self.total[Class::of(operation, Source::L2).index()] += second;
    }

    /// A report that accounts for every shared line. Unless `all` is set, only the busiest lines
    /// are listed, and one line stands for all the others that the same instruction writes.
    pub fn finish_live(self, all: bool) -> LinesReport {
        let mut summary = self.summary();
        let with_counts = |(key, record)| (key, record, Counts::new(&self.counts_of(key, record)));
        let mut shared = Vec::from_iter(self.records.iter().map(with_counts));
        shared.sort_unstable_by_key(|(key, _, counts)| (Reverse(counts.transfers()), **key));
        let major = shared.partition_point(|line| LineOrder::Total.is_major(&line.2, &summary));
        let described = if all {
            shared.len()
        } else {
            major.max(DESCRIBED_LINES)
        };

        // Of each kind, the line whose sites have the most accesses stands for the others.
        let mut kinds = FxHashMap::<u64, Vec<usize>>::default();
        let followed = |at: usize| self.followed_of(shared[at].1);
        for at in described..shared.len() {
            let writer = followed(at).map_or(0, |line| line.writer.pc);
            kinds.entry(writer).or_default().push(at);
        }
        let mut listed = Vec::from_iter((0..described.min(shared.len())).map(|at| (at, None)));
        for (writer, rest) in kinds {
            let seen = |&at: &usize| followed(at).map_or(0, |line| line.in_sites);
            let own = rest
                .iter()
                .copied()
                .max_by_key(seen)
                .filter(|at| seen(at) > 0);
            let is_alike = |at: &usize| followed(*at).is_some_and(|line| line.writer.pc == writer);
            let chosen = own
                .or_else(|| (0..described).rfind(is_alike))
                .unwrap_or(rest[0]);
            let mut alike = Alike::default();
            for &at in rest.iter().filter(|&&at| at != chosen) {
                let reloads = followed(at).map(|line| line.tracker.reloads());
                alike.add(&shared[at].2, reloads.unwrap_or_default());
            }
            let alike = Some(alike).filter(|alike| alike.lines > 0);
            match chosen < described {
                true => listed[chosen].1 = alike,
                false => listed.push((chosen, alike)),
            }
        }

        let buckets = self.sorted_buckets(listed.iter().map(|&(at, _)| shared[at].1));
        let describe = |&(at, alike): &(usize, _)| {
            let (key, record, counts) = shared[at];
            let line = self.describe(key, record, counts, &buckets);
            Line { alike, ..line }
        };
        let lines = Vec::from_iter(listed.iter().map(describe));
        summary.reloads = Some(lines.iter().map(Line::all_reloads).sum());
        let mut report = LinesReport::new(self.line_size, summary, lines);
        report.pairs = self.neighbours.iter().flat_map(Neighbours::pairs).collect();
        report.rank(LineOrder::Total);
        report
    }
}

impl Alike {
    fn add(&mut self, counts: &Counts, reloads: Reloads) {
        self.lines += 1;
        self.loads += counts.loads;
        self.stores += counts.stores;
        self.local_transfers += counts.local_transfers;
        self.remote_transfers += counts.remote_transfers;
        self.reloads = [self.reloads, reloads].into_iter().sum();
    }
}

impl LinesReport {
    /// Each data address that is to be named, with its owner.
    pub fn owned(&self) -> impl Iterator<Item = (Address, Option<OwnerId>)> {
        let sites = self.lines.iter().flat_map(|line| &line.sites);
        let sides = self.pairs.iter().flat_map(|pair| pair.sides);
        sites
            .map(|site| (site.data.address, site.owner))
            .chain(sides)
    }

    /// Counts all reloads of a line that holds only a lock and its data as true sharing. A thread
    /// that finds the data gone would have had to fetch the lock anyway.
    pub fn count_locks_as_true_sharing(&mut self) {
        for line in self.lines.iter_mut().filter(|line| line.is_one_lock()) {
            let others = line.alike.iter_mut().map(|alike| &mut alike.reloads);
            for reloads in line.reloads.iter_mut().chain(others) {
                reloads.true_sharing += std::mem::take(&mut reloads.false_sharing);
            }
            line.sharing = super::Sharing::True;
        }
        self.summary.reloads = Some(self.lines.iter().map(Line::all_reloads).sum());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AccessKind, Place, ThreadId};
    use coretally_core::CpuId;

    /// Two CPUs take turns to write their own halves of each line, five times each.
    fn spread_over(count: u64) -> LinesReport {
        let mut lines = Lines::new(64);
        for (line, turn) in (0..count).flat_map(|line| (0..10).map(move |turn| (line, turn))) {
            let access = Access {
                thread: ThreadId { pid: 0, tid: 0 },
                cpu: Some(CpuId(turn % 2)),
                place: Place::default(),
                pc: 1 + line % 2,
                address: line * 64 + turn as u64 % 2 * 32,
                size: 8,
                kind: AccessKind::Store,
            };
            let served = ServedBy::Transfer {
                remote: true,
                missed: 2,
            };
            lines.add_once_shared(&access, served, true, || None, Calls::default);
        }
        lines.finish_live(false)
    }

    #[test]
    fn sharing_that_is_spread_over_many_lines_is_all_counted() {
        // So many lines that the later ones get sites late.
        const LINES: u64 = 250_000;
        let report = spread_over(LINES);
        assert_eq!(report.lines.len(), DESCRIBED_LINES + 2);
        assert_eq!(report.reloads().false_sharing, 8 * LINES);
        let groups = &report.by_field().groups;
        assert_eq!(groups.len(), 2);
        for group in groups {
            assert_eq!((group.lines, group.false_sharing), (LINES / 2, 4 * LINES));
            let stores = group.members[0].stores;
            assert_eq!((group.transfers(), stores), (5 * LINES, 5 * LINES));
        }
    }
}

//! A hierarchy with clocks.

use super::contention::Contention;
use super::dram::Dram;
use super::jitter::Jitter;
use super::pages::Pages;
use super::{Costs, Runner, Time};
use crate::cache::{Hierarchy, HierarchySpec, PrivateHit, SpecError};
use crate::{Access, AccessKind, CacheId, CoreId, NodeId, Observer, ServedBy};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The shape of a machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MachineSpec {
    /// Its caches and cores. Pages go by policy, whatever its placement says.
    pub hierarchy: HierarchySpec,
    /// From each core to each node that has memory, in any unit.
    pub distances: Vec<BTreeMap<NodeId, u64>>,
}

/// Which loads go on beside each other. Nothing shows which of them depend on each other, so these
/// are the two bounds. Stores and sequential loads always overlap, and atomics never do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    /// Each waits for the one before.
    #[default]
    None,
    /// As many as can be in flight.
    Full,
}

/// The costs that are paid here, as times.
#[derive(Debug)]
struct Prices {
    access: Time,
    atomic: Time,
    /// Alone, and as one of as many as can be in flight.
    l2: [Time; 2],
    l3: Time,
    /// Within a chip, and across chips.
    transfers: [Time; 2],
    misses_in_flight: usize,
}

/// Caches, memory and the queues for them.
#[derive(Debug)]
pub struct TimedMachine {
    /// Which loads overlap.
    pub overlap: Overlap,
    pub(super) hierarchy: Hierarchy,
    line_shift: u32,
    prices: Prices,
    contention: Contention,
    pub(super) dram: Dram,
    pub(super) pages: Pages,
    jitter: Jitter,
    /// How many levels of cache each core has.
    levels: Vec<u8>,
    /// A bit for each line that has been read from memory, in words of 64 lines.
    touched: FxHashMap<u64, u64>,
}

impl TimedMachine {
    /// An idle machine with empty caches, if its description makes sense.
    pub fn new(spec: MachineSpec, costs: &Costs, seed: u64) -> Result<Self, SpecError> {
        let hierarchy = Hierarchy::new(spec.hierarchy.clone())?;
        let (cores, caches) = (&spec.hierarchy.cores, &spec.hierarchy.caches);
        if spec.distances.len() != cores.len() || spec.distances.iter().any(BTreeMap::is_empty) {
            return Err(SpecError {
                cache: None,
                message: "each core needs a node that has memory".into(),
            });
        }
        let path =
            |first| std::iter::successors(Some(first), |id: &CacheId| caches[id.index()].parent);
        let time = Time::from_cycles;
        Ok(Self {
            overlap: Overlap::default(),
            hierarchy,
            line_shift: spec.hierarchy.line_size.ilog2(),
            prices: Prices {
                access: time(costs.access),
                atomic: time(costs.atomic),
                l2: [costs.l2, costs.l2 / costs.misses_in_flight].map(time),
                l3: time(costs.l3),
                transfers: [costs.local_transfer, costs.remote_transfer].map(time),
                misses_in_flight: costs.misses_in_flight as usize,
            },
            contention: Contention::new(),
            dram: Dram::new(&spec, costs),
            pages: Pages::new(time(costs.page_fault)),
            jitter: Jitter::new(seed),
            levels: (cores.iter().map(|core| path(core.data_cache).count() as u8)).collect(),
            touched: FxHashMap::default(),
        })
    }

    /// The caches and memory.
    pub fn hierarchy(&self) -> &Hierarchy {
        &self.hierarchy
    }

    /// The line that holds an address.
    #[inline(always)]
    pub fn line(&self, address: u64) -> u64 {
        address >> self.line_shift
    }

    /// How many distinct lines have been touched.
    pub fn lines_touched(&self) -> u64 {
        let counts = self.touched.values().map(|word| word.count_ones());
        counts.map(u64::from).sum()
    }

    /// Takes all dirty lines as written back, so that whoever runs next does not pay for them.
    pub fn clean_caches(&mut self) {
        self.hierarchy.clean_all();
    }

    /// Puts a thread on a core.
    pub fn seat(&self, runner: &mut Runner, core: CoreId) {
        runner.place = self.hierarchy.place(core);
        runner.caches = self.hierarchy.own_caches(core);
        runner.levels = self.levels[core.index()];
        if runner.dram_bytes.is_empty() {
            runner.dram_bytes = self.dram.nodes.iter().map(|&node| (node, 0)).collect();
        }
    }

    /// From 75% to 125% of a cost, by the seed.
    pub fn vary(&mut self, cost: Time) -> Time {
        self.jitter.vary(cost)
    }

    /// False if no core has ever taken the line from another.
    #[inline(always)]
    pub fn may_be_shared(&self, line: u64) -> bool {
        self.contention.may_have_moved(line)
    }

    /// Whether cores have taken the line from each other of late.
    pub fn is_contended(&self, runner: &Runner, line: u64) -> bool {
        self.contention.is_moving(line, runner.clock)
    }

    /// Whether a caller may count for itself each access to the latest line that a thread used
    /// among those that are equal modulo `groups`, as long as nobody else runs.
    pub fn allows_repeats(&self, groups: u64) -> bool {
        self.hierarchy.keeps_latest_of(groups)
    }

    /// Takes such a count. The stores were to lines that the thread owned.
    #[inline(always)]
    pub fn add_repeats(&mut self, runner: &mut Runner, loads: u64, stores: u64) {
        self.hierarchy.add_repeats(runner.caches, loads, stores);
        runner.counts.loads += loads;
        runner.counts.stores += stores;
        runner.clock += self.prices.access * (loads + stores);
    }

    /// Serves an access to a line that is not contended, if the core's own caches can.
    #[inline(always)]
    pub fn try_private(
        &mut self,
        runner: &mut Runner,
        line: u64,
        kind: AccessKind,
    ) -> Option<PrivateHit> {
        let hit = (self.hierarchy).try_private(runner.caches, line, kind.writes())?;
        if hit.missed {
            self.place_page(runner, line << self.line_shift);
            runner.count(ServedBy::Cache { level: 2 });
            self.await_second_level(runner, line, kind);
        }
        self.issue(runner, kind);
        Some(hit)
    }

    /// Queues for a line that another core holds, and gives the time at which it arrives. The old
    /// owner keeps it for half of its way: the clock is set to that moment, and all runners that
    /// are then behind must run before the [`access`](Self::access).
    pub fn request(&mut self, runner: &mut Runner, line: u64, kind: AccessKind) -> Option<Time> {
        let cost = |far| self.jitter.vary(self.prices.transfers[usize::from(far)]);
        let (start, end) = self.contention.queue(runner, line, kind.writes(), cost)?;
        runner.clock = start + (end - start).scaled(128);
        Some(end)
    }

    /// Runs an access within one line. `arrival` is what [`request`](Self::request) gave.
    pub fn access(
        &mut self,
        runner: &mut Runner,
        access: Access,
        arrival: Option<Time>,
    ) -> ServedBy {
        let line = self.line(access.address);
        self.place_page(runner, access.address);
        let mut served = Served(ServedBy::Cache { level: 1 });
        self.hierarchy.access(access, &mut served);
        let served = served.0;
        runner.count(served);

        let end = self.end_of(runner, line, served);
        while let Some(node) = self.hierarchy.write_backs().pop() {
            self.move_line(runner, node);
        }
        match arrival {
            Some(arrival) => runner.clock = runner.clock.max(arrival),
            None if served.missed_levels() == 0 => {}
            None if served == (ServedBy::Cache { level: 2 }) => {
                self.await_second_level(runner, line, access.kind);
            }
            None if self.overlaps(runner, line, access.kind) => {
                runner.overlap(end, self.prices.misses_in_flight);
            }
            None => runner.clock = end,
        }
        let transferred = matches!(served, ServedBy::Transfer { .. });
        (self.contention).note(runner, line, access.kind.writes(), transferred);
        self.issue(runner, access.kind);
        served
    }

    #[inline(always)]
    fn issue(&self, runner: &mut Runner, kind: AccessKind) {
        runner.clock += self.prices.access;
        match kind.writes() {
            true => runner.counts.stores += 1,
            false => runner.counts.loads += 1,
        }
        if kind == AccessKind::Atomic {
            runner.clock += self.prices.atomic;
            runner.counts.atomics += 1;
        }
    }

    /// The second level has no queue, so this needs no clock that is up to date.
    #[inline(always)]
    fn await_second_level(&self, runner: &mut Runner, line: u64, kind: AccessKind) {
        let overlaps = self.overlaps(runner, line, kind);
        runner.clock += self.prices.l2[usize::from(overlaps)];
    }

    #[inline(always)]
    fn overlaps(&self, runner: &mut Runner, line: u64, kind: AccessKind) -> bool {
        match kind {
            AccessKind::Atomic => false,
            AccessKind::Store => true,
            _ => self.overlap == Overlap::Full || runner.follows_stream(line),
        }
    }

    /// When a line that is served in this way arrives.
    fn end_of(&mut self, runner: &mut Runner, line: u64, served: ServedBy) -> Time {
        let (start, latency) = match served {
            ServedBy::Cache { level: 1 | 2 } => return runner.clock,
            ServedBy::Cache { .. } => (runner.clock, self.prices.l3),
            ServedBy::Transfer { remote, .. } => {
                (runner.clock, self.prices.transfers[usize::from(remote)])
            }
            ServedBy::Dram { home, .. } => {
                *self.touched.entry(line / 64).or_default() |= 1 << (line % 64);
                self.move_line(runner, home)
            }
        };
        start + self.jitter.vary(latency)
    }

    fn move_line(&mut self, runner: &mut Runner, node: NodeId) -> (Time, Time) {
        let node = self.dram.position(node);
        runner.dram_bytes[node].1 += 1 << self.line_shift;
        self.dram.queue(runner.place.core, node, runner.clock)
    }
}

/// Keeps what served the latest access.
struct Served(ServedBy);

impl Observer for Served {
    #[inline(always)]
    fn access(&mut self, _: &Access, served: ServedBy) {
        self.0 = served;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ThreadId;
    use crate::cache::TwoLevel;

    #[test]
    fn lines_that_were_cleaned_are_not_written_back() {
        let hierarchy = TwoLevel::default().spec().unwrap();
        let spec = MachineSpec {
            distances: vec![[(NodeId(0), 10)].into(); hierarchy.cores.len()],
            hierarchy,
        };
        let (written, read) = (4_096, 16 << 20);
        let traffic = |is_cleaned: bool| {
            let mut machine = TimedMachine::new(spec.clone(), &Costs::default(), 0).unwrap();
            let mut runner = Runner::default();
            machine.seat(&mut runner, CoreId(0));
            for address in (0..written + read).step_by(64) {
                if is_cleaned && address == written {
                    machine.clean_caches();
                }
                let access = Access {
                    place: runner.place,
                    thread: ThreadId { pid: 0, tid: 0 },
                    cpu: None,
                    pc: 0,
                    address,
                    size: 8,
                    kind: match address < written {
                        true => AccessKind::Store,
                        false => AccessKind::Load,
                    },
                };
                machine.access(&mut runner, access, None);
            }
            runner.dram_bytes[0].1
        };
        assert_eq!(traffic(false) - traffic(true), written);
    }
}

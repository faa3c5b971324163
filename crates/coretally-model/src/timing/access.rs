//! Runs an access, and moves its thread's clock on by the time that it takes.

use super::{Grant, Overlap, Time, TimedMachine, TimedThread};
use crate::cache::PrivateHit;
use crate::{Access, AccessKind, CacheId, Observer, ServedBy};
use coretally_core::NodeId;

impl TimedMachine {
    /// Charges a thread for repeats that the caller has tallied; see [`Self::allows_repeats`]. The
    /// stores must have been to lines that the thread owned.
    #[inline(always)]
    pub fn add_repeats(&mut self, thread: &mut TimedThread, loads: u64, stores: u64) {
        self.hierarchy.add_repeats(thread.caches, loads, stores);
        thread.counts.loads += loads;
        thread.counts.stores += stores;
        thread.clock += self.delays.access * (loads + stores);
    }

    /// Serves an access to a line that is not contended, if the core's own caches can.
    #[inline(always)]
    pub fn try_private(
        &mut self,
        thread: &mut TimedThread,
        line: u64,
        kind: AccessKind,
    ) -> Option<PrivateHit> {
        let hit = self
            .hierarchy
            .try_private(thread.caches, line, kind.writes())?;
        if hit.missed {
            self.place_page(thread, line << self.line_shift);
            thread.count(ServedBy::Cache { level: 2 });
            self.await_second_level(thread, line, kind);
        }
        self.issue(thread, kind);
        Some(hit)
    }

    /// Runs an access within one line. `grant` is what [`request`](Self::request) gave.
    pub fn access(&mut self, thread: &mut TimedThread, access: Access, grant: Grant) -> ServedBy {
        let (line, writes) = (self.line(access.address), access.kind.writes());
        let (mut found, now) = (Found::default(), thread.clock);
        if grant == Grant::Hit {
            let (loads, stores) = (u64::from(!writes), u64::from(writes));
            self.hierarchy.add_repeats(thread.caches, loads, stores);
        } else {
            self.place_page(thread, access.address);
            self.hierarchy.access(access, &mut found);
        }
        let served = found.served;
        thread.count(served);

        // A page fault has put this thread ahead of the others. If it joined a queue at that later
        // time, they would wait for its fault too.
        let (start, latency) = self.fetch_time(thread, access.address, now, &found);
        let start = start + (thread.clock - now);
        while let Some(node) = self.hierarchy.memory.write_backs().pop() {
            let node = self.count_traffic(thread, node);
            self.dram.write_back(node, now);
        }
        match grant {
            Grant::Queued(arrival) => thread.clock = thread.clock.max(arrival),
            _ if served.missed_levels() == 0 => {}
            _ if served == (ServedBy::Cache { level: 2 }) => {
                self.await_second_level(thread, line, access.kind);
            }
            _ if self.overlaps(thread, line, access.kind) => {
                // Jitter would lower the bandwidth, since these misses end in order.
                thread.overlap(start + latency, self.delays.misses_in_flight);
            }
            _ => thread.clock = start + self.jitter.vary(latency),
        }
        if let Some(source) = found.source
            && grant == Grant::Direct
            && !self.is_contended(thread, line)
        {
            let (source, core) = (self.distances.user_of(source), thread.place.core);
            let (writer, reader) = if writes {
                (core, None)
            } else {
                (source, Some(core))
            };
            self.contention.follow(line, writer, reader, thread.clock);
        }
        self.issue(thread, access.kind);
        served
    }

    #[inline(always)]
    fn issue(&self, thread: &mut TimedThread, kind: AccessKind) {
        thread.clock += self.delays.access;
        match kind.writes() {
            true => thread.counts.stores += 1,
            false => thread.counts.loads += 1,
        }
        if kind == AccessKind::Atomic {
            let draining = thread.store_buffer.drained_at - thread.clock;
            thread.clock += draining + self.delays.atomic;
            thread.counts.transfer_cycles += draining.cycles();
            thread.counts.atomics += 1;
        }
    }

    /// The L2 has no queue, so this is right even if the clock lacks the latest tallies.
    #[inline(always)]
    fn await_second_level(&self, thread: &mut TimedThread, line: u64, kind: AccessKind) {
        let overlaps = self.overlaps(thread, line, kind);
        thread.clock += self.delays.l2[usize::from(overlaps)];
    }

    #[inline(always)]
    fn overlaps(&self, thread: &mut TimedThread, line: u64, kind: AccessKind) -> bool {
        match kind {
            AccessKind::Atomic => false,
            AccessKind::Store => true,
            _ => self.overlap == Overlap::Full || thread.follows_stream(line),
        }
    }

    /// When a line that no other core is asking for sets out, and how long it then takes.
    fn fetch_time(
        &mut self,
        thread: &mut TimedThread,
        address: u64,
        now: Time,
        found: &Found,
    ) -> (Time, Time) {
        let core = thread.place.core;
        match (found.served, found.source) {
            (ServedBy::Cache { level: 1 | 2 }, _) => (now, Time::ZERO),
            (ServedBy::Dram { home, .. }, _) => {
                let line = self.line(address);
                *self.touched.entry(line / 64).or_default() |= 1 << (line % 64);
                let node = self.count_traffic(thread, home);
                self.dram.read(core, node, now)
            }
            (_, Some(source)) => {
                let (from, home) = (self.distances.user_of(source), || {
                    self.hierarchy.home(address)
                });
                (now, self.distances.between(from, core, home))
            }
            (_, None) => (now, self.delays.l3),
        }
    }

    /// Counts a line to or from a node, and returns the node's position.
    fn count_traffic(&self, thread: &mut TimedThread, node: NodeId) -> usize {
        let node = self.dram.position(node);
        thread.dram_bytes[node].1 += 1 << self.line_shift;
        node
    }
}

/// Where the latest access found its line.
struct Found {
    served: ServedBy,
    /// For a transfer, the cache that had the line.
    source: Option<CacheId>,
}

impl Default for Found {
    fn default() -> Self {
        Self {
            served: ServedBy::Cache { level: 1 },
            source: None,
        }
    }
}

impl Observer for Found {
    #[inline(always)]
    fn access(&mut self, _: &Access, served: ServedBy) {
        self.served = served;
    }

    #[inline(always)]
    fn transfer(&mut self, source: CacheId, _: &Access) {
        self.source = Some(source);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::TwoLevel;
    use crate::timing::{Costs, MachineSpec};
    use crate::{CoreId, ThreadId};

    fn machine() -> TimedMachine {
        let hierarchy = TwoLevel::default().spec().unwrap();
        let spec = MachineSpec {
            distances: vec![[(NodeId(0), 10)].into(); hierarchy.cores.len()],
            hierarchy,
        };
        TimedMachine::new(spec, &Costs::default(), 0).unwrap()
    }

    fn thread_on(machine: &TimedMachine, core: u32) -> TimedThread {
        let mut thread = TimedThread::default();
        machine.assign_core(&mut thread, CoreId(core));
        thread
    }

    fn run(machine: &mut TimedMachine, thread: &mut TimedThread, address: u64, kind: AccessKind) {
        let access = Access {
            place: thread.place,
            thread: ThreadId { pid: 0, tid: 0 },
            cpu: None,
            pc: 0,
            address,
            size: 8,
            kind,
        };
        machine.access(thread, access, Grant::Direct);
    }

    #[test]
    fn a_page_fault_delays_no_other_thread() {
        let (mut machine, costs) = (machine(), Costs::default());
        let [mut faults, mut reads, mut earlier] = [0, 1, 2].map(|core| thread_on(&machine, core));
        machine.place_page(&mut earlier, 1 << 20);
        run(&mut machine, &mut faults, 0, AccessKind::Load);
        run(&mut machine, &mut reads, 1 << 20, AccessKind::Load);
        assert!(faults.clock > Time::from_cycles(costs.page_fault + 0.7 * costs.local_dram));
        assert!(reads.clock < Time::from_cycles(1.3 * costs.local_dram));
    }

    #[test]
    fn lines_that_were_cleaned_are_not_written_back() {
        let (written, read) = (4_096, 16 << 20);
        let traffic = |is_cleaned: bool| {
            let mut machine = machine();
            let mut thread = thread_on(&machine, 0);
            for address in (0..written + read).step_by(64) {
                if is_cleaned && address == written {
                    machine.clean_caches();
                }
                let kind = match address < written {
                    true => AccessKind::Store,
                    false => AccessKind::Load,
                };
                run(&mut machine, &mut thread, address, kind);
            }
            thread.dram_bytes[0].1
        };
        assert_eq!(traffic(false) - traffic(true), written);
    }
}

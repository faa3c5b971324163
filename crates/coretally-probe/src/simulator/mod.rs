//! The modelled machine and the program's threads on it. Nothing here touches the real machine.

mod allocations;
mod calls;
pub(crate) mod fast_path;
mod locks;
mod memory;
mod outcome;
mod owners;
mod parts;
mod skipping;
#[cfg(test)]
mod tests;
mod thread;
mod totals;
mod turns;
mod watch;

use std::collections::VecDeque;

use coretally_core::probe::{Header, NodeBytes, Row};
use coretally_core::{CpuId, NodeId};
use coretally_model::cache::SpecError;
use coretally_model::timing::{Time, TimedMachine};
use coretally_model::views::Profile;
use coretally_model::views::lines::Lines;
use rustc_hash::{FxHashMap, FxHashSet};

use self::allocations::Allocations;
use self::fast_path::{FastPath, GROUPS, LINE_SHIFT};
use self::locks::Locks;
pub(crate) use self::memory::RawAccess;
use self::owners::Owners;
use self::parts::Parts;
use self::skipping::Skipping;
pub(crate) use self::thread::Thread;
use self::watch::Watch;
use crate::protocol::{Facts, Setup};
use crate::scheduler::{Scheduler, Tid};

pub(crate) struct Simulator {
    pub(crate) setup: Setup,
    pub(crate) delays: Delays,
    pub(crate) machine: TimedMachine,
    pub(crate) scheduler: Scheduler,
    pub(crate) documents: Vec<String>,
    pub(crate) facts: Facts,
    locks: Locks,
    /// The C library's locks that are held, and whose next unlock must wake a waiter.
    pub(crate) contended_locks: FxHashSet<u64>,
    /// The running thread. It is kept outside `threads`, so that a hook reaches it with one load.
    pub(crate) current: Box<Thread>,
    /// All threads by [`Tid`], with a placeholder for the running one.
    #[allow(clippy::vec_box, reason = "a switch swaps pointers")]
    threads: Vec<Box<Thread>>,
    /// The threads that wait on each futex or thread, in order of arrival.
    waiters: FxHashMap<u64, VecDeque<Tid>>,
    /// After this time, the running thread must pause before any access that others could notice.
    horizon: Time,
    /// After this time, it must pause whatever it is doing.
    end_of_turn: Time,
    start_of_turn: Time,
    /// The time that is left for all threads together.
    budget: Time,
    skipping: Skipping,
    /// `lines`, `profile` and the counts beside them are those of the running thread's part.
    pub(crate) parts: Parts,
    lines: Lines,
    /// How many loads, and how many stores, have been passed to `lines`.
    seen_by_lines: [u64; 2],
    /// How many of the other loads and stores missed the L1 cache and hit the L2.
    private_l2_hits: [u64; 2],
    owners: Owners,
    watch: Watch,
    core_totals: Vec<Row>,
    allocations: Allocations,
    profile: Option<Profile>,
    pub(crate) fast_path: FastPath,
}

/// The costs that the probe charges itself, converted to [`Time`].
#[derive(Clone, Copy)]
pub(crate) struct Delays {
    block: Time,
    pause: Time,
    pub(crate) fence: Time,
    pub(crate) library_call: Time,
    pub(crate) system_call: Time,
    wake_up: Time,
    wake_call: Time,
}

impl Simulator {
    /// A machine whose main thread is running.
    pub(crate) fn new(setup: Setup) -> Result<Self, SpecError> {
        let (costs, time) = (&setup.costs, Time::from_cycles);
        let nodes = || setup.machine.distances.iter().take(1).flatten();
        let no_traffic = |(node, _): (&NodeId, _)| NodeBytes {
            node: node.0 as u64,
            bytes: 0,
        };
        let empty_row = |cpu: &CpuId| Row {
            header: Header {
                clock_or_cpu: cpu.0 as u64,
                ..Header::default()
            },
            dram: nodes().map(no_traffic).collect(),
        };
        let mut sim = Self {
            delays: Delays {
                block: time(costs.block),
                pause: time(costs.pause),
                fence: time(costs.atomic),
                library_call: time(costs.library_call),
                system_call: time(costs.system_call),
                wake_up: time(costs.wake_up),
                wake_call: time(costs.wake_call),
            },
            machine: TimedMachine::new(setup.machine.clone(), costs, setup.seed)?,
            scheduler: Scheduler::new(setup.cpus.len(), setup.spread.clone()),
            documents: Vec::new(),
            facts: Facts::default(),
            locks: Locks::default(),
            contended_locks: FxHashSet::default(),
            current: Box::default(),
            threads: vec![Box::default()],
            waiters: FxHashMap::default(),
            horizon: Time::default(),
            end_of_turn: Time::default(),
            start_of_turn: Time::default(),
            budget: time(setup.max_cycles as f64),
            skipping: Skipping::default(),
            parts: Parts::new(&setup),
            lines: Lines::new(setup.machine.hierarchy.line_size),
            seen_by_lines: [0; 2],
            private_l2_hits: [0; 2],
            owners: Owners::default(),
            watch: Watch::default(),
            core_totals: setup.cpus.iter().map(empty_row).collect(),
            allocations: Allocations::default(),
            profile: setup.in_detail.then(Profile::default),
            fast_path: FastPath::default(),
            setup,
        };
        sim.fast_path.is_enabled = sim.profile.is_none() && sim.allows_fast_path();
        sim.machine.overlap = sim.setup.overlap;
        sim.scheduler.spawn(None, Time::default());
        sim.current.name = Some("main".into());
        sim.next_turn();
        Ok(sim)
    }

    fn allows_fast_path(&self) -> bool {
        self.line_size() == 1 << LINE_SHIFT && self.machine.allows_repeats(GROUPS as u64)
    }

    /// Charges the running thread for what the hooks have tallied.
    #[inline(always)]
    pub(crate) fn flush_tallies(&mut self) {
        let (tallies, timed) = (self.fast_path.take_tallies(), &mut self.current.timed);
        timed.counts.blocks += tallies.blocks;
        timed.clock += self.delays.block * tallies.blocks;
        self.machine
            .add_repeats(timed, tallies.loads, tallies.stores);
    }

    /// The running thread spends time on something that is not an access.
    pub(crate) fn work(&mut self, time: Time) {
        self.current.timed.clock += time;
        if let Some(profile) = &mut self.profile {
            profile.work(&self.current.position, time);
        }
    }

    /// It varies, because threads that poll with a call in between would fall into lock step.
    pub(crate) fn system_call_time(&mut self) -> Time {
        self.machine.vary(self.delays.system_call)
    }

    pub(crate) fn nanoseconds(&self, time: Time) -> u64 {
        (time.cycles() as f64 / self.setup.costs.ghz) as u64
    }

    /// A time that is at least this many nanoseconds long.
    pub(crate) fn time(&self, nanoseconds: u64) -> Time {
        Time::from_cycles((nanoseconds as f64 * self.setup.costs.ghz).ceil() + 1.0)
    }

    pub(crate) fn live_threads(&self) -> usize {
        let is_live = |thread: &&Thread| self.scheduler.is_live(thread.id);
        self.threads().filter(is_live).count()
    }

    pub(crate) fn thread_mut(&mut self, id: Tid) -> &mut Thread {
        match id == self.current.id {
            true => &mut self.current,
            false => &mut self.threads[id.0],
        }
    }

    /// Every thread, live or ended, in order of creation.
    pub(crate) fn threads(&self) -> impl Iterator<Item = &Thread> {
        let all = self.threads.iter().enumerate();
        all.map(|(id, thread)| {
            &**if id == self.current.id.0 {
                &self.current
            } else {
                thread
            }
        })
    }
}

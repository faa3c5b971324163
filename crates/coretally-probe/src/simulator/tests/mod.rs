//! Drives the simulator as the hooks do, with no program and no fibers.

mod parts;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use coretally_core::{ChipId, CpuId, NodeId};
use coretally_model::AccessKind::{self, Load, Store};
use coretally_model::cache::{CacheSpec, Coherence, CoreSpec, HierarchySpec, Placement};
use coretally_model::timing::{Costs, MachineSpec, Overlap, Time};
use coretally_model::views::Owner;
use coretally_model::views::lines::Sharing;
use coretally_model::{CacheId, CoreId};

use super::allocations::Allocations;
use super::fast_path::{GROUPS, LINE_SHIFT, LOADS, STORES};
use super::{RawAccess, Simulator};
use crate::protocol::{Setup, Stop};
use crate::scheduler::{Pause, Tid};

const MAX_CYCLES: u64 = 1_000_000;

/// Two chips, each with one core and one node. The CPUs are numbered 4 and 9. The lock keeps other
/// tests away from the fast path's statics.
fn two_chips() -> (MutexGuard<'static, ()>, Simulator) {
    static LOCK: Mutex<()> = Mutex::new(());
    let lock = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let core = |n: usize| CoreSpec {
        instruction_cache: CacheId(n as u32),
        data_cache: CacheId(n as u32),
        chip: ChipId(n),
        node: NodeId(n),
    };
    let distances = |near, far| [(NodeId(near), 10), (NodeId(far), 20)].into();
    let setup = Setup {
        machine: MachineSpec {
            hierarchy: HierarchySpec {
                line_size: 64,
                caches: vec![CacheSpec::new("L1", 32 << 10, 8, None); 2],
                cores: vec![core(0), core(1)],
                coherence: Coherence::Full,
                placement: Placement::FirstTouch,
            },
            distances: vec![distances(0, 1), distances(1, 0)],
        },
        cpus: vec![CpuId(4), CpuId(9)],
        spread: vec![CoreId(0), CoreId(1)],
        homes: [].into(),
        files: [].into(),
        lock_paths: Vec::new(),
        node_bytes: [].into(),
        costs: Costs::default(),
        overlap: Overlap::None,
        seed: 0,
        phase_cycles: MAX_CYCLES,
        skips_set_up: true,
        max_cycles: MAX_CYCLES,
        in_detail: false,
        pads: Vec::new(),
    };
    (lock, Simulator::new(setup).unwrap())
}

fn access(sim: &mut Simulator, address: u64, kind: AccessKind) {
    let access = RawAccess {
        pc: 1,
        address,
        size: 8,
        kind,
    };
    let before = sim.current.timed.clock;
    let grant = sim.request(access);
    sim.serve(access, grant, before);
}

/// The running thread works for long enough to be ahead of the other, which then runs.
fn switch(sim: &mut Simulator) {
    let old = sim.current.id;
    while sim.current.id == old {
        sim.work(Time::from_cycles(1_000.0));
        sim.pause(Pause::Turn).unwrap();
    }
}

#[test]
fn false_sharing_is_reported_with_the_allocation_that_holds_the_line() {
    let (_lock, mut sim) = two_chips();
    sim.allocated(0x1000, 64, 7);
    sim.spawn();
    for offset in [0, 8].repeat(5) {
        access(&mut sim, 0x1000 + offset, AccessKind::Atomic);
        switch(&mut sim);
    }
    let outcome = sim.outcome(None, 0, true);
    let line = &outcome.lines.lines[0];
    assert_eq!(
        (line.sharing, line.counts.remote_transfers),
        (Sharing::False, 9)
    );
    let owner = Owner::Heap {
        address: 0x1000,
        size: 64,
        calls: vec![7],
    };
    assert!(outcome.owners.values().eq([&owner]));
}

#[test]
fn the_hooks_may_tally_repeated_loads_until_another_thread_runs() {
    let (_lock, mut sim) = two_chips();
    let line = 0x1040 >> LINE_SHIFT;
    let allowed =
        || [&LOADS, &STORES].map(|table| table.lines[line % GROUPS].load(Relaxed) == line as u64);
    access(&mut sim, 0x1040, Load);
    assert_eq!(allowed(), [true, false]);

    let before = sim.current.timed.clock;
    LOADS.tally.store(10, Relaxed);
    sim.flush_tallies();
    assert_eq!(sim.current.timed.counts.loads, 11);
    assert_eq!((sim.current.timed.clock - before).cycles(), 5);

    sim.spawn();
    switch(&mut sim);
    assert_eq!(allowed(), [false, false]);
}

#[test]
fn a_cpus_totals_leave_out_what_an_excluded_thread_does() {
    let (_lock, mut sim) = two_chips();
    access(&mut sim, 0x1000, Load);
    assert!(!sim.set_excluded(true));
    access(&mut sim, 0x2000, Load);
    sim.spawn();
    switch(&mut sim);
    access(&mut sim, 0x3000, Store);
    let rows = sim.core_totals().iter().map(|row| {
        let (header, bytes) = (row.header, [row.dram[0].bytes, row.dram[1].bytes]);
        (
            header.clock_or_cpu,
            header.counts.loads,
            header.counts.stores,
            bytes,
        )
    });
    assert_eq!(
        Vec::from_iter(rows),
        [(4, 1, 0, [64, 0]), (9, 0, 1, [0, 64])]
    );
}

#[test]
fn a_wait_ends_with_a_wake_or_at_its_deadline() {
    let (_lock, mut sim) = two_chips();
    sim.start_wait(1, "futex");
    sim.pause(Pause::Wait(Some(Time::from_cycles(500.0))))
        .unwrap();
    assert!(!sim.end_wait(1));
    assert_eq!(sim.current.timed.clock.cycles(), 500);

    sim.spawn();
    sim.start_wait(1, "futex");
    sim.pause(Pause::Wait(None)).unwrap();
    assert_eq!([sim.wake(2, 1), sim.wake(1, 5)], [0, 1]);
    sim.pause(Pause::Exit).unwrap();
    assert_eq!(
        (sim.current.id, sim.end_wait(1), sim.live_threads()),
        (Tid(0), true, 1)
    );
}

#[test]
fn a_deadlock_names_each_thread_and_its_call() {
    let (_lock, mut sim) = two_chips();
    sim.spawn();
    sim.start_wait(1, "pthread_join");
    sim.pause(Pause::Wait(None)).unwrap();
    sim.start_wait(2, "futex");
    let Err(Stop::Deadlock(waiters)) = sim.pause(Pause::Wait(None)) else {
        panic!("a thread still runs");
    };
    let waiters = waiters
        .iter()
        .map(|waiter| (&*waiter.thread, &*waiter.call));
    assert!(waiters.eq([("thread 0 (main)", "pthread_join"), ("thread 1", "futex")]));
}

#[test]
fn the_limit_on_cycles_is_shared_by_all_threads() {
    let (_lock, mut sim) = two_chips();
    let half = Time::from_cycles(MAX_CYCLES as f64 / 2.0);
    sim.spawn();
    sim.work(half);
    sim.pause(Pause::Turn).unwrap();
    sim.work(half);
    assert!(matches!(sim.pause(Pause::Turn), Err(Stop::Limit)));
}

#[test]
fn a_long_jump_drops_the_frames_that_it_skipped() {
    let (_lock, mut sim) = two_chips();
    for (pc, sp) in [(10, 900), (20, 800), (30, 700), (40, 800)] {
        sim.enter_function(pc, pc - 1, sp, 0);
    }
    assert_eq!(sim.current.stack(), [40, 39, 9]);
    let frame = sim.current.frame_at(850).unwrap();
    assert_eq!((frame.pc, frame.sp, frame.end), (40, 800, 900));
}

#[test]
fn an_allocation_holds_its_own_bytes_until_it_is_freed() {
    for size in [24, 4_096] {
        let mut allocations = Allocations::default();
        allocations.add(0x1000, size, [0; 8]);
        let held = [0xfff, 0x1000, 0xfff + size, 0x1000 + size]
            .map(|at| allocations.holding(at).is_some());
        assert_eq!(held, [false, true, true, false]);
        assert_eq!(allocations.remove(0x1000), Some(size));
        assert!(allocations.holding(0x1000).is_none());
    }
}

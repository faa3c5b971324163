//! Phases, arms and the set-up.

use super::*;
use crate::protocol::Part;

fn finish(sim: &mut Simulator) -> Vec<Part> {
    sim.outcome(None, 0, true).parts
}

/// The running thread measures a phase that stores to this many lines.
fn measure(sim: &mut Simulator, name: &str, lines: u64) {
    let phase = sim.add_phase(name);
    sim.set_window(Some(phase));
    (0..lines).for_each(|line| touch(sim, line * 64));
    sim.set_window(None);
}

/// A store, as the hooks make it.
fn touch(sim: &mut Simulator, address: u64) {
    if !sim.try_private_hit(1, address, 8, Store) {
        access(sim, address, Store);
    }
}

fn stores(parts: &[Part]) -> Vec<(Option<&str>, Option<&str>, u64)> {
    Vec::from_iter(parts.iter().map(|part| {
        let stores = part.threads.iter().map(|own| own.counts.stores).sum();
        let caches = part.cache.caches.iter().map(|cache| cache.counters);
        assert_eq!(caches.map(|c| c.hits + c.misses).sum::<u64>(), stores);
        assert_eq!(part.lines.summary.counts.stores, stores);
        (part.arm.as_deref(), part.phase.as_deref(), stores)
    }))
}

#[test]
fn the_timed_rounds_of_an_arm_share_their_parts_and_other_phases_have_their_own() {
    let (_lock, mut sim) = two_chips();
    touch(&mut sim, 0);
    measure(&mut sim, "get", 2);
    measure(&mut sim, "get", 3);
    let arms = ["near", "far"].map(|name| sim.parts.add_arm(name));
    for is_timed in [false, true, true] {
        for (arm, lines) in arms.into_iter().zip([10, 100]) {
            sim.parts.start_round(arm, is_timed);
            measure(&mut sim, "get", lines);
            sim.parts.end_round();
        }
    }
    let expected = [
        (None, None, 111),
        (None, Some("get"), 2),
        (None, Some("get#2"), 3),
        (Some("near"), Some("get"), 20),
        (Some("far"), Some("get"), 200),
    ];
    assert_eq!(stores(&finish(&mut sim)), expected);
}

#[test]
fn a_pools_thread_is_in_the_phase_and_a_waiting_worker_is_not() {
    for (is_worker, expected) in [(false, [0, 1]), (true, [1, 0])] {
        let (_lock, mut sim) = two_chips();
        sim.spawn();
        let phase = sim.add_phase("get");
        sim.set_window(Some(phase));
        switch(&mut sim);
        sim.set_excluded(is_worker);
        touch(&mut sim, 0);
        let parts = finish(&mut sim);
        assert!(stores(&parts).iter().map(|part| part.2).eq(expected));
    }
}

#[test]
fn a_long_set_up_is_skipped_but_places_its_pages_and_warms_the_caches() {
    const LINES: u64 = 80_000;
    let last = (LINES - 1) * 64;
    for uses_phases in [true, false] {
        let (_lock, mut sim) = two_chips();
        sim.budget = Time::NEVER;
        if uses_phases {
            sim.set_window(None);
        }
        sim.spawn();
        switch(&mut sim);
        (0..LINES).for_each(|line| touch(&mut sim, line * 64));
        assert_eq!(sim.machine.hierarchy().home(last), Some(NodeId(1)));

        let phase = sim.add_phase("get");
        sim.set_window(Some(phase));
        [last, 0].into_iter().for_each(|at| touch(&mut sim, at));
        let parts = finish(&mut sim);
        let skipped = if uses_phases { 30_000 } else { 0 };
        assert_eq!(parts[0].skipped_accesses, skipped);
        assert_eq!(stores(&parts)[0].2, LINES - skipped);
        let counts = &parts[1].threads[0].counts;
        assert_eq!((counts.l1_misses, counts.page_faults), (1, 0));
    }
}

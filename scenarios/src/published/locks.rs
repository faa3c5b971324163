//! Five spin locks around a long critical section, as in the study of MCTOP.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use crossbeam_utils::CachePadded;

const WINDOW: Duration = Duration::from_micros(400);
const CRITICAL_CYCLES: usize = 1_000;
/// The harness of that study pauses for this many cycles for each thread after an unlock, so that
/// the thread does not take the lock straight back.
const FAIR_CYCLES: usize = 30;
const NOBODY: usize = usize::MAX;

/// A lock, or one thread's place in a lock's queue.
#[derive(Default)]
struct Words(AtomicUsize, AtomicUsize);

/// A turn is one basic block, which takes half a modelled cycle.
fn idle(cycles: usize) {
    (0..2 * cycles).for_each(|turn| _ = black_box(turn));
}

fn spin_while(condition: impl Fn() -> bool) {
    while condition() {
        spin_loop();
    }
}

/// Critical sections in a second.
pub(super) fn rate(name: &str, cpus: &[usize]) -> f64 {
    let lock = &CachePadded::new(Words::default());
    let nodes = &Vec::from_iter((0..=cpus.len()).map(|_| CachePadded::new(Words::default())));
    let kind = ["TAS", "TTAS", "TICKET", "MCS", "CLH"]
        .iter()
        .position(|known| *known == name);
    let section = [tas, ttas, ticket, mcs, clh][kind.expect("a lock")];
    lock.0.store(
        match name {
            "MCS" => NOBODY,
            "CLH" => cpus.len(),
            _ => 0,
        },
        Relaxed,
    );
    super::rate(cpus, WINDOW, |mut own| {
        move || {
            section(lock, nodes, &mut own);
            idle(FAIR_CYCLES * cpus.len());
        }
    })
}

fn tas(lock: &Words, _: &[CachePadded<Words>], _: &mut usize) {
    spin_while(|| lock.0.swap(1, Acquire) == 1);
    idle(CRITICAL_CYCLES);
    lock.0.store(0, Release);
}

fn ttas(lock: &Words, _: &[CachePadded<Words>], _: &mut usize) {
    spin_while(|| lock.0.load(Relaxed) == 1 || lock.0.swap(1, Acquire) == 1);
    idle(CRITICAL_CYCLES);
    lock.0.store(0, Release);
}

fn ticket(Words(next, serving): &Words, _: &[CachePadded<Words>], _: &mut usize) {
    let ticket = next.fetch_add(1, Relaxed);
    spin_while(|| serving.load(Acquire) != ticket);
    idle(CRITICAL_CYCLES);
    serving.store(ticket + 1, Release);
}

fn mcs(Words(tail, _): &Words, nodes: &[CachePadded<Words>], &mut own: &mut usize) {
    let Words(waits, next) = &*nodes[own];
    waits.store(1, Relaxed);
    next.store(NOBODY, Relaxed);
    if let Some(before) = nodes.get(tail.swap(own, AcqRel)) {
        before.1.store(own, Release);
        spin_while(|| waits.load(Acquire) == 1);
    }
    idle(CRITICAL_CYCLES);
    if next.load(Acquire) != NOBODY || tail.compare_exchange(own, NOBODY, AcqRel, Acquire).is_err()
    {
        spin_while(|| next.load(Acquire) == NOBODY);
        nodes[next.load(Relaxed)].0.store(0, Release);
    }
}

fn clh(Words(tail, _): &Words, nodes: &[CachePadded<Words>], own: &mut usize) {
    nodes[*own].0.store(1, Relaxed);
    let before = tail.swap(*own, AcqRel);
    spin_while(|| nodes[before].0.load(Acquire) == 1);
    idle(CRITICAL_CYCLES);
    nodes[*own].0.store(0, Release);
    *own = before;
}

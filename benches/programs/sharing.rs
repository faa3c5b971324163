//! Two threads that share memory in the way that the first argument names, for as many seconds as
//! the second says. It prints their ops. With `--cfg padded`, each planted case of false sharing is
//! fixed.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Arc, Condvar, Mutex, RwLock};
use std::time::{Duration, Instant};

#[derive(Default)]
#[cfg_attr(padded, repr(align(128)))]
struct Slot<T>(T);

#[derive(Default)]
#[repr(align(128))]
struct Line<T>(T);

#[derive(Default)]
struct Turnstile {
    entered: Slot<AtomicU64>,
    left: Slot<AtomicU64>,
}

#[derive(Default)]
struct Service {
    limit: Slot<AtomicU64>,
    requests: Slot<AtomicU64>,
}

#[derive(Default)]
struct Totals(UnsafeCell<[u64; 2]>);

// SAFETY: each thread uses only its own.
unsafe impl Sync for Totals {}

impl Turnstile {
    #[inline(never)]
    fn pass(&self, thread: usize) {
        match thread {
            0 => self.entered.0.fetch_add(1, Relaxed),
            _ => self.left.0.fetch_add(1, Relaxed),
        };
    }
}

static STOP: Line<AtomicBool> = Line(AtomicBool::new(false));
static HITS: Line<[Slot<AtomicU64>; 2]> = Line([const { Slot(AtomicU64::new(0)) }; 2]);

fn compute(steps: u32) {
    black_box((0..steps).fold(black_box(3_u64), |x, _| x.wrapping_mul(x) ^ 5));
}

fn duration() -> Duration {
    Duration::from_secs_f64(std::env::args().nth(2).map_or(1.0, |s| s.parse().unwrap()))
}

fn run(op: impl Fn(usize, u64) + Sync) {
    let work = |thread| {
        let mut ops = 0;
        while !STOP.0.load(Relaxed) {
            op(thread, ops);
            ops += 1;
        }
        ops
    };
    let ops: u64 = std::thread::scope(|scope| {
        let threads = [0, 1].map(|thread| scope.spawn(move || work(thread)));
        std::thread::sleep(duration());
        STOP.0.store(true, Relaxed);
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    println!("{ops}");
}

/// Each thread passes the gate for its own number of microseconds, while the other sleeps.
fn take_turns(gate: &Turnstile, turns_us: [u64; 2]) {
    let (turn, changed) = on_heap::<(Mutex<usize>, Condvar)>();
    run(|thread, _| {
        let is_early = |turn: &mut usize| *turn != thread && !STOP.0.load(Relaxed);
        drop(changed.wait_while(turn.lock().unwrap(), is_early));
        let end = Instant::now() + Duration::from_micros(turns_us[thread]);
        while Instant::now() < end {
            (0..500).for_each(|_| gate.pass(thread));
        }
        *turn.lock().unwrap() = 1 - thread;
        changed.notify_one();
    });
}

/// The threads take turns by the clock, and each computes while it is the other's turn.
fn spin_for_turns(gate: &Turnstile, turn_us: u128) {
    let start = Instant::now();
    run(
        |thread, _| match start.elapsed().as_micros() / turn_us % 2 == thread as u128 {
            true => (0..100).for_each(|_| gate.pass(thread)),
            false => compute(500),
        },
    );
}

fn on_heap<T: Default>() -> &'static T {
    &Box::leak(Box::<Line<T>>::default()).0
}

/// Two allocations, which lie in one line unless their type is padded.
fn neighbours() -> [&'static Slot<AtomicU64>; 2] {
    let all = [(); 16].map(|()| &*Box::leak(Box::<Slot<AtomicU64>>::default()));
    let line = |slot: &Slot<AtomicU64>| std::ptr::from_ref(slot).addr() / 64;
    let pair = all.windows(2).find(|pair| line(pair[0]) == line(pair[1]));
    pair.map_or([all[0], all[1]], |pair| [pair[0], pair[1]])
}

fn main() {
    let gate = on_heap::<Turnstile>();
    let add = |slot: &Slot<AtomicU64>| _ = slot.0.fetch_add(1, Relaxed);
    match &*std::env::args().nth(1).unwrap() {
        "fields" => run(|thread, _| gate.pass(thread)),
        "static" => run(|thread, _| add(&HITS.0[thread])),
        "arc" => {
            let shared = Arc::new(Line(Turnstile::default()));
            run(|thread, _| shared.0.pass(thread));
        }
        "stack" => {
            let local = Line(Turnstile::default());
            run(|thread, _| local.0.pass(thread));
        }
        "allocations" => {
            let boxes = neighbours();
            run(|thread, _| add(boxes[thread]));
        }
        "mutexes" => {
            let locks = on_heap::<[Slot<Mutex<u64>>; 2]>();
            run(|thread, _| *locks[thread].0.lock().unwrap() += 1);
        }
        "rwlocks" => {
            let locks = on_heap::<[Slot<RwLock<u64>>; 2]>();
            run(|thread, _| _ = black_box(*locks[thread].0.read().unwrap()));
        }
        "stores" => {
            let totals = on_heap::<[Slot<Totals>; 2]>();
            // SAFETY: each thread uses only its own.
            run(|thread, ops| unsafe { (*black_box(totals[thread].0.0.get()))[0] += ops });
        }
        "reader" => {
            let service = on_heap::<Service>();
            run(|thread, _| match thread {
                0 => add(&service.requests),
                _ => compute(10 + service.limit.0.load(Relaxed) as u32),
            });
        }
        "striped" => {
            let stripes = on_heap::<[[Slot<AtomicU64>; 2]; 32]>();
            run(|thread, ops| {
                add(&stripes[(ops.wrapping_mul(0x9e37_79b9) >> 8) as usize % 32][thread])
            });
        }
        "elsewhere" => run(|thread, _| {
            gate.pass(thread);
            compute(100);
        }),
        // The rest have no false sharing.
        "read-only" => {
            let table = on_heap::<[AtomicU64; 8]>();
            run(|thread, _| _ = black_box(table[thread].load(Relaxed)));
        }
        "one-counter" => run(|_, _| gate.pass(0)),
        "one-mutex" => {
            let lock = on_heap::<Mutex<[u64; 2]>>();
            run(|_, ops| lock.lock().unwrap()[ops as usize % 2] += 1);
        }
        "turns" => spin_for_turns(gate, 10_000),
        "quick-turns" => spin_for_turns(gate, 1_300),
        "sleeping-turns" => take_turns(gate, [5000, 5000]),
        "short-turns" => take_turns(gate, [700, 100]),
        "reused" => {
            let pool = Mutex::new(std::collections::VecDeque::from(
                [(); 3].map(|()| on_heap::<Turnstile>()),
            ));
            run(|thread, _| {
                let block = pool.lock().unwrap().pop_front().unwrap();
                (0..1_000_000).for_each(|_| block.pass(thread));
                pool.lock().unwrap().push_back(block);
            });
        }
        // Three parts in four are in `major`.
        "known-work" => run(|_, _| {
            major();
            minor();
        }),
        other => panic!("there is no case {other:?}"),
    }
}

#[inline(never)]
fn major() {
    black_box((0..black_box(30_000)).fold(black_box(3_u64), |x, _| x.wrapping_mul(x) ^ 5));
}

#[inline(never)]
fn minor() {
    black_box((0..black_box(10_000)).fold(black_box(3_u64), |x, _| x.wrapping_mul(x) ^ 7));
}

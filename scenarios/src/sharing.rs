//! Two threads count in two fields of one line, wherever that lies.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use crossbeam_utils::CachePadded;

const TURNS: u64 = 20_000;

#[derive(Default)]
#[repr(align(16))]
struct Turnstile {
    entered: AtomicU64,
    left: AtomicU64,
}

/// Another type, which fits where a turnstile was.
#[derive(Default)]
#[repr(align(16))]
struct Meter {
    sent: AtomicU64,
    lost: AtomicU64,
}

#[derive(Default)]
struct Padded {
    entered: CachePadded<AtomicU64>,
    left: CachePadded<AtomicU64>,
}

static GATE: Turnstile = Turnstile {
    entered: AtomicU64::new(0),
    left: AtomicU64::new(0),
};

pub(crate) fn run(name: &str) {
    let count_in = |gate: &Turnstile| count(&gate.entered, &gate.left);
    match name {
        "static" => count_in(&GATE),
        "stack" => {
            let gate = Turnstile::default();
            count_in(&gate);
        }
        "arc" => count_in(&Arc::new(Turnstile::default())),
        "vec" => count_in(&Vec::from_iter((0..4).map(|_| Turnstile::default()))[2]),
        "untyped" => {
            let words: Arc<[AtomicU64]> = (0..2).map(AtomicU64::new).collect();
            count(&words[0], &words[1]);
        }
        "one-field" => count(&GATE.entered, &GATE.entered),
        "rare" => thread::scope(|scope| {
            for counter in [&GATE.entered, &GATE.left] {
                scope.spawn(|| count_rarely(counter));
            }
        }),
        "buffered" => thread::scope(|scope| {
            for field in [&GATE.entered, &GATE.left] {
                scope.spawn(|| store_then_count(field));
            }
        }),
        "padded" => {
            let gate = Padded::default();
            count(&gate.entered, &gate.left);
        }
        "depths" => {
            on_stack();
            deeper::<1>();
            deeper::<3>();
            deeper::<5>();
        }
        "reused-stack" => {
            {
                let meter = Meter::default();
                count(&meter.sent, &meter.lost);
            }
            {
                let meter = Turnstile::default();
                count_in(&meter);
            }
        }
        "reused-heap" => {
            let turnstile = black_box(Box::new(Turnstile::default()));
            count_in(&turnstile);
            drop(turnstile);
            // Visible zeros would turn this into `calloc`, which passes over the block just freed.
            let meter = black_box(Box::new(black_box(Meter::default())));
            count(&meter.sent, &meter.lost);
        }
        _ => panic!("nothing is shared as {name:?}"),
    }
}

#[inline(never)]
fn on_stack() {
    let turnstile = Turnstile::default();
    count(&turnstile.entered, &turnstile.left);
}

/// Moves the turnstile along its line.
#[inline(never)]
fn deeper<const WORDS: usize>() {
    let padding = black_box([0_u64; WORDS]);
    on_stack();
    black_box(padding);
}

#[inline(never)]
fn count(first: &AtomicU64, second: &AtomicU64) {
    thread::scope(|scope| {
        scope.spawn(|| (0..TURNS).for_each(|_| _ = first.fetch_add(1, Relaxed)));
        scope.spawn(|| (0..TURNS).for_each(|_| _ = second.fetch_add(1, Relaxed)));
    });
}

/// The store goes into the store buffer, and the addition then waits for it.
fn store_then_count(field: &AtomicU64) {
    let own = AtomicU64::new(0);
    for turn in 0..TURNS {
        field.store(turn, Relaxed);
        black_box(&own).fetch_add(1, Relaxed);
    }
}

fn count_rarely(counter: &AtomicU64) {
    for _ in 0..100 {
        (0..TURNS * 5).for_each(|turn| _ = black_box(turn));
        counter.fetch_add(1, Relaxed);
    }
}

//! Pinned workers under criterion. One iteration is one op on every worker.
//!
//! `cargo bench` would pass `--bench`. Without that, criterion only tries the benchmark once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use coretally::Runtime;
use criterion::Criterion;

fn shared_counter(criterion: &mut Criterion) {
    let counter = AtomicU64::new(0);
    criterion.bench_function("shared counter", |bencher| {
        bencher.iter_custom(|iterations| {
            let report = Runtime::pinned()
                .ops(iterations)
                .run(|worker| worker.measure("add", || counter.fetch_add(1, Relaxed)))
                .expect("the run");
            report.phase("add").expect("measured above").elapsed()
        });
    });
}

fn main() {
    shared_counter(&mut Criterion::default().configure_from_args());
}

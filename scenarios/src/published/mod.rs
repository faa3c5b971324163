//! Workloads whose results on real machines have been published. Each prints its figures as JSON.

mod counters;
mod locks;
mod memory;

use std::sync::Barrier;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

/// `lists` are lists of CPUs, such as `0,1,2`. It prints a figure for each.
pub(crate) fn run(name: &str, lists: &[&str]) {
    let figure = |list: &&str| {
        let cpus = Vec::from_iter(list.split(',').map(|cpu| cpu.parse().expect("a CPU")));
        match name.split_once(':').unwrap_or((name, "")) {
            ("transfer", _) => memory::transfer(&cpus),
            ("latency", _) => memory::latency(&cpus),
            ("read", _) => memory::bandwidth(&cpus),
            ("lock", lock) => locks::rate(lock, &cpus),
            ("counter", counter) => counters::rate(counter, &cpus),
            _ => panic!("no published workload is called {name}"),
        }
    };
    println!("{:?}", Vec::from_iter(lists.iter().map(figure)));
}

fn pin(cpu: usize) {
    // SAFETY: the set is initialised, and its size is given.
    let result = unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    assert_eq!(result, 0, "cannot run on CPU {cpu}");
    thread::yield_now();
}

/// Runs `work` on a thread on each CPU. They start together.
fn on_each<T: Send>(cpus: &[usize], work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(cpus.len());
    let run = |index: usize| {
        pin(cpus[index]);
        start.wait();
        work(index)
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..cpus.len()).map(|index| scope.spawn(move || run(index))));
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.expect("a result")).collect()
    })
}

/// The ops that all threads together make in a second. `make` gives each thread its op.
fn rate<Op: FnMut()>(cpus: &[usize], window: Duration, make: impl Fn(usize) -> Op + Sync) -> f64 {
    let stop = CachePadded::new(AtomicBool::new(false));
    let counts = Vec::from_iter(cpus.iter().map(|_| CachePadded::new(AtomicU64::new(0))));
    let (started, total) = (Barrier::new(cpus.len() + 1), || {
        counts.iter().map(|count| count.load(Relaxed)).sum::<u64>()
    });
    let work = |index: usize| {
        let (mut op, mut done) = (make(index), 0);
        started.wait();
        while !stop.load(Relaxed) {
            op();
            done += 1;
            counts[index].store(done, Relaxed);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| on_each(cpus, work));
        started.wait();
        // Threads wake one after another, and the first to wake have no contention.
        thread::sleep(Duration::from_micros(20 + 3 * cpus.len() as u64));
        let (start, before) = (Instant::now(), total());
        thread::sleep(window);
        let (elapsed, ops) = (start.elapsed(), total() - before);
        stop.store(true, Relaxed);
        ops as f64 / elapsed.as_secs_f64()
    })
}

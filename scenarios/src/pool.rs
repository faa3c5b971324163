//! A program that knows nothing of coretally, and shares fixed work between its threads.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

const WORDS: usize = 1 << 18;

/// Its one argument, if any, is the number of threads. By default there is one for each CPU.
pub(crate) fn run(words: &[&str]) {
    let threads = match words {
        [threads] => threads.parse().unwrap(),
        _ => count_cpus(),
    };
    let all_started = Barrier::new(threads);
    let work = || {
        all_started.wait();
        black_box(vec![1_u64; WORDS / threads]);
        // SAFETY: it has no preconditions.
        unsafe { libc::sched_getcpu() }
    };
    let cpus = thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        BTreeSet::from_iter(workers.into_iter().map(|worker| worker.join().unwrap()))
    });
    println!("ran on {cpus:?}");
}

fn count_cpus() -> usize {
    let counts = [
        thread::available_parallelism().unwrap().get(),
        // SAFETY: it has no preconditions.
        unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) as usize },
        num_cpus::get(),
        num_cpus::get_physical(),
    ];
    println!("counted {counts:?}");
    counts[0]
}

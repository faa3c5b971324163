//! `measure_with`

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

use coretally::pmu::DramMethod;
use coretally::{Counter, Field, Heap, Report, Stats, field, region};

use crate::{sum, value, workers};

const MS: Duration = Duration::from_millis(1);

#[derive(Stats)]
struct Steps {
    taken: Counter,
}

fn step(count: u64) {
    region("step", || Steps::with(|steps| steps.taken.add(count)));
}

/// Sleeps, counts, allocates and takes page faults, both when it is made and when it is dropped.
struct Costly;

impl Costly {
    fn new() -> Self {
        step(1000);
        region("costly", || sleep(MS));
        black_box(vec![0_u8; 64 << 20])[0] = 1;
        Self
    }
}

impl Drop for Costly {
    fn drop(&mut self) {
        std::mem::forget(Self::new());
    }
}

#[test]
fn making_inputs_and_dropping_results_are_in_no_figure() {
    let start = Instant::now();
    let report = workers(2).ops(50).warmup(MS).run(|worker| {
        let data = [1_u8; 64];
        let make = || (worker.add_bytes(&data, 1000), Costly::new());
        worker.measure_with("op", make, |input| {
            step(1);
            worker.add_bytes(&data, 1);
            (input, Box::new(1_u64))
        });
    });
    let (report, elapsed) = (report.unwrap(), start.elapsed());
    let saved = Report::from_json(&report.to_json()).unwrap();
    assert_eq!(saved.to_string(), report.to_string());
    let phase = &report.phases()[0].workers_only();
    assert_eq!(sum(phase, Field::OPS), 100);
    assert_eq!(sum(phase, field!(Steps, taken)), 100);
    assert_eq!(sum(phase, field!(Heap, bytes_allocated)), 800);
    assert_eq!(sum(phase, field!(Heap, bytes_freed)), 0);
    assert_eq!(phase.dram_by(DramMethod::Declared).unwrap()[0].bytes, 100);
    if cfg!(not(feature = "regions-off")) {
        assert_eq!(value(phase, "step.calls_per_op"), 1.0);
        assert_eq!(phase.figure("costly.calls_per_op").value(), None);
    }
    assert!(value(phase, "page-faults_per_op") < 0.5, "{report}");
    assert!(phase.elapsed() + 100 * MS < elapsed, "{report}");
    assert!(!report.to_string().contains("includes dropping"));
}

#[test]
fn a_batch_is_never_passed_off_as_a_backlog() {
    let report = workers(1).ops(20).run(|worker| {
        let mut kept = Vec::with_capacity(20);
        worker.measure_with("inputs", || vec![1_u8; 4096], |input| input);
        worker.measure_with("growth", || 1_u8, |byte| kept.push(vec![byte; 4096]));
    });
    let report = report.unwrap();
    let [inputs, growth] = [0, 1].map(|at| report.phases()[at].workers_only());
    assert_eq!(inputs.figure("backlog_bytes").value(), None);
    assert!((81_920.0..83_000.0).contains(&value(&growth, "backlog_bytes")));
}

#[test]
fn each_input_is_used_once_and_in_order() {
    let report = workers(2).ops(5000).sample_latency().run(|worker| {
        let (mut made, mut used) = (0..u64::MAX, 0..u64::MAX);
        worker.measure_with("op", || made.next(), |input| assert_eq!(input, used.next()));
        assert_eq!((made.start, used.start), (5000, 5000));
    });
    assert!(value(&report.unwrap().phases()[0], "latency_max_ns") > 0.0);
}

#[test]
fn large_inputs_come_in_small_batches_and_all_are_dropped() {
    static ALIVE: AtomicU64 = AtomicU64::new(0);
    struct Large(#[expect(dead_code)] Vec<u8>);
    impl Drop for Large {
        fn drop(&mut self) {
            ALIVE.fetch_sub(1, SeqCst);
        }
    }

    let report = workers(1).duration(50 * MS).run(|worker| {
        let make = || {
            assert!(ALIVE.fetch_add(1, SeqCst) < 2);
            Large(vec![1; 40 << 20])
        };
        worker.measure_with("op", make, |input| input);
        assert_eq!(ALIVE.load(SeqCst), 0);
    });
    report.unwrap();
}

#[test]
fn a_worker_without_inputs_pauses_with_the_one_that_has_them() {
    let (ops, during_making) = (AtomicU64::new(0), Mutex::new(Vec::new()));
    let report = workers(2).duration(300 * MS).run(|worker| {
        let make = || {
            let before = ops.load(SeqCst);
            sleep(3 * MS);
            during_making
                .lock()
                .unwrap()
                .push(ops.load(SeqCst) - before);
        };
        match worker.index() {
            0 => worker.measure_with("op", make, |()| sleep(MS)),
            _ => worker.measure("op", || ops.fetch_add(1, SeqCst)),
        }
    });
    report.unwrap();
    // A worker that was kept from its CPU may run one op before it notices the pause.
    let during_making = during_making.into_inner().unwrap();
    assert!(
        during_making.iter().all(|&ops| ops <= 2),
        "{during_making:?}"
    );
}

#[test]
fn a_receiver_is_not_charged_with_the_senders_making() {
    let (sender, receiver) = mpsc::sync_channel(4);
    let (receiver, start) = (Mutex::new(receiver), Instant::now());
    let report = workers(2).ops(20).run(|worker| {
        worker.set_role(["sender", "receiver"][worker.index()]);
        match worker.index() {
            0 => worker.measure_with("pipe", || sleep(20 * MS), |input| sender.send(input)),
            _ => worker.measure("pipe", || receiver.lock().unwrap().recv()),
        }
    });
    let receiver = report.unwrap().phases()[0].role("receiver");
    assert!(
        receiver.elapsed() + 300 * MS < start.elapsed(),
        "{receiver}"
    );
}

/// Both workers' batches together, for 4,000 messages over a channel with no buffer.
fn batches_at_both_ends_of_a_channel() -> u64 {
    let (sender, receiver) = mpsc::sync_channel(0);
    let (receiver, batches) = (Mutex::new(receiver), AtomicU64::new(0));
    let report = workers(2).ops(4_000).run(|worker| {
        let has_run = Cell::new(false);
        let make = || batches.fetch_add(has_run.take().into(), SeqCst);
        worker.measure_with("pipe", make, |_| {
            has_run.set(true);
            match worker.index() {
                0 => sender.send(()).unwrap(),
                _ => receiver.lock().unwrap().recv().unwrap(),
            }
        });
    });
    report.unwrap();
    batches.into_inner()
}

/// Batches are also short while the machine is busy, so it has several tries.
#[test]
fn workers_that_wait_for_each_other_do_not_pause_after_every_op() {
    assert!((0..5).any(|_| batches_at_both_ends_of_a_channel() < 2_000));
}

#[test]
fn a_window_that_closes_while_an_input_is_made_keeps_its_ops() {
    let report = workers(2).duration(200 * MS).run(|worker| {
        worker.set_role(["with", "without"][worker.index()]);
        let mut inputs = 0..;
        let make = || sleep(700 * MS * u32::from(inputs.next() == Some(1)));
        match worker.index() {
            0 => worker.measure_with("op", make, |()| sleep(5 * MS)),
            _ => worker.measure("op", || ()),
        }
    });
    let with = report.unwrap().phases()[0].role("with");
    assert!(
        with.elapsed() >= 4 * MS * sum(&with, Field::OPS) as u32,
        "{with}"
    );
}

#[test]
fn a_panic_while_making_an_input_ends_the_run() {
    let outcome = workers(2).duration(60_000 * MS).run(|worker| {
        let mut inputs = 0..[10, u64::MAX][worker.index()];
        worker.measure_with("op", || inputs.next().expect("no more"), |input| input);
    });
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("panicked in \"op\": no more"), "{error}");
}

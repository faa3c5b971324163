use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use coretally::{Field, Source};

use crate::{sum, workers};

const SHORT: Duration = Duration::from_millis(20);

#[test]
fn an_op_count_is_exact_and_the_later_setting_wins() {
    let calls = AtomicU64::new(0);
    let runtime = workers(3).duration(Duration::MAX).ops(1000);
    let report = runtime
        .run(|w| w.measure("count", || calls.fetch_add(1, SeqCst)))
        .unwrap();
    let ops = report
        .phase("count")
        .unwrap()
        .all_cores(Field::OPS)
        .unwrap();
    assert_eq!(
        (calls.into_inner(), ops.min(), ops.max()),
        (3000, 1000, 1000)
    );
    assert!(report.phase("other").is_none());
}

#[test]
fn by_duration_every_call_is_counted() {
    let calls = AtomicU64::new(0);
    let runtime = workers(2).ops(1).duration(SHORT);
    let report = runtime
        .run(|w| w.measure("count", || calls.fetch_add(1, SeqCst)))
        .unwrap();
    let phase = &report.phases()[0];
    assert_eq!(sum(phase, Field::OPS), u128::from(calls.into_inner()));
    assert!(phase.all_cores(Field::LAST_OP_NS).unwrap().min() >= SHORT.as_nanos());
}

#[test]
fn the_warm_up_is_not_counted() {
    let calls = AtomicU64::new(0);
    let runtime = workers(1).ops(10).warmup(SHORT);
    let report = runtime
        .run(|w| w.measure("count", || calls.fetch_add(1, SeqCst)))
        .unwrap();
    assert_eq!(sum(&report.phases()[0], Field::OPS), 10);
    assert!(calls.into_inner() > 10);
}

#[test]
fn no_op_runs_before_all_have_finished_what_came_before() {
    let (ready, done) = (AtomicU64::new(0), AtomicU64::new(0));
    let report = workers(3)
        .ops(5)
        .warmup(Duration::from_millis(1))
        .run(|worker| {
            std::thread::sleep(SHORT * worker.index() as u32);
            ready.fetch_add(1, SeqCst);
            worker.measure("first", || assert_eq!(ready.load(SeqCst), 3));
            done.fetch_add(1, SeqCst);
            worker.measure("second", || assert_eq!(done.load(SeqCst), 3));
        });
    let names: Vec<_> = report
        .unwrap()
        .phases()
        .iter()
        .map(|p| p.name().to_owned())
        .collect();
    assert_eq!(names, ["first", "second"]);
}

#[test]
fn many_workers_share_few_cpus() {
    let report = workers(64).ops(3).run(|worker| {
        for _ in 0..3 {
            worker.barrier();
            worker.measure("round", || ());
        }
    });
    let report = report.unwrap();
    assert!(
        report
            .phases()
            .iter()
            .map(|phase| sum(phase, Field::OPS))
            .eq([192; 3])
    );
}

#[test]
fn measure_once_returns_its_result_and_is_one_op() {
    let report = workers(2)
        .run(|w| assert_eq!(w.measure_once("sort", || 7), 7))
        .unwrap();
    assert_eq!(sum(&report.phases()[0], Field::OPS), 2);
}

#[test]
fn roles_block_on_each_other_under_measure_once() {
    let (sender, receiver) = mpsc::sync_channel(1);
    let (sender, receiver) = (Mutex::new(Some(sender)), Mutex::new(receiver));
    let report = workers(2).ops(50).run(|worker| {
        if worker.index() == 0 {
            worker.set_role("producer");
            let sender = sender.lock().unwrap().take().unwrap();
            worker.measure_once("pipe", || {
                while worker.running() {
                    sender.send(()).unwrap();
                    worker.add_ops(1);
                }
            });
            assert!(!worker.running());
        } else {
            worker.set_role("consumer");
            let receiver = receiver.lock().unwrap();
            worker.measure_once("pipe", || receiver.iter().for_each(|()| worker.add_ops(2)));
        }
    });
    let pipe = report.unwrap().phases()[0].clone();
    assert_eq!(sum(&pipe.role("producer"), Field::OPS), 50);
    assert_eq!(sum(&pipe.role("consumer"), Field::OPS), 100);
}

#[test]
fn cycles_are_there_with_or_without_a_pmu() {
    let report = workers(1)
        .ops(100)
        .run(|w| w.measure("text", || 1.5.to_string()))
        .unwrap();
    let cycles = report.phases()[0].figure("cycles_per_op");
    assert!(cycles.value().unwrap() > 10.0);
    let sources = [Source::Hardware, Source::Scaled, Source::Estimated];
    assert!(sources.contains(&cycles.source().unwrap()));
}

#[test]
fn an_event_of_the_kernel_is_not_zero_in_user_mode() {
    let runtime = workers(1).ops(1).events(["context-switches:u"]);
    let report = runtime.run(|w| w.measure("op", || ())).unwrap();
    let switches = report.phases()[0].figure("context-switches:u_per_op");
    assert!(switches.reason().unwrap().contains("only in the kernel"));
}

#[test]
fn events_count_only_the_window() {
    let runtime = workers(1)
        .ops(20)
        .events(["context-switches", "Page-Faults"]);
    let report = runtime.run(|worker| {
        drop(worker.buffer(1 << 20, 1_u8));
        worker.measure("sleep", || std::thread::sleep(Duration::from_millis(1)));
        worker.measure_once("touch", || worker.buffer(1 << 20, 1_u8));
    });
    let report = report.unwrap();
    let [sleep, touch] = report.phases() else {
        panic!("{report}")
    };
    assert!(sum(sleep, Field::event("context-switches")) >= 10);
    assert!(sum(sleep, Field::event("page-faults")) < 16);
    assert!(sum(touch, Field::event("page-faults")) >= 16);
    assert!(sleep.all_cores(Field::event("instructions")).is_err());
}

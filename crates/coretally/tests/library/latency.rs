use std::thread::sleep;
use std::time::Duration;

use coretally::Field;

use crate::{sum, workers};

#[test]
fn the_tail_shows_per_role_and_the_op_count_stays_exact() {
    let report = workers(2).ops(200).sample_latency().run(|worker| {
        let pause = Duration::from_millis(2 * worker.index() as u64);
        worker.set_role(["fast", "slow"][worker.index()]);
        let mut ops = 0;
        worker.measure("op", || {
            ops += 1;
            sleep(Duration::from_micros(25) + pause * u32::from(ops % 10 == 0));
        });
        worker.measure_once("once", || ());
    });
    let report = report.unwrap();
    let [op, once] = report.phases() else {
        panic!("{report}")
    };
    assert_eq!(sum(op, Field::OPS), 400);
    let slow = |name| op.role("slow").figure(name).value().unwrap();
    assert!(slow("latency_median_ns") >= 25e3 && slow("latency_p99_ns") >= 2e6);
    assert!(slow("latency_median_ns") < slow("latency_p99_ns"));
    assert!(slow("latency_p99_ns") <= slow("latency_max_ns"));
    assert!(
        op.figure("latency_p999_ns")
            .reason()
            .unwrap()
            .contains("1,000 samples")
    );
    assert!(
        once.figure("latency_max_ns")
            .reason()
            .unwrap()
            .contains("measure_once")
    );
    assert!(
        report.to_string().contains("of 400 sampled ops"),
        "{report}"
    );
}

#[test]
fn without_sampling_the_reason_names_the_call() {
    let report = workers(1).ops(1).run(|w| w.measure("op", || ())).unwrap();
    let p99 = report.phases()[0].figure("latency_p99_ns");
    assert!(p99.reason().unwrap().contains("sample_latency"));
}

#[test]
fn fast_ops_are_all_run_but_not_all_timed() {
    let runtime = workers(1).ops(200_000).sample_latency();
    let report = runtime.run(|worker| worker.measure("op", || ())).unwrap();
    assert_eq!(sum(&report.phases()[0], Field::OPS), 200_000);
    assert!(!report.to_string().contains("of 200,000 sampled"));
}

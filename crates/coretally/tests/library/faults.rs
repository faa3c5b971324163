//! Each of these would hang, or run for an hour, if a worker were not released.

use std::error::Error as _;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use coretally::{Error, ErrorKind, Runtime, Worker};

use crate::workers;

fn endless() -> Runtime {
    workers(2).duration(Duration::from_secs(3600))
}

#[track_caller]
fn assert_fails(runtime: Runtime, expected: &str, body: impl Fn(&Worker) + Sync) {
    let error = runtime.run(body).unwrap_err();
    assert!(error.to_string().contains(expected), "{error}");
}

fn one_panics(worker: &Worker) {
    assert!(worker.index() != 1, "boom {}", 7);
}

#[test]
fn a_panic_in_set_up_releases_the_others() {
    assert_fails(endless(), "panicked: boom 7", |worker| {
        one_panics(worker);
        worker.measure("get", || ());
    });
}

#[test]
fn a_panic_in_an_op_names_the_worker_and_the_phase() {
    for runtime in [
        endless(),
        workers(2).ops(u64::MAX),
        endless().warmup(Duration::MAX),
    ] {
        let error = runtime
            .run(|w| w.measure("get", || one_panics(w)))
            .unwrap_err();
        let text = error.to_string();
        assert!(text.starts_with("worker 1 on CPU "), "{text}");
        assert!(text.ends_with("panicked in \"get\": boom 7"), "{text}");
        assert_eq!(error.kind(), ErrorKind::Worker);
    }
}

#[test]
fn a_panic_ends_the_others_running() {
    assert_fails(endless(), "boom 7", |worker| {
        worker.measure_once("get", || {
            one_panics(worker);
            while worker.running() {}
        });
    });
}

#[test]
fn a_panic_in_teardown_fails_the_run() {
    assert_fails(workers(2).ops(1), "boom 7", |worker| {
        worker.measure("get", || ());
        one_panics(worker);
    });
}

#[test]
fn the_first_panic_is_the_cause_and_not_the_one_it_sets_off() {
    let (sender, receiver) = mpsc::channel::<()>();
    let (sender, receiver) = (Mutex::new(Some(sender)), Mutex::new(receiver));
    assert_fails(endless(), "boom 7", |worker| match worker.index() {
        0 => worker.measure("pipe", || receiver.lock().unwrap().recv().unwrap()),
        _ => {
            let _sender = sender.lock().unwrap().take();
            worker.measure("pipe", || one_panics(worker));
        }
    });
}

#[test]
fn an_error_ends_the_run_and_is_its_source() {
    let result = endless().try_run(|worker| {
        ["1", "x"][worker.index()].parse::<u8>()?;
        worker.measure("get", || ());
        Ok::<_, std::num::ParseIntError>(())
    });
    let error: Error = result.unwrap_err();
    assert!(error.source().unwrap().is::<std::num::ParseIntError>());
}

#[test]
fn phases_that_do_not_match_are_errors() {
    assert_fails(endless(), "\"put\"", |w| {
        w.measure(["get", "put"][w.index()], || ())
    });
    assert_fails(endless(), "a barrier", |w| match w.index() {
        0 => w.barrier(),
        _ => w.measure("get", || ()),
    });
    assert_fails(endless(), "without reaching the phase \"get\"", |w| {
        if w.index() == 0 {
            w.measure("get", || ());
        }
    });
    assert_fails(endless(), "can't be nested", |w| {
        w.measure("outer", || w.measure("inner", || ()))
    });
    assert_fails(workers(1).ops(1), "use `measure_once`", |w| {
        w.measure("get", || w.add_ops(5))
    });
}

#[test]
fn a_buffer_that_cannot_fit_is_refused() {
    for len in [1 << 45, usize::MAX] {
        assert_fails(endless(), "does not fit", |w| drop(w.buffer(len, 0_u64)));
    }
}

#[test]
fn a_wrong_setting_is_refused_before_any_worker_starts() {
    let pinned = Runtime::pinned;
    for runtime in [
        pinned().threads(0),
        pinned().threads(usize::MAX),
        pinned().ops(0),
        pinned().duration(Duration::ZERO),
        pinned().events(["no-such-event"]),
        pinned().pin("99999".parse().unwrap()),
        pinned().memory("node99999".parse().unwrap()),
    ] {
        assert_eq!(
            runtime.run(|_| unreachable!()).unwrap_err().kind(),
            ErrorKind::Setting
        );
        assert_eq!(runtime.place(|| ()).unwrap_err().kind(), ErrorKind::Setting);
    }
}

#[test]
fn a_panic_in_place_is_an_error() {
    let error = workers(1).place(|| panic!("boom")).unwrap_err();
    assert!(error.to_string().ends_with("boom"));
}

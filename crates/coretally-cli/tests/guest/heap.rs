//! Comparisons of data on the heap, on two nodes, against where the kernel says it lies.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use coretally::{Compare, Comparison, Error, Memory, Report, Runtime, Verdict, Worker};

use crate::pages::node_of;

const BYTES: usize = 4 << 20;
const PAGE: usize = 4096;
const ARMS: [Memory; 2] = [Memory::Local, Memory::Remote];

type Pieces = Vec<Vec<u8>>;

fn pieces(bytes_each: usize) -> Pieces {
    vec![vec![1; bytes_each]; BYTES / bytes_each]
}

fn bytes_of_each_page(data: &Pieces) -> impl Iterator<Item = &u8> {
    data.iter().flat_map(|piece| piece.iter().step_by(PAGE))
}

fn read(worker: &Worker, data: &Pieces) {
    worker.measure("read", || bytes_of_each_page(data).max());
}

fn compared(base: &Runtime, run: impl Fn(&Runtime, Memory) -> Result<Report, Error>) -> Comparison {
    let run = |&memory: &Memory| run(&base.clone().memory(memory), memory);
    let quick = Compare::new().budget(Duration::ZERO);
    quick.run("read", &ARMS, run).unwrap()
}

/// Whether over a quarter of the data is off the side that it should be on, page by page.
fn is_astray(worker: &Worker, data: &Pieces, memory: Memory) -> bool {
    let is_wrong = |byte: &&u8| (node_of(*byte) == worker.node().0) != (memory == Memory::Local);
    bytes_of_each_page(data).filter(is_wrong).count() > BYTES / PAGE / 4
}

/// Compares data that each worker builds, and says for each round whether any went astray.
fn each_workers_own(base: &Runtime, bytes_each: usize) -> (Comparison, Vec<bool>) {
    let rounds = RefCell::new(Vec::new());
    let comparison = compared(base, |runtime, memory| {
        let went_astray = AtomicBool::new(false);
        let report = runtime.run(|worker| {
            let data = pieces(bytes_each);
            read(worker, &data);
            went_astray.fetch_or(is_astray(worker, &data, memory), Relaxed);
        });
        rounds.borrow_mut().push(went_astray.into_inner());
        report
    });
    (comparison, rounds.into_inner())
}

#[track_caller]
fn assert_flagged(case: &str, comparison: &Comparison, expected: bool) {
    let remote = &comparison.arms()[1];
    println!("{case}: {:?}", remote.refusal());
    assert_eq!(remote.refusal().is_some(), expected, "{case}\n{comparison}");
    assert!(!expected || remote.verdict() == Verdict::Unclear);
}

/// `pin` names a CPU on each node.
pub(crate) fn assert_placed_rightly_or_flagged(pin: &str) {
    let one = Runtime::pinned().threads(1).ops(2);
    let all = Runtime::pinned().pin(pin.parse().unwrap()).ops(2);
    // It lies on one node throughout, and must not count while no op reads it.
    let built_outside = pieces(BYTES);

    let unplaced = compared(&one, |runtime, _| runtime.run(|w| read(w, &built_outside)));
    assert_flagged("unplaced", &unplaced, true);

    let (own, astray) = each_workers_own(&one, 2 * PAGE);
    assert_flagged("one worker's own", &own, astray.contains(&true));

    // glibc deals several workers' heaps out anew in each round. The check sees the first and the
    // last four rounds, and also flags old pages that happen to lie rightly.
    let (own, astray) = each_workers_own(&all, BYTES);
    let checked = [&astray[..4], &astray[astray.len() - 4..]].concat();
    let is_flagged = own.arms()[1].refusal().is_some();
    assert!(is_flagged || !checked.contains(&true), "{astray:?}\n{own}");

    // So large that glibc maps each anew, whatever the rounds above have freed.
    let build = || vec![vec![1; 33 << 20]];
    let kept = ARMS.map(|memory| one.clone().memory(memory).place(build).unwrap());
    let placed = compared(&one, |runtime, memory| {
        runtime.run(|worker| read(worker, &kept[usize::from(memory == Memory::Remote)]))
    });
    assert_flagged("placed", &placed, false);
    let share = |arm: usize| placed.arms()[arm].figure("remote_page_share").value();
    assert!(share(0).unwrap() < 0.1, "{placed}");
    assert!(share(1).unwrap() > 0.9, "{placed}");
}

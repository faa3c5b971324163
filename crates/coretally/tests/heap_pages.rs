//! Arms on the heap are placed rightly or flagged. Pages are counted for the whole process, so this
//! is a binary with one test. Only on several nodes, as in the lab's guests, can a page go astray.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use coretally::internal::{Machine, page_homes};
use coretally::{Compare, Comparison, Error, Memory, Pin, Report, Runtime, Verdict, Worker};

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
    let addresses = bytes_of_each_page(data).map(|byte| std::ptr::from_ref(byte).addr());
    let homes = page_homes(&Vec::from_iter(addresses)).unwrap();
    let is_wrong = |home: &&_| (**home == Some(worker.node())) != (memory == Memory::Local);
    homes.iter().filter(is_wrong).count() > homes.len() / 4
}

#[track_caller]
fn assert_flagged(case: &str, comparison: &Comparison, expected: bool) {
    let remote = &comparison.arms()[1];
    println!("{case}: {:?}", remote.refusal());
    assert_eq!(remote.refusal().is_some(), expected, "{case}\n{comparison}");
    assert!(!expected || remote.verdict() == Verdict::Unclear);
}

#[test]
fn arms_on_the_heap_are_placed_rightly_or_flagged() {
    let has_choice = Machine::this().unwrap().memory_nodes().count() > 1;
    let one = Runtime::pinned().threads(1).ops(2);
    let all = Runtime::pinned().pin(Pin::Scatter).ops(2);
    // It lies on one node throughout, and must not count while no op reads it.
    let built_outside = pieces(BYTES);

    for (workers, base) in [("one worker", &one), ("all workers", &all)] {
        let buffers = compared(base, |runtime, _| {
            runtime.run(|worker| {
                let data = worker.buffer(BYTES / PAGE, [1_u8; PAGE]);
                worker.measure("read", || data.iter().map(|page| page[0]).max());
            })
        });
        assert_flagged(&format!("{workers}, buffers"), &buffers, false);

        let outside = compared(base, |runtime, _| runtime.run(|w| read(w, &built_outside)));
        assert_flagged(&format!("{workers}, unplaced"), &outside, has_choice);

        for bytes_each in [BYTES, 2 * PAGE] {
            let went_astray = AtomicBool::new(false);
            let own = compared(base, |runtime, memory| {
                runtime.run(|worker| {
                    let data = pieces(bytes_each);
                    read(worker, &data);
                    went_astray.fetch_or(has_choice && is_astray(worker, &data, memory), Relaxed);
                })
            });
            let case = format!("{workers}, own pieces of {bytes_each}");
            assert_flagged(&case, &own, went_astray.into_inner());
        }
    }

    let went_astray = AtomicBool::new(false);
    let placed_each_round = compared(&one, |runtime, memory| {
        let data = runtime.place(|| pieces(BYTES))?;
        runtime.run(|worker| {
            read(worker, &data);
            went_astray.fetch_or(has_choice && is_astray(worker, &data, memory), Relaxed);
        })
    });
    assert_flagged(
        "placed each round",
        &placed_each_round,
        went_astray.into_inner(),
    );

    // The allocator's stale pages go into the first, which no arm reads.
    let place = |memory| one.clone().memory(memory).place(|| pieces(BYTES)).unwrap();
    let kept = [Memory::Local, Memory::Local, Memory::Remote].map(place);
    for base in [&all, &one] {
        let placed_once = compared(base, |runtime, memory| {
            runtime.run(|worker| read(worker, &kept[1 + usize::from(memory == Memory::Remote)]))
        });
        assert_flagged("placed once", &placed_once, false);
        let share = |arm: usize| placed_once.arms()[arm].figure("remote_page_share").value();
        if placed_once.arms()[0].threads() == 1 {
            assert!(share(0).unwrap() < 0.1, "{placed_once}");
            assert_eq!(share(1).unwrap() > 0.9, has_choice, "{placed_once}");
        }
    }
}

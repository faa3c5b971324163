//! The figures of `CountingAlloc`, against exact counts, around glibc's allocator and mimalloc.
//!
//! It is not the global allocator here, so it sees only the blocks that a test logs.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::collections::{HashSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, ThreadId};
use std::time::Duration;

use coretally::{CountingAlloc, Heap, Phase, Report, Runtime, Source, Stats};
use mimalloc::MiMalloc;

type Allocator = &'static (dyn GlobalAlloc + Sync);

static GLIBC: CountingAlloc = CountingAlloc::new();
static MIMALLOC: CountingAlloc<MiMalloc> = CountingAlloc::around(MiMalloc);

/// An allocator, and all that has gone through it.
struct Logged(Allocator, Mutex<Log>);

#[derive(Default)]
struct Log {
    allocations: usize,
    /// Each freed address, and whether another thread had allocated it.
    frees: Vec<(usize, bool)>,
    rise: isize,
    backlog: isize,
}

struct Block<'a> {
    heap: &'a Logged,
    address: usize,
    layout: Layout,
    owner: ThreadId,
}

impl Logged {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.1.lock().unwrap()
    }

    fn take_log(&self) -> Log {
        std::mem::take(&mut self.log())
    }

    fn block(&self, bytes: usize) -> Block<'_> {
        let (layout, mut log) = (Layout::array::<u8>(bytes).unwrap(), self.log());
        log.allocated(bytes);
        Block {
            heap: self,
            // SAFETY: no test asks for an empty block.
            address: unsafe { self.0.alloc(layout) }.expose_provenance(),
            layout,
            owner: thread::current().id(),
        }
    }

    fn blocks(&self, count: usize, bytes: usize) -> Vec<Block<'_>> {
        (0..count).map(|_| self.block(bytes)).collect()
    }
}

impl Log {
    fn allocated(&mut self, bytes: usize) {
        self.allocations += 1;
        self.rise += bytes as isize;
        self.backlog = self.backlog.max(self.rise);
    }

    fn freed(&mut self, block: &Block) {
        let is_foreign = block.owner != thread::current().id();
        self.frees.push((block.address, is_foreign));
        self.rise -= block.layout.size() as isize;
    }

    fn reuse(&self) -> f64 {
        let addresses = HashSet::<_>::from_iter(self.frees.iter().map(|free| free.0));
        self.frees.len() as f64 / addresses.len() as f64
    }

    fn foreign_share(&self) -> f64 {
        self.frees.iter().filter(|free| free.1).count() as f64 / self.frees.len() as f64
    }

    #[track_caller]
    fn check_counts(&self, phase: &Phase) {
        let ops = value(phase, "ops");
        let per_op = |name| (value(phase, name) * ops).round() as usize;
        assert_eq!(per_op("allocations_per_op"), self.allocations);
        assert_eq!(per_op("frees_per_op"), self.frees.len());
        assert_near(value(phase, "gc_reuse") / self.reuse(), 1.0, 0.05);
    }
}

impl Block<'_> {
    fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    fn resize(&mut self, bytes: usize) {
        let mut log = self.heap.log();
        log.freed(self);
        log.allocated(bytes);
        // SAFETY: the block is this allocator's, and has this layout.
        let moved = unsafe { self.heap.0.realloc(self.pointer(), self.layout, bytes) };
        self.address = moved.expose_provenance();
        self.layout = Layout::array::<u8>(bytes).unwrap();
    }
}

impl Drop for Block<'_> {
    fn drop(&mut self) {
        let mut log = self.heap.log();
        log.freed(self);
        // SAFETY: the block is this allocator's, and has this layout.
        unsafe { self.heap.0.dealloc(self.pointer(), self.layout) }
    }
}

/// One test at a time, because a phase counts every thread of the process.
fn with_each_allocator(test: impl Fn(&Logged)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    for allocator in [&GLIBC as Allocator, &MIMALLOC] {
        let heap = Logged(allocator, Mutex::default());
        // A global allocator has been used by the time that a run begins.
        drop(heap.block(1));
        heap.take_log();
        test(&heap);
    }
}

/// This many workers, who share CPUs if the machine has too few.
fn workers(count: usize) -> Runtime {
    let cpus = coretally::system::this_machine().unwrap().cpus;
    let list = cpus
        .iter()
        .cycle()
        .take(count)
        .map(|cpu| cpu.id.to_string());
    Runtime::pinned().pin(Vec::from_iter(list).join(",").parse().unwrap())
}

#[track_caller]
fn value(phase: &Phase, name: &str) -> f64 {
    let figure = phase.figure(name);
    figure.value().unwrap_or_else(|| panic!("{name}: {figure}"))
}

#[track_caller]
fn assert_near(value: f64, expected: f64, error: f64) {
    assert!((value - expected).abs() <= error, "{value} for {expected}");
}

#[test]
fn each_phase_has_its_own_reuse_from_one_address_to_many() {
    with_each_allocator(|heap| {
        let logs = Mutex::new(Vec::new());
        let report = workers(1).ops(60_000).run(|worker| {
            for live in [30_000, 0, 20, 500] {
                let mut queue = VecDeque::from(heap.blocks(live, 48));
                heap.take_log();
                worker.measure("replace", || {
                    queue.push_back(heap.block(48));
                    queue.pop_front();
                });
                logs.lock().unwrap().push(heap.take_log());
            }
        });
        let report = report.unwrap();
        let saved = Report::from_json(&report.to_json()).unwrap();
        assert_eq!(saved.to_string(), report.to_string());
        for (phase, log) in saved.phases().iter().zip(logs.into_inner().unwrap()) {
            log.check_counts(phase);
            assert_eq!(value(phase, "backlog_bytes"), 48.0);
            assert_eq!(value(phase, "cross_thread_free_share"), 0.0);
            let reuse = phase.figure("gc_reuse");
            assert_eq!(reuse.source(), Some(Source::Estimated));
            assert!(reuse.provenance().contains("distinct addresses"));
        }
        let peaks = saved.phases().iter().map(|p| value(p, "peak_live_bytes"));
        let expected = [30_001, 1, 21, 501].map(|blocks| f64::from(blocks * 48));
        assert_eq!(Vec::from_iter(peaks), expected);
    });
}

#[test]
fn workers_that_swap_blocks_share_addresses_and_free_for_each_other() {
    with_each_allocator(|heap| {
        let table = Mutex::new(heap.blocks(2000, 32));
        heap.take_log();
        let report = workers(2).ops(50_000).run(|worker| {
            let mut random = fastrand::Rng::with_seed(worker.index() as u64);
            worker.measure("swap", || {
                drop(heap.block(100));
                if random.u8(..) == 0 {
                    thread::yield_now();
                }
                table.lock().unwrap()[random.usize(..2000)] = heap.block(32);
            });
        });
        let (report, log) = (report.unwrap(), heap.take_log());
        let phase = &report.phases()[0];
        log.check_counts(phase);
        let share = value(phase, "cross_thread_free_share");
        assert_near(share, log.foreign_share(), 0.08);
        assert_near(value(phase, "peak_live_bytes"), 64_100.0, 100.0);
    });
}

#[test]
fn threads_that_peak_in_turn_do_not_add_up_but_those_that_peak_together_do() {
    with_each_allocator(|heap| {
        let report = workers(3).run(|worker| {
            worker.set_role(["first", "rest", "rest"][worker.index()]);
            worker.measure_once("in turn", || {
                for turn in 0..3 {
                    drop((turn == worker.index()).then(|| heap.blocks(1000, 1000)));
                    worker.barrier();
                }
            });
            worker.measure_once("together", || {
                let blocks = heap.blocks(1000, 1000);
                worker.barrier();
                drop(blocks);
            });
        });
        let report = report.unwrap();
        for (phase, expected) in report.phases().iter().zip([[1, 1, 1], [3, 1, 2]]) {
            let parts = [phase.clone(), phase.role("first"), phase.role("rest")];
            for (part, megabytes) in parts.iter().zip(expected) {
                assert_eq!(value(part, "backlog_bytes"), f64::from(megabytes) * 1e6);
                assert_eq!(value(part, "peak_live_bytes"), f64::from(megabytes) * 1e6);
            }
        }
    });
}

#[test]
fn a_pool_that_does_the_frees_is_counted_whenever_it_started() {
    for starts_in_phase in [false, true] {
        with_each_allocator(|heap| {
            let (batches, queue) = mpsc::sync_channel::<Vec<Block>>(0);
            let (queue, (done, wait)) = (Mutex::new(queue), mpsc::channel());
            let wait = Mutex::new(wait);
            let free_all = || {
                for batch in queue.lock().unwrap().iter().take(40) {
                    drop(batch);
                    done.send(()).unwrap();
                }
            };
            let report = thread::scope(|scope| {
                _ = (!starts_in_phase).then(|| scope.spawn(free_all));
                workers(1).run(|worker| {
                    worker.measure_once("send", || {
                        _ = starts_in_phase.then(|| scope.spawn(free_all));
                        for _ in 0..40 {
                            batches.send(heap.blocks(1000, 64)).unwrap();
                            wait.lock().unwrap().recv().unwrap();
                        }
                    });
                })
            });
            let (report, log) = (report.unwrap(), heap.take_log());
            let phase = &report.phases()[0];
            log.check_counts(phase);
            assert_eq!(value(phase, "cross_thread_free_share"), 1.0);
            assert_eq!(value(phase, "backlog_bytes"), log.backlog as f64);
            assert_eq!(value(&phase.workers_only(), "frees_per_op"), 0.0);
            let of_sender = phase.workers_only().figure("backlog_bytes");
            assert!(of_sender.reason().unwrap().contains("exchange blocks"));
        });
    }
}

#[test]
fn blocks_from_before_the_run_have_an_owner_too() {
    with_each_allocator(|heap| {
        let built = Mutex::new(heap.blocks(40_000, 16));
        heap.take_log();
        let report = workers(1).ops(40_000).run(|worker| {
            let mut built = built.lock().unwrap();
            worker.measure("remove", || (built.pop(), heap.block(16)));
        });
        let (report, log) = (report.unwrap(), heap.take_log());
        let phase = &report.phases()[0];
        log.check_counts(phase);
        assert_near(value(phase, "cross_thread_free_share"), 0.5, 0.15);
        assert_eq!(value(phase, "peak_live_bytes"), 40_001.0 * 16.0);
    });
}

#[test]
fn a_reallocation_is_a_free_and_an_allocation() {
    with_each_allocator(|heap| {
        let report = workers(1).ops(100).run(|worker| {
            worker.measure("grow", || {
                let mut block = heap.block(8);
                (4..16).for_each(|power| block.resize(1 << power));
            });
        });
        let (report, log) = (report.unwrap(), heap.take_log());
        let phase = &report.phases()[0];
        log.check_counts(phase);
        assert_eq!(value(phase, "backlog_bytes"), 32_768.0);
        let share = phase.figure("cross_thread_free_share");
        assert!(share.reason().unwrap().contains("too few"), "{share}");
    });
}

#[test]
fn a_warm_up_is_in_no_figure() {
    with_each_allocator(|heap| {
        let runtime = workers(1).ops(100).warmup(Duration::from_millis(1));
        let report = runtime.run(|worker| {
            let mut first = Some(());
            worker.measure("box", || {
                drop(first.take().map(|()| heap.blocks(1000, 1000)));
                heap.block(10)
            });
        });
        let report = report.unwrap();
        assert_eq!(value(&report.phases()[0], "backlog_bytes"), 10.0);
        assert!(value(&report.phases()[0], "gc_reuse") >= 1.0);
        assert_eq!(value(&report.phases()[0], "frees_per_op"), 1.0);
    });
}

#[test]
fn inputs_and_results_are_live_but_in_no_count() {
    with_each_allocator(|heap| {
        let report = workers(2).ops(500).run(|worker| {
            let make = || thread::scope(|s| s.spawn(|| heap.blocks(2, 100).pop()).join().unwrap());
            worker.measure_with("consume", || heap.block(100), |_| heap.block(10));
            worker.measure_with("return", || heap.block(100), |input| input);
            if worker.index() == 0 {
                worker.measure_with("made elsewhere", make, |input| input);
            } else {
                worker.measure_with("made elsewhere", || (), |()| ());
            }
        });
        let report = report.unwrap();
        for (phase, per_op) in report.phases().iter().zip([1.0, 0.0, 0.0]) {
            assert_eq!(value(phase, "allocations_per_op"), per_op);
            assert_eq!(value(phase, "frees_per_op"), per_op);
            assert_eq!(phase.figure("gc_reuse").value().is_some(), per_op > 0.0);
        }
        let backlog = report.phases()[1].figure("backlog_bytes");
        assert!(backlog.reason().unwrap().contains("`measure_with` holds"));
    });
}

#[test]
fn a_programs_own_counts_come_first() {
    with_each_allocator(|heap| {
        let report = workers(1).ops(10).run(|worker| {
            worker.measure("pool", || {
                Heap::with(|heap| (heap.gc_freed.add(7), heap.gc_slots.add(1)));
                heap.block(10)
            });
        });
        let reuse = report.unwrap().phases()[0].figure("gc_reuse");
        assert_eq!(reuse.value(), Some(7.0));
        assert_eq!(reuse.source(), Some(Source::Software));
    });
}

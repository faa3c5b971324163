//! A worker's side of a pause, in which `measure_with` drops its results and makes new inputs.

use coretally_core::Warning;

use super::Worker;
use super::batch_size::BatchSize;
use crate::readings::raw::{Batched, WorkerReadings};
use crate::runtime::control::timer::Window;
use crate::runtime::lock;
use crate::stats::{heap, regions};
use crate::system::clock::now_ns;
use crate::system::usage::Usage;
use crate::system::{kernel, platform};

/// There is a warning if more than one part in this many of a worker's time lay in pauses.
const NOTABLE_DIVISOR: u64 = 10;

/// Drops all results, and makes or drops inputs until there are this many.
pub(super) type Refill<'a> = &'a mut dyn FnMut(usize);

/// A worker that has no inputs still pauses with the others.
pub(super) struct Batches {
    size: Option<BatchSize>,
    pub(super) inputs_left: u64,
    pub(super) stretch: Window,
    ops_before: u64,
    /// The length of the window's pauses when this stretch began.
    paused_ns: u64,
    /// How long it ran while the others were paused.
    missed_ns: u64,
    counts: Batched,
}

impl Batches {
    /// `bytes_each` is the size of an input's and a result's types, if there are inputs.
    pub(super) fn new(bytes_each: Option<usize>, first_stretch: Window) -> Self {
        Self {
            size: bytes_each.map(BatchSize::new),
            inputs_left: bytes_each.map_or(u64::MAX, |_| 0),
            stretch: first_stretch,
            ops_before: 0,
            paused_ns: 0,
            missed_ns: 0,
            counts: Batched::default(),
        }
    }

    /// Gets the input for one op ready, outside a window.
    pub(super) fn refill_one(&mut self, refill: Refill<'_>) {
        if self.size.is_some() {
            heap::uncounted(|| refill(1));
            self.inputs_left = 1;
        }
    }

    /// Drops all inputs and results, once the meter has stopped.
    pub(super) fn clear(&mut self, worker: &Worker, refill: Refill<'_>) {
        if self.size.is_some() {
            let turnover = heap::turnover();
            worker.unmeasured(&mut || refill(0));
            let turnover = heap::turnover().wrapping_sub(turnover);
            self.counts.most_bytes = self.counts.most_bytes.max(turnover);
        }
    }

    /// How long the others have paused since this worker's stretch began. That is zero unless they
    /// went on without it.
    pub(super) fn missed_pauses_ns(&self, worker: &Worker) -> u64 {
        worker.state.pauses.total_ns() - self.paused_ns
    }

    /// Stops the meter after the window's last op.
    pub(super) fn stop(&mut self, worker: &Worker) {
        worker.stop_window();
        let paused_ns = self.missed_pauses_ns(worker);
        if paused_ns > 0 {
            self.paused_ns += paused_ns;
            let mut meter = worker.meter.borrow_mut();
            self.missed_ns += worker.without_counting(|_| meter.pause(paused_ns).1);
            meter.resume();
            meter.stop(|| ());
        }
    }

    /// Ends the stretch, after `ops` in the whole window, and returns when the next has begun.
    pub(super) fn pause(&mut self, worker: &Worker, ops: u64, refill: Refill<'_>) {
        let (state, mut stretch) = (&*worker.state, self.stretch);
        worker.meter.borrow_mut().stop(|| state.close(stretch));
        let is_open = || state.is_open(worker.window.get());
        let may_make = worker.without_counting(|_| {
            let paused_ns = self.missed_pauses_ns(worker);
            let (ns, missed_ns) = worker.meter.borrow_mut().pause(paused_ns);
            self.missed_ns += missed_ns;
            let op_ns = ns as f64 / (ops - self.ops_before).max(1) as f64;
            let (pause, start) = (
                |paused| lock(&state.shared).pause(&state.run, paused),
                now_ns(),
            );
            let slowest_op_ns = loop {
                if let Some(ns) = state.pauses.stop(stretch, op_ns as u64, &is_open, &pause) {
                    break ns;
                }
                // It is late. If it ended the next stretch without need, two workers that wait for
                // each other would make each other late for ever.
                if self.inputs_left > 0 {
                    return false;
                }
                // It may not make its inputs while the others are measured.
                stretch = state.pauses.current();
                state.close(stretch);
            };
            if let Some(size) = &mut self.size {
                size.adapt(op_ns, slowest_op_ns, now_ns() - start);
            }
            true
        });

        let making_ns = match may_make && is_open() {
            true => self.refill(worker, worker.op_limit.get() - ops, refill),
            false => 0,
        };
        let resume = || lock(&state.shared).resume(&state.run);
        self.stretch =
            worker.without_counting(|_| state.pauses.resume(stretch, making_ns, &is_open, &resume));
        (self.ops_before, self.paused_ns) = (ops, state.pauses.total_ns());
        worker.meter.borrow_mut().resume();
    }

    /// Returns how long it took.
    fn refill(&mut self, worker: &Worker, ops_left: u64, refill: Refill<'_>) -> u64 {
        let Some(size) = &mut self.size else { return 0 };
        let len = size.len().min(ops_left).max(self.inputs_left);
        let (mut ns, mut faults, turnover) = (0, 0, heap::turnover());
        worker.unmeasured(&mut || {
            let (start, faults_before) = (now_ns(), page_faults());
            refill(len as usize);
            (ns, faults) = (now_ns() - start, page_faults() - faults_before);
        });
        // Memory that the process did not have yet takes a fault, whatever the allocator. If the
        // allocator counts, a batch's bytes show there twice: as freed, and as allocated.
        let turnover = heap::turnover().wrapping_sub(turnover);
        let new_bytes = u64::max(faults * kernel::page_bytes() as u64, turnover / 3);
        size.note(len - self.inputs_left, ns, new_bytes);
        self.inputs_left = len;
        self.counts.most_bytes = self.counts.most_bytes.max(turnover);
        self.counts.batches += 1;
        self.counts.largest = self.counts.largest.max(len);
        ns
    }

    /// Adds the batches to the window's readings.
    pub(super) fn describe(&self, readings: &mut WorkerReadings) -> Option<Warning> {
        if self.paused_ns > 0 {
            // A region may have been open while the worker waited for a pause to end.
            regions::limit_ticks(&mut readings.regions.stacks, readings.ticks);
        }
        readings.batched = self.size.as_ref().map(|_| Batched {
            batches: self.counts.batches + 1,
            largest: self.counts.largest.max(1),
            ..self.counts
        });
        (self.missed_ns > readings.window_ns() / NOTABLE_DIVISOR).then(|| {
            Warning::new(
                "op-ran-through-pause",
                "a worker's op went on running while other workers made their inputs. If it was \
                 spinning until they went on, that wait is in its figures",
            )
            .with_fix("Let the op return, or sleep, when it has nothing to do")
        })
    }
}

fn page_faults() -> u64 {
    match platform::has_kernel_pages() {
        true => Usage::PageFaults.read(),
        false => 0,
    }
}

impl Worker {
    /// Runs the program's own code, and keeps what it counts out of the window.
    fn unmeasured(&self, work: &mut dyn FnMut()) {
        let held = self.without_counting(|heap| self.meter.borrow().hold(heap));
        self.traffic.borrow_mut().set_counting(false);
        heap::uncounted(work);
        self.traffic.borrow_mut().set_counting(true);
        self.without_counting(|heap| self.meter.borrow_mut().release(held, heap));
    }
}

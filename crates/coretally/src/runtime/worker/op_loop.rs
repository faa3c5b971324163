//! Takes a worker through a phase whose op is called repeatedly: the warm-up, the window, and the
//! extra ops that free a stuck worker.
//!
//! It never calls the op. It hands out [`Burst`]s, and the caller runs them. So the op may be
//! async, and is called in only one place, where the compiler inlines it.

use std::thread;

use coretally_core::Error;

use super::Worker;
use super::arrivals::Arrivals;
use super::batches::{Batches, Refill};
use super::op_checks::ResultType;
use super::sampler::Sampler;
use super::window::Outcome;
use crate::runtime::control::drain::Turn;
use crate::runtime::control::timer::Window;
use crate::runtime::state::{RunState, nanoseconds};
use crate::system::clock::{now_ns, spin_until};

/// What is known about an op from its type.
#[derive(Clone, Copy)]
pub(super) struct Op {
    pub(super) result: ResultType,
    pub(super) is_optimised: bool,
    /// The size of an input and a result, under `measure_with`.
    pub(super) bytes_each: Option<usize>,
}

pub(super) struct OpLoop<'w> {
    worker: &'w Worker,
    op: Op,
    stage: Stage,
    /// The ops of this stage.
    ops: u64,
    batches: Batches,
    arrivals: Option<Arrivals>,
    sampler: Option<Sampler>,
    /// How many ops to run before the next timed one.
    gap: u64,
}

#[derive(Clone, Copy)]
enum Stage {
    WarmUp {
        start_ns: u64,
    },
    /// Waiting for the others to leave the warm-up or the window, and helping them out of it.
    Drain {
        op_ns: u64,
        turn: Option<Turn>,
        is_last: bool,
    },
    Opening,
    Window,
    Done,
}

/// Ops to run with nothing in between. There is at least one.
pub(super) struct Burst<'w> {
    state: &'w RunState,
    stretch: Window,
    len: u64,
    ops: u64,
    timed_from: Option<u64>,
}

impl Burst<'_> {
    /// Call this after each op. It returns whether to run another.
    #[inline(always)]
    pub(super) fn goes_on(&mut self) -> bool {
        self.ops += 1;
        self.ops < self.len && self.state.is_open(self.stretch)
    }
}

impl<'w> OpLoop<'w> {
    pub(super) fn enter(worker: &'w Worker, name: &str, op: Op) -> Self {
        let warms_up = !worker.state.plan.warmup.is_zero();
        if warms_up {
            worker.state.drain.join(worker.index);
        }
        worker.enter(name);
        Self {
            worker,
            op,
            stage: match warms_up {
                true => Stage::WarmUp { start_ns: now_ns() },
                false => Stage::Opening,
            },
            ops: 0,
            batches: Batches::new(op.bytes_each, worker.windows().first_stretch()),
            arrivals: None,
            sampler: None,
            gap: 0,
        }
    }

    /// Returns the next burst, which must then be passed to [`count`](Self::count), or `None` once
    /// the phase is over for all workers.
    #[inline(always)]
    pub(super) fn next(&mut self, refill: Refill<'_>) -> Option<Burst<'w>> {
        let (len, is_timed) = self.advance(refill)?;
        Some(Burst {
            state: &self.worker.state,
            stretch: self.batches.stretch,
            len,
            ops: 0,
            timed_from: is_timed.then(now_ns),
        })
    }

    #[inline(always)]
    pub(super) fn count(&mut self, burst: Burst<'_>) {
        if let Some(start) = burst.timed_from {
            self.record(start, now_ns());
        }
        self.ops += burst.ops;
        self.batches.inputs_left -= burst.ops;
    }

    /// Whether the next op is not nearly due yet, so that other tasks may run first.
    pub(super) fn is_early(&mut self) -> bool {
        let may_run = matches!(self.stage, Stage::Window)
            && self.ops < self.worker.op_limit.get()
            && self.worker.state.is_open(self.batches.stretch);
        let due_at = self.due_at().filter(|_| may_run);
        let arrivals = self.arrivals.as_mut().zip(due_at);
        arrivals.is_some_and(|(arrivals, due_at)| arrivals.is_early(due_at))
    }

    fn due_at(&self) -> Option<u64> {
        let due_ns = self.arrivals.as_ref()?.due_ns(self.ops);
        Some(due_ns.saturating_add(self.worker.meter.borrow().origin_ns()))
    }

    /// Returns the length of the next burst, and whether it is timed.
    #[inline(never)]
    fn advance(&mut self, refill: Refill<'_>) -> Option<(u64, bool)> {
        let (worker, state) = (self.worker, &*self.worker.state);
        loop {
            self.stage = match self.stage {
                Stage::Window => match self.next_in_window(refill) {
                    Some(burst) => return Some(burst),
                    None => drain(self.close_window(refill), true),
                },
                Stage::WarmUp { start_ns } => match now_ns() - start_ns {
                    ns if ns < nanoseconds(state.plan.warmup) => break,
                    ns => drain(ns / self.ops.max(1), false),
                },
                Stage::Drain {
                    turn: Some(turn), ..
                } if state.drain.goes_on(turn) => break,
                Stage::Drain { op_ns, is_last, .. } => match state.drain(worker.index, op_ns) {
                    turn @ Some(_) => {
                        self.stage = Stage::Drain {
                            op_ns,
                            turn,
                            is_last,
                        };
                        break;
                    }
                    None if is_last => {
                        self.batches.clear(worker, refill);
                        worker.leave();
                        Stage::Done
                    }
                    None => Stage::Opening,
                },
                Stage::Opening => {
                    self.open_window(refill);
                    Stage::Window
                }
                Stage::Done => return None,
            };
        }
        // Ops outside the window run one at a time.
        state.release_if_failed();
        self.batches.refill_one(refill);
        Some((1, false))
    }

    fn open_window(&mut self, refill: Refill<'_>) {
        let (worker, state) = (self.worker, &*self.worker.state);
        let phase = worker.index as f64 / worker.count() as f64;
        let rate = worker.arrival_rate.get();
        self.arrivals = rate.map(|per_second| Arrivals::new(per_second, phase));
        if state.plan.samples_latency || self.arrivals.is_some() {
            self.sampler = worker.without_counting(|_| Sampler::new(worker.index as u64));
        }
        self.ops = 0;
        self.batches.refill_one(refill);
        state.drain.join(worker.index);
        state.pauses.join();
        worker.open_window();
    }

    fn next_in_window(&mut self, refill: Refill<'_>) -> Option<(u64, bool)> {
        let (worker, state) = (self.worker, &*self.worker.state);
        let ops_left = worker.op_limit.get() - self.ops;
        // Each stretch gets an op, even if a quicker worker has already ended it.
        let mut is_new_stretch = self.ops == 0;
        while ops_left > 0 && state.is_open(worker.window.get()) {
            let is_open = is_new_stretch || state.is_open(self.batches.stretch);
            if is_open && self.batches.inputs_left > 0 && self.wait_until_due() {
                let (len, is_timed) = match (&self.sampler, std::mem::take(&mut self.gap)) {
                    (None, _) => (u64::MAX, false),
                    (Some(_), gap) => (gap.max(1), gap == 0),
                };
                return Some((len.min(ops_left).min(self.batches.inputs_left), is_timed));
            }
            if state.is_open(worker.window.get()) {
                self.arrivals.iter_mut().for_each(Arrivals::end_wait);
                self.batches.pause(worker, self.ops, refill);
                is_new_stretch = true;
            }
        }
        None
    }

    /// Returns false if the stretch ends first.
    fn wait_until_due(&mut self) -> bool {
        let (Some(due_at), Some(arrivals)) = (self.due_at(), &mut self.arrivals) else {
            return true;
        };
        while arrivals.is_early(due_at) {
            if !self.worker.state.is_open(self.batches.stretch) {
                return false;
            }
        }
        arrivals.end_wait();
        spin_until(due_at);
        true
    }

    #[inline(never)]
    fn record(&mut self, start: u64, end: u64) {
        let (state, due_at) = (&*self.worker.state, self.due_at());
        let Some(sampler) = &mut self.sampler else {
            return;
        };
        let meter = self.worker.meter.borrow();
        // An op that slept through a pause was waiting for the workers that made their inputs.
        let end = match self.batches.missed_pauses_ns(self.worker) {
            ns @ 1.. if meter.has_slept() => end.saturating_sub(ns).max(start),
            _ => end,
        };
        // An op that was stuck until it got help has waited for the runtime.
        let is_late = !state.is_open(self.worker.window.get());
        let stuck = is_late.then(|| {
            state.drain.leave_op(self.worker.index);
            state.drain.stuck(self.worker.index)
        });
        if stuck
            .flatten()
            .is_some_and(|stuck| stuck.was_freed_promptly)
        {
            return;
        }
        let since_origin = |ns: u64| ns - meter.origin_ns();
        match self.arrivals.as_mut().zip(due_at) {
            Some((arrivals, due_at)) => {
                arrivals.add_op(due_at.max(meter.stretch_start_ns()), start, end);
                sampler.record_each(end.saturating_sub(due_at), 1);
            }
            None => self.gap = sampler.record(since_origin(start), since_origin(end), self.ops + 1),
        }
    }

    /// Stores the window's readings, and returns the mean time per op.
    fn close_window(&mut self, refill: Refill<'_>) -> u64 {
        let (worker, state) = (self.worker, &*self.worker.state);
        self.arrivals.iter_mut().for_each(Arrivals::end_wait);
        self.batches.stop(worker);
        if worker.added_ops.replace(Some(self.ops)).is_some() {
            let name = state.status(worker.index).phase.clone().unwrap_or_default();
            state.abandon(Error::worker(format!(
                "the op of {name:?} used `add_ops` or `running`, but under `measure` one call is \
                 one op; use `measure_once`"
            )));
        }
        let is_cut_short = self.ops < worker.op_limit.get();
        let declared = worker.end_window();
        // Not earlier: while the shared meter counts a worker that does not pause, it can't pause.
        state.pauses.leave();
        self.batches.clear(worker, refill);
        let outcome = Outcome {
            declared,
            result: Some(self.op.result),
            has_warmed_up: !state.plan.warmup.is_zero(),
            is_optimised: self.op.is_optimised,
        };
        worker.read_window(outcome, &mut |readings| {
            let mut warnings = Vec::from_iter(self.batches.describe(readings));
            let Some(mut sampler) = self.sampler.take() else {
                return warnings;
            };
            if let Some(arrivals) = &self.arrivals {
                let end_ns = if is_cut_short {
                    readings.window_ns()
                } else {
                    0
                };
                let unstarted = arrivals.record_unstarted(self.ops, end_ns, &mut sampler);
                warnings.extend(arrivals.describe(readings, unstarted));
            }
            readings.latencies = sampler.readings();
            warnings
        })
    }
}

fn drain(op_ns: u64, is_last: bool) -> Stage {
    Stage::Drain {
        op_ns,
        turn: None,
        is_last,
    }
}

impl Drop for OpLoop<'_> {
    /// The other workers would wait for ever for one that has left in the middle of a phase.
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Done) && !thread::panicking() {
            self.worker.state.fail(Error::worker(format!(
                "{} dropped the future of `measure_async` before the phase had ended; await it \
                 with no timeout and no `select`",
                self.worker.name()
            )));
        }
    }
}

//! A worker's steps through a phase: it enters, opens the window, reads it, and leaves.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use coretally_core::{Error, Warning};

use super::meter::Measured;
use super::op_checks::{self, ResultType};
use super::traffic::Declared;
use super::{WarmUp, Worker, overrun};
use crate::readings::raw::WorkerReadings;
use crate::runtime::control::timer::Window;
use crate::runtime::setup::settings::Length;
use crate::runtime::state::{Windows, nanoseconds};
use crate::runtime::{lock, profiled};
use crate::stats::heap;
use crate::system::clock::now_ns;
use crate::system::kernel;

/// The parts of a window's readings that differ between `measure` and `measure_once`.
pub(super) struct Outcome {
    pub(super) declared: Declared,
    /// What each op returned, under `measure`.
    pub(super) result: Option<ResultType>,
    pub(super) has_warmed_up: bool,
    pub(super) is_optimised: bool,
}

impl Worker {
    /// Waits until all workers have finished their set-up, so that no warm-up overlaps with it.
    pub(super) fn enter(&self, name: &str) {
        self.without_counting(|_| {
            let outer = self.state.status(self.index).phase.replace(name.into());
            if let Some(outer) = outer {
                self.state.abandon(Error::worker(format!(
                    "the phase {name:?} was started inside {outer:?}; phases can't be nested, \
                     so measure one after the other"
                )));
            }
            let phase = self.state.begin_phase(self.index, name);
            self.meter.borrow_mut().begin_phase(phase);
            if let Some(page_audit) = &self.state.plan.audit.pages {
                page_audit.open();
            }
        });
    }

    pub(super) fn windows(&self) -> Windows {
        Windows::of_phase(self.measured.borrow().len())
    }

    pub(super) fn open_window(&self) {
        let windows = self.windows();
        let mut meter = self.meter.borrow_mut();
        let start = self.without_counting(|heap| {
            meter.prepare(heap);
            // A program may count allocations, and starting the shared counters makes some.
            self.state
                .agree_on_start(self.index, windows, || meter.read_counts(heap))
        });
        self.reset(windows.measured);
        if self.state.warms_up_inside() {
            // A limit of zero sends each call of `running` to `runs_on`, which checks the warm-up.
            self.op_limit.set(0);
            self.warm_up.set(WarmUp::UnderWay);
        }
        meter.start_at(start, self.count() == 1);
    }

    #[inline]
    pub(super) fn stop_window(&self) {
        self.meter.borrow_mut().stop(|| ());
        self.state.drain.leave_op(self.index);
    }

    fn reset(&self, window: Window) {
        self.without_counting(|_| self.traffic.borrow_mut().reset());
        let heap_window = self.state.run.heap_windows.latest();
        heap::open(heap_window, self.role.borrow().as_deref(), self.count());
        self.added_ops.set(None);
        self.window.set(window);
        self.op_limit.set(self.state.plan.length.op_limit());
    }

    /// `running` calls this when it would return false. Returns whether to continue after all,
    /// because the loop has only been warming up.
    #[cold]
    pub(super) fn runs_on(&self) -> bool {
        if self.warm_up.get() != WarmUp::UnderWay {
            return false;
        }
        self.state.note_loop(self.windows().warm_up);
        self.follow_warm_up(self.added_ops.get().unwrap_or(0));
        self.state.is_open(self.window.get())
    }

    /// Opens the window again once the warm-up is over, if any worker loops on `running`. There is
    /// no barrier here, since another worker may be waiting for this one's next op.
    pub(super) fn follow_warm_up(&self, warm_up_ops: u64) {
        let windows = self.windows();
        if self.state.is_open(windows.warm_up) || !self.state.has_loop(windows.warm_up) {
            return;
        }
        if warm_up_ops == 0 {
            // This worker adds its ops later, including the warm-up's, so keep the warm-up's time
            // too.
            self.warm_up.set(WarmUp::None);
            return self.op_limit.set(self.state.plan.length.op_limit());
        }
        let mut meter = self.meter.borrow_mut();
        self.without_counting(|heap| {
            lock(&self.state.shared).restart(&self.state.run);
            meter.read_counts(heap);
        });
        self.reset(windows.measured);
        self.added_ops.set(Some(0));
        self.warm_up.set(WarmUp::Over);
        meter.start_at(now_ns(), true);
    }

    /// Reports a panic before it unwinds through the program's set-up. Unwinding may drop one end
    /// of a channel and make another worker panic, which would then look like the cause.
    #[inline(always)]
    pub(super) fn watched<R>(&self, work: impl FnOnce() -> R) -> R {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            self.report_panic(&*panic);
            resume_unwind(panic)
        })
    }

    /// Reads what must be read before the program's code runs again.
    pub(super) fn end_window(&self) -> Declared {
        let state = &*self.state;
        self.window.take();
        self.op_limit.take();
        state.release_if_failed();
        self.without_counting(|_| {
            let mut shared = lock(&state.shared);
            if shared.stop(&state.run) {
                shared.finish(&state.run, &state.heap);
            }
            drop(shared);
            self.traffic.borrow_mut().read_back(state)
        })
    }

    /// Stores the readings of the window that has ended, and returns the mean time per op.
    /// `complete` adds what only the caller knows.
    pub(super) fn read_window(
        &self,
        outcome: Outcome,
        complete: &mut dyn FnMut(&mut WorkerReadings) -> Vec<Warning>,
    ) -> u64 {
        let (state, declared) = (&*self.state, outcome.declared);
        self.without_counting(|heap| {
            let meter = self.meter.borrow();
            let (readings, blocks) = meter.readings(heap, state.started_ns);
            let only_place = state.plan.only_place(self.index);
            let mut readings = WorkerReadings {
                index: self.index,
                place: self.place.or(only_place),
                is_unpinned: self.place.is_none() && only_place.is_some(),
                core_kind: self.place.and(self.placement().cpu.kind.clone()),
                role: self.role.borrow().clone(),
                ops: self.added_ops.get().unwrap_or(0),
                core_ghz: meter.core_ghz(),
                buffers: declared.buffers,
                slices: declared.slices,
                ..readings
            };
            let name = state.status(self.index).phase.clone().unwrap_or_default();
            let mut warnings = Vec::from_iter(self.leave_out_help(&mut readings));
            warnings.extend(complete(&mut readings));
            warnings.extend(declared.warning);
            warnings.extend(op_checks::warning(outcome.result, &readings));
            if self
                .place
                .is_some_and(|place| Some(place.cpu) != kernel::current_cpu())
            {
                state.warn(Warning::new(
                    "worker-moved",
                    format!("{} was moved to another CPU during the run", self.name()),
                ));
            }

            let start_ns = state.started_ns + readings.first_op_ns;
            let end_ns = start_ns + readings.window_ns() + meter.paused_ns();
            profiled::window(&name, start_ns..end_ns, readings.ops);
            meter.end_phase(readings.ops);

            let op_ns = readings.busy_ns() / readings.ops.max(1);
            self.measured.borrow_mut().push(Measured {
                name,
                readings,
                blocks,
                slices: declared.addresses,
                warnings,
                counted_ops: self.added_ops.get().is_some(),
                has_warmed_up: outcome.has_warmed_up,
                is_optimised: outcome.is_optimised,
                dropped_result: outcome.result.and_then(ResultType::dropped),
                free_after: state.budget.free_after_phase(self.count()),
            });
            op_ns
        })
    }

    /// If the worker was stuck until others helped it, takes that wait out of its readings.
    fn leave_out_help(&self, readings: &mut WorkerReadings) -> Option<Warning> {
        let stuck = self.state.drain.stuck(self.index)?;
        let Length::Duration(duration) = self.state.plan.length else {
            return Some(
                Warning::new(
                    "uneven-op-counts",
                    "some workers could reach their op count only because others ran further ops, \
                 uncounted, and their times include waiting for that",
                )
                .with_fix("Measure by duration"),
            );
        };
        if self.arrival_rate.get().is_some() && !stuck.was_freed_promptly {
            // A stall is what such a phase is there to show.
            return None;
        }
        let meter = self.meter.borrow();
        let measured_ns = meter.measured_of(nanoseconds(duration))?;
        let is_cut = overrun::cut(readings, measured_ns, meter.cpu_ns_until(stuck.cpu_ns));
        (is_cut && !stuck.was_freed_promptly).then(|| {
            Warning::new(
                "last-op-cut",
                "a worker's last op ran far past the end of the window. It was taken to be \
                 waiting for another worker, and the extra time is in no figure",
            )
            .with_fix("If some ops are simply that slow, measure by op count")
        })
    }

    pub(super) fn leave(&self) {
        self.without_counting(|_| {
            let name = self.state.status(self.index).phase.take();
            if let Some(page_audit) = &self.state.plan.audit.pages {
                page_audit.close(name.as_deref().unwrap_or_default());
            }
        });
    }
}

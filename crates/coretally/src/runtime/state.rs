//! What the workers of a run share: how they meet, start, stop and fail.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::panic;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use coretally_core::{Error, Warning};
use crossbeam_utils::CachePadded;

use super::control::barrier::{Barrier, Broken};
use super::control::drain::{Drain, Limit, Turn};
use super::control::pauses::Pauses;
use super::control::timer::{Timer, Window};
use super::control::watchdog::{Status, Step, Watchdog};
use super::lock;
use super::others::{HeapMeter, Run};
use super::placement::budget::MemoryBudget;
use super::setup::plan::Plan;
use super::setup::settings::Length;
use super::shared::SharedMeter;
use crate::system::clock::now_ns;
use crate::system::platform;

/// A few milliseconds of spinning and yielding. A longer wait means that another worker is still
/// setting up.
const SPINS: u32 = 10_000;
/// A window opens this long after the last worker arrives. Each worker watches the clock for that
/// moment, so they all start together, however long the signal takes to reach them.
const NOTICE_NS: u64 = 100_000;

pub(super) struct RunState {
    pub(super) plan: Plan,
    pub(super) run: Run,
    pub(super) heap: HeapMeter,
    pub(super) budget: MemoryBudget,
    pub(super) shared: Mutex<SharedMeter>,
    pub(super) drain: Drain,
    pub(super) pauses: Pauses,
    pub(super) labels: Mutex<BTreeMap<String, String>>,
    pub(super) warnings: Mutex<BTreeSet<Warning>>,
    pub(super) started_ns: u64,
    /// One for each worker.
    statuses: Vec<CachePadded<Mutex<Status>>>,
    barrier: Barrier<Step>,
    /// The latest window or stretch that is over. Workers read it after each op, in place of a clock.
    closed: CachePadded<AtomicU64>,
    /// Whether this phase begins with a warm-up inside `measure_once`.
    warms_up_inside: AtomicBool,
    /// The latest warm-up inside `measure_once` during which a worker called `running`.
    looped: AtomicU64,
    failure: Mutex<Option<Error>>,
    timer: Timer,
}

/// The two windows of a phase.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub(super) warm_up: Window,
    pub(super) measured: Window,
}

impl Windows {
    /// The numbers in between are those of the measured window's stretches.
    const SPACING: u64 = 1 << 36;

    pub(super) fn of_phase(index: usize) -> Self {
        let warm_up = index as u64 * Self::SPACING + 1;
        Self {
            warm_up: Window(warm_up),
            measured: Window(warm_up + Self::SPACING - 1),
        }
    }

    pub(super) fn first_stretch(self) -> Window {
        Window(self.warm_up.0 + 1)
    }
}

/// The panic payload that unwinds a worker once the run has failed.
pub(super) struct Released;

impl RunState {
    pub(super) fn new(plan: Plan, run: Run, heap: HeapMeter) -> Self {
        let workers = plan.placements.len();
        Self {
            budget: MemoryBudget::new(&plan.machine),
            shared: Mutex::new(SharedMeter::new(&plan.events)),
            drain: Drain::new(workers),
            pauses: Pauses::new(plan.shares_cpus()),
            labels: Mutex::default(),
            warnings: Mutex::new(plan.warnings().into_iter().collect()),
            started_ns: now_ns(),
            statuses: (0..workers).map(|_| CachePadded::default()).collect(),
            barrier: Barrier::new(workers, if plan.shares_cpus() { 0 } else { SPINS }),
            closed: CachePadded::default(),
            warms_up_inside: AtomicBool::new(false),
            looped: AtomicU64::new(0),
            failure: Mutex::default(),
            timer: Timer::new(workers),
            plan,
            run,
            heap,
        }
    }

    pub(super) fn status(&self, worker: usize) -> MutexGuard<'_, Status> {
        lock(&self.statuses[worker])
    }

    /// Waits for all workers to reach `step`, or unwinds if they never will.
    pub(super) fn meet(&self, worker: usize, step: Step) {
        self.meet_with(worker, step, || 0);
    }

    /// Waits for all workers at the start of a phase, before any warm-up. Returns the number that a
    /// modelled machine knows the phase by.
    pub(super) fn begin_phase(&self, worker: usize, name: &str) -> u64 {
        self.meet_with(worker, Step::Phase(name.into()), || {
            self.drain.begin(Limit::Time);
            platform::announce_phase(name)
        })
    }

    /// Waits for all workers, and returns the time at which the window opens. The last to arrive
    /// starts the shared counters, and then calls `after_starting`.
    pub(super) fn agree_on_start(
        &self,
        worker: usize,
        windows: Windows,
        after_starting: impl FnOnce(),
    ) -> u64 {
        self.meet_with(worker, Step::Start, || {
            let (limit, duration) = match self.plan.length {
                Length::Duration(duration) => (Limit::Time, Some(duration)),
                Length::Ops(_) => (Limit::Count, None),
            };
            // If any worker uses `measure`, the warm-up has already run.
            let has_warmed_up = self.drain.begin(limit);
            let warm_up = Some(self.plan.warmup).filter(|time| !time.is_zero() && !has_warmed_up);
            self.warms_up_inside.store(warm_up.is_some(), Relaxed);
            self.pauses.begin(windows.first_stretch());
            lock(&self.shared).start(&self.run, self.plan.placements.len());
            after_starting();

            let after = |time: Duration| (now_ns() + NOTICE_NS).saturating_add(nanoseconds(time));
            let end = duration.map(|time| time.saturating_add(warm_up.unwrap_or_default()));
            let closings = [(windows.warm_up, warm_up), (windows.measured, end)].into_iter();
            self.timer
                .schedule(closings.filter_map(|(window, at)| Some((window, after(at?)))));
            now_ns() + NOTICE_NS
        })
    }

    pub(super) fn warms_up_inside(&self) -> bool {
        self.warms_up_inside.load(Relaxed)
    }

    pub(super) fn note_loop(&self, warm_up: Window) {
        if !self.has_loop(warm_up) {
            self.looped.store(warm_up.0, Relaxed);
        }
    }

    pub(super) fn has_loop(&self, warm_up: Window) -> bool {
        self.looped.load(Relaxed) == warm_up.0
    }

    /// Waits until all workers are out of their ops, or until this one must run more to free one.
    pub(super) fn drain(&self, worker: usize, op_ns: u64) -> Option<Turn> {
        self.status(worker).meeting = Some(Step::End);
        let turn = self.drain.wait(worker, op_ns, &|| self.timer.wake());
        self.status(worker).meeting = None;
        self.release_if_failed();
        turn
    }

    fn meet_with(&self, worker: usize, step: Step, value: impl FnOnce() -> u64) -> u64 {
        self.status(worker).meeting = Some(step.clone());
        let met = self.barrier.wait(step, value);
        self.status(worker).meeting = None;
        let what = match met {
            Ok(value) => return value,
            Err(Broken::Poisoned) => release(),
            Err(Broken::Mismatch(a, b)) => format!("one worker reached {a} and another {b}"),
            Err(Broken::Left(step)) => format!("a worker finished without reaching {step}"),
        };
        self.abandon(Error::worker(format!(
            "{what}; all workers must run the same phases and barriers in the same order \
             (to give them different work, use one phase and `set_role`)"
        )))
    }

    #[inline(always)]
    pub(super) fn is_open(&self, window: Window) -> bool {
        self.closed.load(Relaxed) < window.0
    }

    #[inline]
    pub(super) fn close(&self, window: Window) {
        self.closed.fetch_max(window.0, Relaxed);
    }

    /// The timer thread's loop. It closes each window when it is due, and gets the workers out of
    /// their ops, until all workers have ended.
    pub(super) fn keep_time(&self) {
        let mut watchdog = platform::has_kernel_threads().then(Watchdog::new);
        let mut wake_at = watchdog.as_ref().map(Watchdog::due_ns);
        while self.timer.sleep(wake_at, |window| self.close(window)) {
            let thread_of = |worker| self.status(worker).thread;
            let pause_ns = self.drain.supervise(&thread_of, &|| {
                let mut shared = lock(&self.shared);
                shared.stop_counters(&self.run);
                shared.finish(&self.run, &self.heap);
            });
            watchdog
                .iter_mut()
                .for_each(|watchdog| self.watch(watchdog));
            let look_at = pause_ns.map(|ns| now_ns() + ns);
            wake_at = look_at
                .into_iter()
                .chain(watchdog.as_ref().map(Watchdog::due_ns))
                .min();
        }
    }

    /// Prints a stall directly, because the run can't return an error while a worker is stuck.
    fn watch(&self, watchdog: &mut Watchdog) {
        let statuses = || {
            self.statuses
                .iter()
                .map(|status| lock(status).clone())
                .collect()
        };
        let Some(stall) = watchdog.check(statuses) else {
            return;
        };
        let failure = lock(&self.failure)
            .as_ref()
            .map(|error| format!("{error}. Since then, "));
        let text = format!("{}{}", failure.unwrap_or_default(), stall.message);
        let _ = writeln!(io::stderr(), "coretally: {text}.");
        if stall.is_deadlock {
            // The workers that are unwound drop their locks, which may free the rest.
            self.fail(Error::worker(stall.message));
        }
    }

    /// Says that a worker has ended, or will never start.
    pub(super) fn leave(&self, worker: usize) {
        self.status(worker).thread = None;
        self.barrier.leave();
        self.timer.leave();
    }

    /// Ends the run for everybody. The first error is the one that the run returns.
    pub(super) fn fail(&self, error: Error) {
        lock(&self.failure).get_or_insert(error);
        self.closed.store(u64::MAX, Relaxed);
        self.barrier.poison();
        self.drain.dismiss();
    }

    /// Fails, and unwinds the calling worker.
    pub(super) fn abandon(&self, error: Error) -> ! {
        self.fail(error);
        release()
    }

    /// Unwinds the calling worker if the run has failed.
    pub(super) fn release_if_failed(&self) {
        if self.closed.load(Relaxed) == u64::MAX {
            release()
        }
    }

    pub(super) fn take_failure(&self) -> Option<Error> {
        lock(&self.failure).take()
    }

    pub(super) fn warn(&self, warning: Warning) {
        lock(&self.warnings).insert(warning);
    }
}

/// Unwinds the calling worker. Unlike a panic, this prints nothing.
fn release() -> ! {
    panic::resume_unwind(Box::new(Released))
}

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    panic
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("(with a value that is not text)")
}

pub(super) fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

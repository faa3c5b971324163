//! What the workers of a run share: how they meet, start, stop and fail.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, panic};

use crossbeam_utils::CachePadded;

use super::barrier::{Barrier, Broken};
use super::lock;
use super::plan::Plan;
use super::room::Room;
use super::settings::Length;
use super::shared::SharedMeter;
use crate::counters::clock::now_ns;
use crate::figure::Error;

/// Some milliseconds of spinning and yielding; a longer wait is another worker's set-up.
const SPINS: u32 = 10_000;
/// A window opens this long after the last worker arrives. All watch the clock for that moment,
/// so their starts do not depend on how long the news takes to cross the machine.
const NOTICE_NS: u64 = 100_000;

pub(super) struct Crew {
    pub(super) plan: Plan,
    pub(super) room: Room,
    pub(super) shared: Mutex<SharedMeter>,
    pub(super) labels: Mutex<BTreeMap<String, String>>,
    pub(super) warnings: Mutex<BTreeSet<String>>,
    pub(super) started_ns: u64,
    barrier: Barrier<Step>,
    /// The latest window that is over. Workers read it after each op, in place of a clock.
    closed: CachePadded<AtomicU64>,
    failure: Mutex<Option<Error>>,
    timer: Mutex<Timer>,
    timer_changed: Condvar,
}

/// What a worker meets the others for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Barrier,
    Phase(String),
    Start,
}

/// The windows of a run are numbered from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Window(pub(super) u64);

struct Timer {
    closes_at_ns: Option<(Window, u64)>,
    workers_left: usize,
}

/// What a worker is unwound with once the run has failed.
pub(super) struct Released;

impl Crew {
    pub(super) fn new(plan: Plan) -> Self {
        let workers = plan.seats.len();
        Self {
            room: Room::new(&plan.machine),
            shared: Mutex::new(SharedMeter::new(&plan.events)),
            labels: Mutex::default(),
            warnings: Mutex::new(plan.warnings().into_iter().collect()),
            started_ns: now_ns(),
            barrier: Barrier::new(workers, if plan.is_crowded() { 0 } else { SPINS }),
            closed: CachePadded::default(),
            failure: Mutex::default(),
            timer: Mutex::new(Timer {
                closes_at_ns: None,
                workers_left: workers,
            }),
            timer_changed: Condvar::new(),
            plan,
        }
    }

    /// Waits for all workers to reach `step`, or unwinds if they never will.
    pub(super) fn meet(&self, step: Step) {
        self.meet_with(step, || 0);
    }

    /// Meets, and agrees on the time at which `window` opens.
    pub(super) fn agree_on_start(&self, window: Window) -> u64 {
        self.meet_with(Step::Start, || {
            lock(&self.shared).start(self.plan.seats.len());
            if let Length::Duration(duration) = self.plan.length {
                let end = (now_ns() + NOTICE_NS).saturating_add(nanoseconds(duration));
                lock(&self.timer).closes_at_ns = Some((window, end));
                self.timer_changed.notify_one();
            }
            now_ns() + NOTICE_NS
        })
    }

    fn meet_with(&self, step: Step, news: impl FnOnce() -> u64) -> u64 {
        let what = match self.barrier.wait(step, news) {
            Ok(news) => return news,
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

    /// Closes each window when it is due, until all workers have left.
    pub(super) fn keep_time(&self) {
        let mut timer = lock(&self.timer);
        while timer.workers_left > 0 {
            let due = timer.closes_at_ns;
            timer = match due.map(|(window, at)| (window, at.saturating_sub(now_ns()))) {
                None => (self.timer_changed.wait(timer)).unwrap_or_else(PoisonError::into_inner),
                Some((window, 0)) => {
                    self.closed.fetch_max(window.0, Relaxed);
                    timer.closes_at_ns = None;
                    timer
                }
                Some((_, ns)) => {
                    let woken = self
                        .timer_changed
                        .wait_timeout(timer, Duration::from_nanos(ns));
                    woken.unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
    }

    /// Says that a worker has ended, or will never start.
    pub(super) fn leave(&self) {
        self.barrier.leave();
        let mut timer = lock(&self.timer);
        timer.workers_left -= 1;
        if timer.workers_left == 0 {
            self.timer_changed.notify_one();
        }
    }

    /// Ends the run for everybody. The first error is the one that the run returns.
    pub(super) fn fail(&self, error: Error) {
        lock(&self.failure).get_or_insert(error);
        self.closed.store(u64::MAX, Relaxed);
        self.barrier.poison();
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

    pub(super) fn warn(&self, warning: String) {
        lock(&self.warnings).insert(warning);
    }
}

/// Unlike a panic, this prints nothing.
fn release() -> ! {
    panic::resume_unwind(Box::new(Released))
}

pub(super) fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Barrier => f.write_str("a barrier"),
            Self::Phase(name) => write!(f, "the phase {name:?}"),
            Self::Start => f.write_str("the start of a window"),
        }
    }
}

//! Waits for pipes, sockets, timers and child processes, in virtual time.
//!
//! The descriptors are the real kernel's, but no call on them may block, since that would stop
//! every thread.
//!
//! 1. A thread whose call would block says what it awaits, and waits in the scheduler.
//! 2. After each call that may have made a descriptor ready, the real kernel is asked which are.
//!    Their threads are woken, and try their calls again.
//! 3. If no thread can run, virtual time skips to the next timer. But if something outside the
//!    program may end a wait first, the executor really waits, and virtual time follows real time.

mod awaited;
mod loopback;
mod outside;
mod timers;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use coretally_model::timing::Time;

pub(crate) use self::awaited::{Awaited, is_ready};
use self::loopback::Loopback;
pub(crate) use self::loopback::option as socket_option;
use self::outside::{Outside, Sources};
pub(crate) use self::timers::Setting;
use self::timers::Timers;
use super::guard::Guard;
use super::watchdog;
use crate::scheduler::{Pause, Tid};
use crate::simulator::Simulator;

/// While threads run, events from outside are looked for this often.
const POLL_INTERVAL: Time = Time::from_cycles(1_000_000.0);
/// The kernel may hold loopback data back for this long. It is `TCP_RTO_MIN` and a margin.
const KERNEL_DELAY: Duration = Duration::from_millis(300);
/// How long a timer is held up for a client that may come.
const WAIT_FOR_CLIENT: Duration = Duration::from_secs(2);
/// After this long, the user is told what the program waits for.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Io {
    pub(crate) timers: Timers,
    pub(crate) loopback: Loopback,
    pub(crate) sources: Sources,
    /// The call that each thread waits in, and what for.
    waiters: BTreeMap<Tid, (&'static str, Awaited)>,
    next_poll: Time,
    has_explained_wait: bool,
}

impl Guard {
    /// Waits until `awaited` may be ready, and returns false if the deadline came first. The caller
    /// must have had its turn, and found that it was not ready.
    pub(crate) fn wait_for(
        &mut self,
        awaited: Awaited,
        call: &'static str,
        deadline: Option<Time>,
    ) -> bool {
        let (sim, io) = self.with_io();
        let (thread, key) = (sim.current.id, awaited.key());
        if io.waiters.is_empty() {
            io.next_poll = sim.current.timed.clock + POLL_INTERVAL;
        }
        io.waiters.insert(thread, (call, awaited));
        sim.start_wait(key, call);
        io.set_alarm(sim);
        self.pause(Pause::Wait(deadline));
        self.io().waiters.remove(&thread);
        self.end_wait(key)
    }

    /// Wakes the threads whose descriptors the running thread has made ready.
    pub(crate) fn wake_ready(&mut self) {
        let (sim, io) = self.with_io();
        io.set_alarm(sim);
        io.wake_ready(sim, sim.current.timed.clock);
    }

    pub(crate) fn io(&mut self) -> &mut Io {
        self.with_io().1
    }
}

impl Io {
    /// Handles the timers and outside events that come before the next thread's turn.
    #[cold]
    pub(super) fn advance(&mut self, sim: &mut Simulator) {
        let mut now = sim.current.timed.clock;
        loop {
            self.waiters.retain(|&id, _| sim.scheduler.is_waiting(id));
            let (turn, expiry) = (sim.scheduler.next_turn_time(), self.timers.next_expiry());
            if sim.scheduler.is_idle() && !self.waiters.is_empty() {
                let timer = turn.into_iter().chain(expiry).min();
                if let Some(time) = self.idle(sim, now, timer) {
                    now = time;
                    continue;
                }
            }
            if let Some(expiry) = expiry.filter(|&due| turn.is_none_or(|turn| due <= turn)) {
                now = expiry;
                self.timers.expire(now);
                self.wake_ready(sim, now);
                continue;
            }
            if let Some(turn) = turn.filter(|&turn| turn >= self.next_poll) {
                self.next_poll = turn + POLL_INTERVAL;
                self.wake_unprompted(sim, turn);
            }
            return self.set_alarm(sim);
        }
    }

    fn set_alarm(&self, sim: &mut Simulator) {
        let poll = (!self.waiters.is_empty()).then_some(self.next_poll);
        sim.set_alarm(poll.into_iter().chain(self.timers.next_expiry()).min());
    }

    /// No thread can run before `timer`. Returns the time at which one was woken sooner, if any.
    fn idle(&mut self, sim: &mut Simulator, now: Time, timer: Option<Time>) -> Option<Time> {
        if self.wake_unprompted(sim, now) {
            return Some(now);
        }
        let gap = timer.map(|timer| Duration::from_nanos(sim.nanoseconds(timer - now)));
        let awaited = self.waiters.values().map(|(_, awaited)| awaited);
        let limit = match (self.sources.of_all(awaited, &self.loopback), gap) {
            (Outside::Expected, Some(gap)) => gap,
            (Outside::Possible, Some(gap)) => gap.min(WAIT_FOR_CLIENT),
            (_, Some(_)) => return None,
            (Outside::Impossible, None) if !outside::handles_signals() => KERNEL_DELAY,
            (_, None) => Duration::MAX,
        };
        let start = Instant::now();
        while let Some(left) = limit.checked_sub(start.elapsed()) {
            if start.elapsed() >= SILENCE {
                self.explain_wait(sim);
            }
            let awaited = self.waiters.values().map(|(_, awaited)| awaited);
            watchdog::excuse(|| awaited::block(awaited, left.min(SILENCE)));
            // With no timer to race against, time can stand still, which keeps a run repeatable.
            let waited = sim.time(start.elapsed().as_nanos() as u64);
            let time = timer.map_or(now, |timer| timer.min(now + waited));
            if self.wake_unprompted(sim, time) {
                return Some(time);
            }
        }
        None
    }

    /// Wakes the threads whose waits were ended by something other than a modelled call.
    fn wake_unprompted(&mut self, sim: &mut Simulator, time: Time) -> bool {
        let has_woken = self.wake_ready(sim, time);
        sim.facts.was_woken_from_outside |= has_woken;
        has_woken
    }

    fn wake_ready(&mut self, sim: &mut Simulator, time: Time) -> bool {
        self.waiters.retain(|&id, _| sim.scheduler.is_waiting(id));
        let ready = awaited::which_are_ready(self.waiters.values().map(|(_, awaited)| awaited));
        let mut ready = ready.into_iter();
        let woken = self
            .waiters
            .extract_if(.., |_, _| ready.next() == Some(true));
        let wake = |(id, (_, awaited)): (Tid, (_, Awaited))| {
            sim.leave_queue(awaited.key(), id);
            sim.wake_thread(id, time);
        };
        woken.map(wake).count() > 0
    }

    fn explain_wait(&mut self, sim: &mut Simulator) {
        if !std::mem::replace(&mut self.has_explained_wait, true) {
            let waits = self.waiters.iter().take(3);
            let waits =
                waits.map(|(&id, (call, _))| format!("{} in {call}", sim.thread_mut(id).title()));
            watchdog::tell(&format!(
                "all threads wait, and only input, a signal or another process can wake them: {}",
                Vec::from_iter(waits).join(", ")
            ));
        }
    }
}

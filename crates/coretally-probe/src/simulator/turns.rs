//! Threads start, pause, wait and wake.

use std::mem;

use coretally_model::timing::{Policy, Time};

use super::{Simulator, Thread};
use crate::protocol::Stop;
use crate::scheduler::{Pause, Tid};

/// How far a thread's clock may get ahead of the others while it touches no shared data.
const MAX_LEAD: Time = Time::from_cycles(2_000.0);

impl Simulator {
    /// Whether others must run before this thread does anything that they can notice.
    pub(crate) fn is_ahead(&self) -> bool {
        self.current.timed.clock > self.horizon
    }

    #[inline(always)]
    pub(crate) fn is_turn_over(&self) -> bool {
        self.current.timed.clock > self.end_of_turn
    }

    /// Tells whether it is time to check for the end of the turn.
    #[inline(always)]
    pub(super) fn grant_blocks(&mut self) -> bool {
        self.fast_path
            .grant_blocks(self.current.timed.counts.blocks, self.profile.is_some())
    }

    #[cfg(test)]
    pub(super) fn pause(&mut self, why: Pause) -> Result<(), Stop> {
        self.pause_with(why, |_| ())
    }

    /// Makes the next thread the running one, unless the program must be stopped. If the alarm is
    /// due, `on_alarm` may first wake some threads.
    pub(crate) fn pause_with(
        &mut self,
        why: Pause,
        on_alarm: impl FnOnce(&mut Self),
    ) -> Result<(), Stop> {
        let clock = self.current.timed.clock;
        self.budget = self.budget - (clock - self.start_of_turn);
        if self.budget == Time::default() {
            return Err(Stop::Limit);
        }
        if matches!(why, Pause::Exit) {
            self.current.frames = Vec::new();
            self.add_to_core(self.current.id);
        }
        self.scheduler.pause(self.current.id, clock, why);
        if self.scheduler.is_alarm_due() {
            on_alarm(self);
        }
        self.next_turn().ok_or_else(|| self.deadlock())
    }

    pub(super) fn next_turn(&mut self) -> Option<()> {
        let turn = self.scheduler.next()?;
        let old = self.current.id;
        if (turn.thread, turn.core) != (old, self.current.timed.place().core) {
            self.fast_path.forbid_repeats();
        }
        mem::swap(&mut self.current, &mut self.threads[old.0]);
        mem::swap(&mut self.current, &mut self.threads[turn.thread.0]);
        self.current.timed.idle_until(turn.time);
        self.machine.assign_core(&mut self.current.timed, turn.core);
        let is_busy = |core| self.scheduler.is_taken(core);
        self.delays.block = self.machine.set_speed(turn.core, is_busy);
        if self.current.cores.last() != Some(&turn.core) {
            self.add_to_core(turn.thread);
            self.current.cores.retain(|&core| core != turn.core);
            self.current.cores.push(turn.core);
            if !self.current.has_own_policy {
                self.set_policy(None);
            }
        }
        self.follow_part();
        self.start_of_turn = self.current.timed.clock;
        self.update_horizon();
        self.grant_blocks();
        Some(())
    }

    /// Sets the running thread's memory policy. Without one, it has that of its core.
    pub(crate) fn set_policy(&mut self, own: Option<Policy>) {
        let homes = self.setup.homes.get(&self.current.timed.place().core);
        let of_core = || homes.map(|nodes| Policy::Interleave(nodes.clone()));
        self.current.has_own_policy = own.is_some();
        self.current.timed.policy = own.or_else(of_core).unwrap_or_default();
    }

    fn update_horizon(&mut self) {
        let horizon = self.scheduler.horizon(self.current.id);
        self.horizon = horizon.min(self.start_of_turn + self.budget);
        self.end_of_turn = self.horizon + MAX_LEAD;
    }

    /// Adds a thread, with the running one's affinity and memory policy.
    pub(crate) fn spawn(&mut self) -> Tid {
        let start = self.current.timed.clock + self.machine.vary(self.delays.wake_up);
        let mut thread = Box::new(Thread {
            id: self.scheduler.spawn(Some(self.current.id), start),
            has_own_policy: self.current.has_own_policy,
            ..Thread::default()
        });
        thread.timed.policy = self.current.timed.policy.clone();
        let id = thread.id;
        self.threads.push(thread);
        self.update_horizon();
        id
    }

    /// The running thread is about to wait in `call`, for a [`wake`](Self::wake) with this key.
    pub(crate) fn start_wait(&mut self, key: u64, call: &'static str) {
        self.waiters
            .entry(key)
            .or_default()
            .push_back(self.current.id);
        self.current.waits_in = Some(call);
        self.current.waits += 1;
    }

    /// Takes a thread out of a key's queue, if its wait has ended for another reason.
    pub(crate) fn leave_queue(&mut self, key: u64, id: Tid) {
        if let Some(queue) = self.waiters.get_mut(&key) {
            queue.retain(|&thread| thread != id);
        }
    }

    /// Tells whether it was woken, rather than timed out.
    pub(crate) fn end_wait(&mut self, key: u64) -> bool {
        let was_woken = self.current.waits_in.take().is_none();
        if !was_woken {
            self.leave_queue(key, self.current.id);
        }
        if self.waiters_for(key) == 0 {
            self.waiters.remove(&key);
        }
        was_woken
    }

    /// Wakes up to `most` of the threads that wait on a key, and returns how many it woke.
    pub(crate) fn wake(&mut self, key: u64, most: usize) -> usize {
        let mut woken = 0;
        while woken < most
            && let Some(thread) = self.waiters.get_mut(&key).and_then(|q| q.pop_front())
        {
            self.wake_thread(thread, self.current.timed.clock);
            self.work(self.delays.wake_call);
            woken += 1;
        }
        woken
    }

    /// Ends a thread's wait, because of an event at `time`.
    pub(crate) fn wake_thread(&mut self, thread: Tid, time: Time) {
        let start = time + self.machine.vary(self.delays.wake_up);
        self.thread_mut(thread).waits_in = None;
        self.scheduler.wake(thread, start);
        self.update_horizon();
    }

    pub(crate) fn waiters_for(&self, key: u64) -> usize {
        self.waiters.get(&key).map_or(0, |queue| queue.len())
    }

    pub(crate) fn set_alarm(&mut self, alarm: Option<Time>) {
        self.scheduler.alarm = alarm;
        self.update_horizon();
    }

    /// One turn of a spin loop.
    pub(crate) fn spin(&mut self) {
        self.work(self.delays.block + self.delays.pause);
    }
}

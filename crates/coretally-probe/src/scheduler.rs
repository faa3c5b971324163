//! Which thread runs next, and on which core: always the one whose clock is lowest.
//!
//! Of the threads that have a core, one is really running, and the others are in `ready`. A thread
//! that finds no idle core queues for a busy one, and they share it in time slices.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use coretally_model::CoreId;
use coretally_model::timing::Time;

/// How long a thread keeps a core that another waits for.
const TIME_SLICE: Time = Time::from_cycles(1_000_000.0);

/// A thread, by the order of creation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tid(pub(crate) usize);

/// Why the running thread stops running.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pause {
    /// Another thread's clock is behind its own.
    Turn,
    /// It offers its core.
    Yield,
    /// It waits to be woken, or until this time.
    Wait(Option<Time>),
    Exit,
}

/// Who runs now, where, and from when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Turn {
    pub(crate) thread: Tid,
    pub(crate) core: CoreId,
    pub(crate) time: Time,
}

struct Thread {
    core: CoreId,
    /// Whether it may run on each core.
    allowed: Vec<bool>,
    /// Its deadline, if it waits.
    waits: Option<Option<Time>>,
    /// When it became runnable, if it is in a core's queue.
    since: Time,
}

#[derive(Clone, Default)]
struct Core {
    is_taken: bool,
    /// When its thread's time slice ends. For an idle core, when it became idle.
    until: Time,
    queue: VecDeque<Tid>,
    /// How many live threads last ran on this core.
    threads: usize,
}

pub(crate) struct Scheduler {
    threads: Vec<Thread>,
    cores: Vec<Core>,
    spread: Vec<CoreId>,
    ready: BinaryHeap<Reverse<(Time, Tid)>>,
    timers: BTreeSet<(Time, Tid)>,
    /// When the executor must next look at the program's descriptors, if ever.
    pub(crate) alarm: Option<Time>,
}

impl Scheduler {
    /// `spread` has the cores that may be used, in the order in which they get new threads.
    pub(crate) fn new(cores: usize, spread: Vec<CoreId>) -> Self {
        Self {
            threads: Vec::new(),
            cores: vec![Core::default(); cores],
            spread,
            ready: BinaryHeap::new(),
            timers: BTreeSet::new(),
            alarm: None,
        }
    }

    /// A new thread, which may run where its parent may.
    pub(crate) fn spawn(&mut self, parent: Option<Tid>, time: Time) -> Tid {
        let thread = Tid(self.threads.len());
        let allowed = parent.map_or_else(|| self.usable(), |p| self.allowed(p).to_vec());
        let core = self.least_loaded(&allowed);
        self.cores[core.index()].threads += 1;
        self.threads.push(Thread {
            core,
            allowed,
            waits: None,
            since: time,
        });
        self.place(thread, time, false);
        thread
    }

    /// Whether each core may be used at all.
    pub(crate) fn usable(&self) -> Vec<bool> {
        let mut usable = vec![false; self.cores.len()];
        self.spread.iter().for_each(|id| usable[id.index()] = true);
        usable
    }

    pub(crate) fn allowed(&self, thread: Tid) -> &[bool] {
        &self.threads[thread.0].allowed
    }

    pub(crate) fn is_taken(&self, core: CoreId) -> bool {
        self.cores[core.index()].is_taken
    }

    pub(crate) fn is_live(&self, thread: Tid) -> bool {
        self.threads
            .get(thread.0)
            .is_some_and(|thread| !thread.allowed.is_empty())
    }

    /// Sets where a thread may run from `time` on. At least one core must be allowed. It moves at
    /// its next pause if it must, or if it shares its core and may now have an idle one.
    pub(crate) fn allow(&mut self, id: Tid, allowed: Vec<bool>, time: Time) {
        let has_idle_core = !self.cores[self.least_loaded(&allowed).index()].is_taken;
        let thread = &mut self.threads[id.0];
        thread.allowed = allowed;
        match self.cores.iter().position(|core| core.queue.contains(&id)) {
            Some(core) if has_idle_core || !thread.allowed[core] => {
                let since = thread.since.max(time);
                self.cores[core].queue.retain(|&queued| queued != id);
                self.place(id, since, false);
            }
            None if has_idle_core && thread.waits.is_none() => {
                let core = &mut self.cores[thread.core.index()];
                core.until = core.until.min(time);
            }
            _ => {}
        }
    }

    /// Ends a thread's wait, if it waits. Like a kernel, it lets a sleeper go ahead of a busy thread.
    pub(crate) fn wake(&mut self, thread: Tid, time: Time) {
        if let Some(deadline) = self.threads[thread.0].waits.take() {
            if let Some(deadline) = deadline {
                self.timers.remove(&(deadline, thread));
            }
            self.place(thread, time, true);
        }
    }

    /// The time up to which the running thread may run before another is due.
    pub(crate) fn horizon(&self, running: Tid) -> Time {
        let core = &self.cores[self.threads[running.0].core.index()];
        let slice = (!core.queue.is_empty()).then_some(core.until);
        let or_never = |time: Option<Time>| time.unwrap_or(Time::NEVER);
        or_never(self.next_turn_time())
            .min(or_never(self.alarm))
            .min(or_never(slice))
    }

    /// When the next thread is due, unless one is woken sooner.
    pub(crate) fn next_turn_time(&self) -> Option<Time> {
        let ready = self.ready.peek().map(|Reverse((time, _))| *time);
        let timer = self.timers.first().map(|(time, _)| *time);
        ready.into_iter().chain(timer).min()
    }

    /// Whether every thread waits. Call it between a pause and the next turn.
    pub(crate) fn is_idle(&self) -> bool {
        self.ready.is_empty()
    }

    /// Whether there is an alarm, and no thread runs before it. Call it between turns.
    pub(crate) fn is_alarm_due(&self) -> bool {
        self.alarm
            .is_some_and(|alarm| self.is_idle() || self.next_turn_time() >= Some(alarm))
    }

    pub(crate) fn is_waiting(&self, thread: Tid) -> bool {
        self.threads[thread.0].waits.is_some()
    }

    /// The running thread stops at `time`.
    pub(crate) fn pause(&mut self, running: Tid, time: Time, why: Pause) {
        let thread = &mut self.threads[running.0];
        let id = thread.core;
        let core = &mut self.cores[id.index()];
        let is_preempted = matches!(why, Pause::Yield) || time >= core.until;
        match why {
            Pause::Turn | Pause::Yield => {
                if thread.allowed[id.index()] && (core.queue.is_empty() || !is_preempted) {
                    self.ready.push(Reverse((time, running)));
                } else {
                    self.release_core(id, time);
                    self.place(running, time, false);
                }
            }
            Pause::Wait(deadline) => {
                let deadline = deadline.map(|deadline| deadline.max(time));
                thread.waits = Some(deadline);
                self.timers.extend(deadline.map(|time| (time, running)));
                self.release_core(id, time);
            }
            Pause::Exit => {
                core.threads -= 1;
                thread.allowed = Vec::new();
                self.release_core(id, time);
            }
        }
    }

    /// The next turn, after a pause. There is none if every thread waits for another.
    pub(crate) fn next(&mut self) -> Option<Turn> {
        while let Some(&(due, thread)) = self.timers.first()
            && self
                .ready
                .peek()
                .is_none_or(|Reverse((time, _))| due <= *time)
        {
            self.wake(thread, due);
        }
        let Reverse((time, thread)) = self.ready.pop()?;
        let core = self.threads[thread.0].core;
        Some(Turn { thread, core, time })
    }

    fn least_loaded(&self, allowed: &[bool]) -> CoreId {
        let load = |id: &CoreId| {
            let core = &self.cores[id.index()];
            (core.is_taken, core.queue.len(), core.threads)
        };
        let cores = self.spread.iter().copied().filter(|id| allowed[id.index()]);
        cores.min_by_key(load).unwrap_or(self.spread[0])
    }

    fn place(&mut self, id: Tid, time: Time, is_urgent: bool) {
        let thread = &self.threads[id.0];
        let may_stay = thread.allowed[thread.core.index()];
        let target = match may_stay && !self.is_taken(thread.core) {
            true => thread.core,
            false => self.least_loaded(&thread.allowed),
        };
        self.threads[id.0].since = time;
        let core = &mut self.cores[target.index()];
        if !core.is_taken {
            self.assign_core(id, target);
        } else if is_urgent {
            core.queue.push_front(id);
            core.until = core.until.min(time);
        } else {
            core.queue.push_back(id);
        }
    }

    fn assign_core(&mut self, id: Tid, target: CoreId) {
        let thread = &mut self.threads[id.0];
        self.cores[thread.core.index()].threads -= 1;
        thread.core = target;
        let core = &mut self.cores[target.index()];
        let start = thread.since.max(core.until);
        (core.is_taken, core.until) = (true, start + TIME_SLICE);
        core.threads += 1;
        self.ready.push(Reverse((start, id)));
    }

    /// Gives a core to the first thread in its queue, or else to one from another core's queue.
    fn release_core(&mut self, id: CoreId, time: Time) {
        let core = &mut self.cores[id.index()];
        (core.is_taken, core.until) = (false, time);
        let next = core.queue.pop_front().or_else(|| {
            self.cores.iter_mut().find_map(|other| {
                let may_come = |thread: &Tid| self.threads[thread.0].allowed[id.index()];
                let position = other.queue.iter().position(may_come)?;
                other.queue.remove(position)
            })
        });
        if let Some(next) = next {
            self.assign_core(next, id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(cycles: u32) -> Time {
        Time::from_cycles(cycles.into())
    }

    /// A scheduler whose first thread is running.
    fn started(spread: &[u32], threads: usize) -> Scheduler {
        let mut scheduler = Scheduler::new(4, spread.iter().map(|&core| CoreId(core)).collect());
        (0..threads).for_each(|_| _ = scheduler.spawn(None, at(0)));
        assert_eq!(scheduler.next().unwrap().thread, Tid(0));
        scheduler
    }

    fn step(
        scheduler: &mut Scheduler,
        thread: usize,
        time: Time,
        why: Pause,
    ) -> (usize, u32, Time) {
        scheduler.pause(Tid(thread), time, why);
        let turn = scheduler.next().unwrap();
        (turn.thread.0, turn.core.0, turn.time)
    }

    #[test]
    fn the_lowest_clock_runs_and_threads_spread_out() {
        let s = &mut started(&[0, 2, 1], 3);
        assert_eq!(step(s, 0, at(30), Pause::Turn), (1, 2, at(0)));
        assert_eq!(step(s, 1, at(10), Pause::Turn), (2, 1, at(0)));
        assert_eq!(step(s, 2, at(20), Pause::Turn), (1, 2, at(10)));
        assert_eq!(s.horizon(Tid(1)), at(20));
    }

    #[test]
    fn threads_take_turns_on_one_core() {
        let s = &mut started(&[0], 2);
        assert_eq!(s.horizon(Tid(0)), TIME_SLICE);
        assert_eq!(step(s, 0, at(5), Pause::Turn), (0, 0, at(5)));
        assert_eq!(step(s, 0, TIME_SLICE, Pause::Turn), (1, 0, TIME_SLICE));
        assert_eq!(step(s, 1, TIME_SLICE + at(1), Pause::Yield).0, 0);
    }

    #[test]
    fn a_sleeper_goes_ahead_of_a_busy_thread() {
        let s = &mut started(&[0], 2);
        assert_eq!(step(s, 0, at(1), Pause::Wait(Some(at(90)))), (1, 0, at(1)));
        assert_eq!(s.horizon(Tid(1)), at(90));
        assert_eq!(step(s, 1, at(95), Pause::Turn).0, 1);
        assert_eq!(step(s, 1, at(99), Pause::Turn), (0, 0, at(99)));
    }

    #[test]
    fn a_thread_moves_to_where_it_is_allowed() {
        let s = &mut started(&[0, 1], 1);
        s.allow(Tid(0), vec![false, true, false, false], at(7));
        assert_eq!(step(s, 0, at(7), Pause::Turn), (0, 1, at(7)));
    }

    /// Thread 0 runs on core 0, and thread 1, which it has started, queues there. Core 1 is idle.
    fn pinned_with_child() -> Scheduler {
        let mut scheduler = started(&[0, 1], 1);
        scheduler.allow(Tid(0), vec![true, false, false, false], at(0));
        scheduler.spawn(Some(Tid(0)), at(1));
        scheduler
    }

    #[test]
    fn a_thread_that_widens_its_affinity_leaves_a_shared_core() {
        let s = &mut pinned_with_child();
        assert_eq!(step(s, 0, at(5), Pause::Yield), (1, 0, at(5)));
        s.allow(Tid(1), s.usable(), at(9));
        assert_eq!(step(s, 1, at(9), Pause::Turn), (0, 0, at(9)));
        assert_eq!(step(s, 0, at(20), Pause::Turn), (1, 1, at(9)));
    }

    #[test]
    fn a_queued_thread_takes_an_idle_core_once_it_is_allowed_to() {
        let s = &mut pinned_with_child();
        s.allow(Tid(1), s.usable(), at(9));
        assert_eq!(step(s, 0, at(20), Pause::Turn), (1, 1, at(9)));
    }

    #[test]
    fn an_alarm_is_due_once_no_thread_is_before_it() {
        let s = &mut started(&[0, 1], 2);
        s.alarm = Some(at(50));
        assert_eq!(step(s, 0, at(60), Pause::Turn).0, 1);
        assert_eq!(s.horizon(Tid(1)), at(50));
        s.pause(Tid(1), at(40), Pause::Turn);
        assert!(!s.is_alarm_due());
        s.next();
        s.pause(Tid(1), at(45), Pause::Wait(None));
        assert!(s.is_alarm_due() && s.is_waiting(Tid(1)) && !s.is_idle());
    }

    #[test]
    fn nobody_runs_when_all_wait_for_ever() {
        let s = &mut started(&[0, 1], 2);
        step(s, 0, at(1), Pause::Wait(None));
        s.pause(Tid(1), at(2), Pause::Exit);
        assert_eq!(s.next(), None);
        assert_eq!([0, 1, 2].map(|id| s.is_live(Tid(id))), [true, false, false]);
    }
}

//! Keeps track of which threads are on a CPU, so that each sample knows who ran beside it.
//!
//! With perf events, the kernel reports every context switch. With ptrace, threads are stopped in
//! rounds, and those of one round ran together.

use coretally_core::CpuId;
use rustc_hash::FxHashMap;

/// Another thread of a sample's process, which was on another CPU at that moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Beside {
    pub(crate) thread: u32,
    /// When it was sampled, if that was at most half a period earlier, and neither thread has left
    /// its CPU since. Threads that wake each other in turn never make such a pair while both work.
    pub(crate) paired_at: Option<u64>,
}

/// A thread that ptrace has stopped.
#[derive(Clone, Copy)]
pub(crate) struct Stopped {
    pub(crate) process: u32,
    pub(crate) thread: u32,
    pub(crate) cpu: CpuId,
    /// Whether it had been waiting for that CPU, so that its sample shows an earlier moment.
    pub(crate) was_waiting: bool,
}

struct OnCpu {
    process: u32,
    since_ns: u64,
    sampled_ns: Option<u64>,
    stopped: Option<Stopped>,
}

impl OnCpu {
    fn new(process: u32, since_ns: u64) -> Self {
        Self {
            process,
            since_ns,
            sampled_ns: None,
            stopped: None,
        }
    }

    fn is_beside(&self, other: &Self) -> bool {
        let ran_apart =
            |(a, b): (Stopped, Stopped)| a.cpu == b.cpu || a.was_waiting || b.was_waiting;
        self.process == other.process && !self.stopped.zip(other.stopped).is_some_and(ran_apart)
    }
}

/// All calls must come in order of time.
pub(crate) struct Running {
    period_ns: u64,
    threads: FxHashMap<u32, OnCpu>,
}

impl Running {
    pub(crate) fn new(period_ns: u64) -> Self {
        Self {
            period_ns,
            threads: FxHashMap::default(),
        }
    }

    pub(crate) fn switch_in(&mut self, time: u64, process: u32, thread: u32) {
        self.threads.insert(thread, OnCpu::new(process, time));
    }

    pub(crate) fn switch_out(&mut self, thread: u32) {
        self.threads.remove(&thread);
    }

    /// `round_ns` is the time of its round, which ends all earlier ones.
    pub(crate) fn stop(&mut self, round_ns: u64, stopped: Stopped) {
        self.threads.retain(|_, other| other.since_ns >= round_ns);
        let mut own = OnCpu::new(stopped.process, round_ns);
        own.stopped = Some(stopped);
        self.threads.insert(stopped.thread, own);
    }

    pub(crate) fn forget_all(&mut self) {
        self.threads.clear();
    }

    pub(crate) fn forget_process(&mut self, process: u32) {
        self.threads.retain(|_, other| other.process != process);
    }

    /// Notes a sample, and returns the threads beside it in order of their ids.
    pub(crate) fn sample(&mut self, time: u64, process: u32, thread: u32) -> Box<[Beside]> {
        // A thread that was running before the sampling began has had no switch.
        let own = self.threads.entry(thread);
        own.or_insert(OnCpu::new(process, time)).sampled_ns = Some(time);
        let own = &self.threads[&thread];
        let recent = own.since_ns.max(time.saturating_sub(self.period_ns / 2))..=time;
        let others = self.threads.iter();
        let others = others.filter(|&(&id, other)| id != thread && other.is_beside(own));
        let mut beside = Box::from_iter(others.map(|(&thread, other)| Beside {
            thread,
            paired_at: other.sampled_ns.filter(|at| recent.contains(at)),
        }));
        beside.sort_unstable_by_key(|other| other.thread);
        beside
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn beside(running: &mut Running, time: u64, thread: u32) -> Vec<(u32, bool)> {
        let all = running.sample(time, 1, thread).into_iter();
        all.map(|other| (other.thread, other.paired_at.is_some()))
            .collect()
    }

    #[test]
    fn a_pair_is_close_in_time_and_has_no_switch_in_between() {
        let mut running = Running::new(100);
        running.switch_in(0, 1, 11);
        running.switch_in(0, 1, 12);
        running.switch_in(0, 2, 21);
        assert_eq!(beside(&mut running, 10, 11), [(12, false)]);
        assert_eq!(beside(&mut running, 40, 12), [(11, true)]);
        assert_eq!(beside(&mut running, 110, 11), [(12, false)]);

        running.switch_out(12);
        running.switch_in(130, 1, 12);
        assert_eq!(beside(&mut running, 140, 12), [(11, false)]);
        running.switch_out(12);
        assert_eq!(beside(&mut running, 150, 11), []);
    }

    #[test]
    fn stopped_threads_pair_in_one_round_if_each_had_a_cpu() {
        let stopped = |thread, cpu, was_waiting| Stopped {
            process: 1,
            thread,
            cpu: CpuId(cpu),
            was_waiting,
        };
        let mut running = Running::new(100);
        for (thread, cpu) in [(11, 0), (12, 0), (13, 1), (14, 2)] {
            running.stop(0, stopped(thread, cpu, thread == 14));
        }
        assert_eq!(beside(&mut running, 1, 11), [(13, false)]);
        assert_eq!(beside(&mut running, 1, 14), []);
        assert_eq!(beside(&mut running, 1, 13), [(11, true), (12, false)]);
        running.stop(40, stopped(12, 0, false));
        assert_eq!(beside(&mut running, 41, 12), []);
    }
}

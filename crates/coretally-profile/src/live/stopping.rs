//! Samples without perf events: each running thread is stopped with ptrace, and read from outside.
//! The caller is the tracer, and does the stopping.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, thread};

use coretally_core::CpuId;
use coretally_trace::{CodeSample, Mapping, Record, Timed};

use super::procfs::{code_mappings, read_memory};
use super::sys::{now_ns, registers_of};
use crate::running::Stopped;
use crate::unwind::SP;

/// A process's mappings are read again after this long, or when a sample is in none of them.
const FRESH_NS: u64 = 100_000_000;
/// A thread that has missed its turns makes up for at most this many.
const MAX_ARREARS: u64 = 8;
/// The tracer keeps a thread from its CPU for less than this. One that waits longer was not running.
const MAX_WAIT_NS: u64 = 1_000_000;
/// Long enough for the kernel to switch to another thread.
const CATCH_UP: Duration = Duration::from_micros(20);

struct Thread {
    process: u32,
    /// How much of its CPU time its samples stand for.
    sampled_ns: u64,
    /// When it was asked to stop, its CPU and its times then, until it has stopped.
    asked: Option<(u64, CpuId, Option<Times>)>,
}

/// How long a thread has run, and how long it has waited for a CPU. A wait counts once it is over.
#[derive(Clone, Copy)]
struct Times {
    used_ns: u64,
    waited_ns: u64,
}

pub(super) struct Stopping {
    period_ns: u64,
    stack_bytes: usize,
    pub(super) due_ns: u64,
    threads: BTreeMap<u32, Thread>,
    /// Each process's code, and when that was read.
    code: BTreeMap<u32, (Vec<Mapping>, u64)>,
}

impl Stopping {
    pub(super) fn new(period_ns: u64, stack_bytes: usize) -> Self {
        Self {
            period_ns,
            stack_bytes,
            due_ns: 0,
            threads: BTreeMap::new(),
            code: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, process: u32, thread: u32) {
        let sampled_ns = times(process, thread).map_or(0, |times| times.used_ns);
        self.threads.insert(
            thread,
            Thread {
                process,
                sampled_ns,
                asked: None,
            },
        );
    }

    pub(super) fn remove(&mut self, thread: u32) {
        self.threads.remove(&thread);
        self.code.remove(&thread);
    }

    /// The code of a process that has just loaded a program.
    pub(super) fn read_afresh(&mut self, process: u32, now: u64) -> Vec<Timed> {
        self.code.remove(&process);
        self.new_code(process, None, now)
    }

    /// The threads to stop now. A sleeping thread is left alone, because some system calls would
    /// fail with `EINTR`. So is one that has only been waiting for a CPU.
    pub(super) fn due(&mut self, now: u64) -> Vec<(u32, u32)> {
        if now < self.due_ns {
            return Vec::new();
        }
        let mut due = Vec::new();
        for (&id, thread) in self.threads.iter_mut() {
            let Some(cpu) = running_on(thread.process, id) else {
                continue;
            };
            let times = times(thread.process, id);
            let used_ns = times.map(|times| times.used_ns);
            if used_ns.is_none_or(|used_ns| used_ns >= thread.sampled_ns) {
                let oldest_ns = used_ns
                    .unwrap_or(0)
                    .saturating_sub(MAX_ARREARS * self.period_ns);
                thread.sampled_ns = thread.sampled_ns.max(oldest_ns);
                thread.asked = Some((now, cpu, times));
                due.push((thread.process, id));
            }
        }
        // The tracer may have kept one of them from its CPU all this while. Unless that one runs
        // again, its sample shows an earlier moment than the others', and short turns seem to overlap.
        if due.len() > 1 {
            thread::sleep(CATCH_UP);
        }
        // Looking at many threads takes long. Some may have gone to sleep since, and those that are
        // stopped need time to be resumed.
        due.retain(|&(process, id)| running_on(process, id).is_some());
        let end = now_ns();
        let rest_ns = u64::max(self.period_ns / 2, end.saturating_sub(now));
        self.due_ns = (self.due_ns + self.period_ns).max(end + rest_ns);
        due
    }

    /// For a thread that has stopped: the time of its round, how it ran, and its sample, after any
    /// code that its process has newly mapped.
    pub(super) fn sample(&mut self, id: u32) -> Option<(u64, Stopped, Vec<Timed>)> {
        let thread = self.threads.get_mut(&id)?;
        let (process, (round_ns, cpu, before)) = (thread.process, thread.asked.take()?);
        thread.sampled_ns += self.period_ns;
        let (pc, registers) = registers_of(id)?;
        let stack = read_memory(id, registers.get(SP)?, self.stack_bytes);
        let sample = CodeSample {
            process,
            thread: id,
            cpu: Some(cpu),
            pc,
            registers,
            stack,
            ..CodeSample::default()
        };
        let is_long =
            |(before, after): (Times, Times)| after.waited_ns > before.waited_ns + MAX_WAIT_NS;
        let was_waiting = before.zip(times(process, id)).is_some_and(is_long);
        let stopped = Stopped {
            process,
            thread: id,
            cpu,
            was_waiting,
        };
        let mut records = self.new_code(process, Some(pc), round_ns);
        // This puts a round's samples after all its stops.
        records.push((round_ns + 1, Record::Sample(sample.into())));
        Some((round_ns, stopped, records))
    }

    fn new_code(&mut self, process: u32, pc: Option<u64>, time: u64) -> Vec<Timed> {
        let mut records = Vec::new();
        let (known, read_ns) = self.code.entry(process).or_insert_with(|| {
            records.push((time, Record::Exec(process)));
            (Vec::new(), 0)
        });
        let is_known = pc.is_some_and(|pc| known.iter().any(|mapping| mapping.range.contains(&pc)));
        if !is_known || time.saturating_sub(*read_ns) > FRESH_NS {
            let code = code_mappings(process);
            let new = code.iter().filter(|mapping| !known.contains(mapping));
            records.extend(new.map(|mapping| (time, Record::Map(mapping.clone()))));
            // Right after an `exec`, the libraries are still to come.
            (*known, *read_ns) = (code, if pc.is_some() { time } else { 0 });
        }
        records
    }
}

/// The thread's CPU, if it is running or ready to. See proc_pid_stat(5).
fn running_on(process: u32, thread: u32) -> Option<CpuId> {
    let stat = fs::read(format!("/proc/{process}/task/{thread}/stat")).ok()?;
    let mut fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?)
        .ok()?
        .split_whitespace();
    fields.next().filter(|state| *state == "R")?;
    fields.nth(35)?.parse().ok().map(CpuId)
}

/// `None` if the kernel does not keep them. See Documentation/scheduler/sched-stats.rst.
fn times(process: u32, thread: u32) -> Option<Times> {
    let text = fs::read_to_string(format!("/proc/{process}/task/{thread}/schedstat")).ok()?;
    let mut numbers = text.split(' ').map(str::parse);
    let (used_ns, waited_ns) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    (text.trim() != "0 0 0").then_some(Times { used_ns, waited_ns })
}

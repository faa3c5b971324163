//! Samples a running program. The caller starts or finds it, and tells of its threads.

mod asleep;
mod events;
mod pages;
mod procfs;
mod reader;
#[allow(unsafe_code)]
mod ring;
mod stopping;
#[allow(unsafe_code)]
mod sys;

use std::fs::File;
use std::io;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use coretally_core::Machine;
use coretally_trace::Record;

use self::events::Events;
use self::reader::{Message, Reader};
use self::stopping::Stopping;
use self::sys::now_ns;
use crate::collector::Collector;
use crate::report::{self, Method, Profile};

/// The usual samples in a second of a thread's CPU time. They are not round, so that the samples
/// follow no program's own timer. In a virtual machine the timer's interrupt can take 25 µs, so this
/// rate costs over 1% there. Stopping a thread costs far more.
const KERNEL_RATE: u32 = 499;
const PTRACE_RATE: u32 = 199;

/// How to sample.
pub struct Settings {
    /// The samples in a second of a thread's CPU time, if not the usual number.
    pub rate: Option<u32>,
    /// How much of the top of the stack a sample copies: a multiple of 8, below 64 KiB.
    pub stack_bytes: u32,
    /// Whether to use ptrace even if perf events are allowed.
    pub uses_ptrace: bool,
    /// The file that [`PHASES_VARIABLE`](crate::PHASES_VARIABLE) names for the program.
    pub phases: Option<File>,
}

enum Way {
    Events(Events),
    Stopping(Stopping),
}

/// Takes and collects the samples of one program and its child processes.
pub struct Sampler {
    way: Way,
    refusal: Option<io::Error>,
    period_ns: u64,
    messages: Sender<Message>,
    reader: JoinHandle<Reader>,
}

impl Sampler {
    /// Chooses a method that is allowed here, and starts the thread that collects.
    pub fn new(machine: &Machine, settings: Settings) -> io::Result<Self> {
        let period_ns = |usual| 1_000_000_000 / u64::from(settings.rate.unwrap_or(usual).max(1));
        let stack_bytes = settings.stack_bytes as usize;
        // A program may widen its own affinity, and one that is already running may be elsewhere.
        let cpus = machine
            .cpus
            .iter()
            .map(|cpu| cpu.id)
            .chain(machine.withheld_cpus.iter().copied());
        let events = (!settings.uses_ptrace)
            .then(|| Events::choose(cpus.collect(), period_ns(KERNEL_RATE), settings.stack_bytes));
        let (way, period_ns, refusal) = match events.transpose() {
            Ok(Some(events)) => (Way::Events(events), period_ns(KERNEL_RATE), None),
            other => {
                let period_ns = period_ns(PTRACE_RATE);
                (
                    Way::Stopping(Stopping::new(period_ns, stack_bytes)),
                    period_ns,
                    other.err(),
                )
            }
        };
        let mut collector = Collector::new(machine.cpus.clone(), period_ns, procfs::opener());
        let nodes = machine.memory_nodes().count() + machine.withheld_nodes.len();
        collector.find_page = (nodes > 1).then(pages::finder);
        let reader = Reader::new(collector, stack_bytes, settings.phases);
        let (messages, inbox) = mpsc::channel();
        let reader = thread::Builder::new()
            .name("profile".into())
            .spawn(move || reader.run(&inbox))?;
        Ok(Self {
            way,
            refusal,
            period_ns,
            messages,
            reader,
        })
    }

    /// Whether the caller must trace the program, and stop the threads that are [due](Self::due).
    pub fn needs_ptrace(&self) -> bool {
        matches!(self.way, Way::Stopping(_))
    }

    /// Why perf events can't be used, if they were wanted.
    pub fn refusal(&self) -> Option<&io::Error> {
        self.refusal.as_ref()
    }

    /// Starts to sample a process that has yet to load its program.
    pub fn launch(&mut self, process: u32) -> io::Result<()> {
        sys::raise_file_limit();
        if let Way::Events(events) = &mut self.way {
            let sources = events.attach(process, true)?;
            self.send(Message::Sources(sources));
        }
        Ok(())
    }

    /// Starts to sample a thread that was running already.
    pub fn attach(&mut self, process: u32, thread: u32) -> io::Result<()> {
        let Way::Events(events) = &mut self.way else {
            return Ok(());
        };
        sys::raise_file_limit();
        let (time, attached) = (now_ns(), events.attach(thread, false));
        if process == thread {
            let code = procfs::code_mappings(process).into_iter().map(Record::Map);
            let records = [Record::Exec(process)].into_iter().chain(code);
            self.send(Message::Records(
                records.map(|record| (time, record)).collect(),
            ));
        }
        match attached {
            // It has ended since it was listed.
            Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => {}
            other => self.send(Message::Sources(other?)),
        }
        Ok(())
    }

    /// Notes a thread, whether it is new or was running already.
    pub fn started(&mut self, process: u32, thread: u32) {
        if let Way::Stopping(stopping) = &mut self.way {
            stopping.add(process, thread);
        }
        self.send(Message::Started { process, thread });
    }

    /// Notes that a traced process has loaded a new program.
    pub fn executed(&mut self, process: u32) {
        if let Way::Stopping(stopping) = &mut self.way {
            let records = stopping.read_afresh(process, now_ns());
            self.send(Message::Records(records));
        }
    }

    /// Notes that a thread has ended.
    pub fn ended(&mut self, process: u32, thread: u32) {
        if let Way::Stopping(stopping) = &mut self.way {
            stopping.remove(thread);
            self.send(Message::Records(vec![(
                now_ns(),
                Record::Exit { process, thread },
            )]));
        }
        self.send(Message::Ended(thread));
    }

    /// When to call [`due`](Self::due) next, on the monotonic clock.
    pub fn due_ns(&self) -> Option<u64> {
        match &self.way {
            Way::Stopping(stopping) => Some(stopping.due_ns),
            Way::Events(_) => None,
        }
    }

    /// The processes and threads that the caller should stop now. It must ask them all to stop
    /// before it resumes any, so that their samples show one moment.
    pub fn due(&mut self) -> Vec<(u32, u32)> {
        match &mut self.way {
            Way::Stopping(stopping) => stopping.due(now_ns()),
            Way::Events(_) => Vec::new(),
        }
    }

    /// Samples a thread that has stopped. The calling thread must be its tracer.
    pub fn stopped(&mut self, thread: u32) {
        if let Way::Stopping(stopping) = &mut self.way
            && let Some((round_ns, stopped, records)) = stopping.sample(thread)
        {
            self.send(Message::Stopped(round_ns, stopped));
            self.send(Message::Records(records));
        }
    }

    /// Stops sampling, and gives names to what was found.
    pub fn finish(self) -> io::Result<Profile> {
        drop(self.messages);
        let reader = self
            .reader
            .join()
            .map_err(|_| io::Error::other("the collecting thread panicked"))?;
        let (method, user_only, period_cycles) = match self.way {
            Way::Events(events) if events.period_cycles.is_some() => {
                (Method::Pmu, events.user_only, events.period_cycles)
            }
            Way::Events(events) => (Method::Timer, events.user_only, None),
            Way::Stopping(_) => (Method::Ptrace, false, None),
        };
        let mut profile = report::profile(reader.collector, method, Some(self.period_ns));
        profile.sampling.user_only = user_only;
        profile.sampling.period_cycles = period_cycles;
        if reader.sleepers.is_refused() || cfg!(target_arch = "aarch64") {
            profile.waits = None;
        }
        Ok(profile)
    }

    /// The receiver is gone only if its thread has panicked, which `finish` reports.
    fn send(&self, message: Message) {
        let _ = self.messages.send(message);
    }
}

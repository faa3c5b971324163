//! The events of a modelled machine.

use std::marker::PhantomData;

use coretally_core::probe::{Counts, Header, Row};
use coretally_core::{CpuId, NodeId, Source};

use super::reading::{EventReading, Raw};
use crate::system::probe::{Model, is_modelled};

pub(crate) const TRANSFERS: [&str; 2] = [LOCAL_TRANSFERS, REMOTE_TRANSFERS];
const LOCAL_TRANSFERS: &str = "local-transfers";
const REMOTE_TRANSFERS: &str = "remote-transfers";
const L1_MISSES: &str = "l1-misses";

/// What every modelled run counts, beside the events that it names.
pub(super) fn own_events() -> impl Iterator<Item = String> {
    let names = [L1_MISSES].into_iter().chain(TRANSFERS);
    names.filter(|_| is_modelled()).map(String::from)
}

/// The calling thread's modelled counts at both ends of a window.
pub(crate) struct ModelledCounters {
    model: &'static Model,
    /// The model's number for the phase that the window belongs to.
    pub(crate) phase: u64,
    events: Vec<String>,
    ends: [Vec<u64>; 2],
}

impl ModelledCounters {
    pub(crate) fn open(events: &super::Events) -> Option<Self> {
        let model = Model::current()?;
        Some(Self {
            model,
            phase: 0,
            events: events.names(),
            ends: [(); 2].map(|()| vec![0; model.read(&mut []).max(Header::WORDS)]),
        })
    }

    /// Takes the reading at the window's start (0) or end (1). Does not allocate.
    pub(crate) fn read(&mut self, end: usize) {
        self.model.read(&mut self.ends[end]);
        self.model.set_phase([self.phase, 0][end]);
    }

    pub(crate) fn announce_ops(&self, ops: u64) {
        self.model.add_ops(self.phase, ops);
    }

    pub(crate) fn readings(&self) -> Vec<EventReading> {
        readings(&self.events, &self.window())
    }

    /// The bytes that the thread read from each node, or pushed out of the caches to it.
    pub(crate) fn traffic(&self) -> Vec<(NodeId, u64)> {
        traffic(&self.window())
    }

    /// What was counted between the two ends.
    fn window(&self) -> Row {
        let [start, end] = self.ends.each_ref().map(|words| Row::from_words(words));
        let mut window = Row::default();
        window.add_between(&start, &end);
        window
    }
}

/// The modelled counts, at both ends of a window, of every thread that is not
/// [excluded](Self::exclude_this_thread). Threads that begin or end inside the window count too.
///
/// Any thread may read either end. A count goes to the CPU that its thread was on at the time.
pub(crate) struct ModelledOthers {
    ghz: f64,
    events: Vec<String>,
    /// At each end, the words of a [`Row`] for each CPU.
    ends: [Vec<u64>; 2],
    words_per_cpu: usize,
}

/// What the other threads did on some CPUs, within a window.
pub(crate) struct ModelledWork {
    /// How long they ran for. Time asleep or in a queue counts neither here nor in `cycles`.
    pub(crate) busy_ns: u64,
    /// In the order of the events that were opened.
    pub(crate) events: Vec<EventReading>,
    /// The bytes that they read from each node, or pushed out of the caches to it.
    pub(crate) traffic: Vec<(NodeId, u64)>,
}

/// Keeps its thread out of every [`ModelledOthers`] until it is dropped.
#[must_use = "the thread counts again once this is dropped"]
pub(crate) struct Excluded {
    was_excluded: bool,
    on_this_thread: PhantomData<*const ()>,
}

impl ModelledOthers {
    /// `None` on a real machine, and under a probe that can't count other threads.
    pub(crate) fn open(events: &super::Events) -> Option<Self> {
        let model = Model::current()?;
        let words = model.read_others(&mut [])?;
        Some(Self {
            ghz: model.ghz(),
            events: events.names(),
            ends: [(); 2].map(|()| vec![0; words]),
            words_per_cpu: model.read(&mut []).max(Header::WORDS),
        })
    }

    /// Leaves out what the calling thread does while the result lives. That holds for the whole
    /// process, so runs side by side don't count each other's workers. Threads that this one starts
    /// are not excluded. On a real machine it does nothing.
    pub(crate) fn exclude_this_thread() -> Excluded {
        Excluded {
            was_excluded: set_excluded(true),
            on_this_thread: PhantomData,
        }
    }

    /// Takes the reading at the window's start (0) or end (1). Does not allocate, and takes no
    /// modelled time.
    pub(crate) fn read(&mut self, end: usize) {
        Model::current().and_then(|model| model.read_others(&mut self.ends[end]));
    }

    /// Leaves out what was counted since the end was last read.
    pub(crate) fn resume(&mut self) {
        let at_pause = self.ends[1].clone();
        self.read(1);
        let [start, now] = &mut self.ends;
        for ((start, now), at_pause) in start.iter_mut().zip(now).zip(at_pause) {
            *start = start.wrapping_add(now.wrapping_sub(at_pause));
        }
    }

    /// The sum over the wanted CPUs, between the two ends.
    pub(crate) fn work(&self, is_wanted: impl Fn(CpuId) -> bool) -> ModelledWork {
        let [starts, ends] = self
            .ends
            .each_ref()
            .map(|words| words.chunks_exact(self.words_per_cpu).map(Row::from_words));
        let mut window = Row::default();
        for (start, end) in starts.zip(ends) {
            if is_wanted(CpuId(end.header.clock_or_cpu as usize)) {
                window.add_between(&start, &end);
            }
        }
        ModelledWork {
            busy_ns: (window.header.counts.busy_cycles as f64 / self.ghz) as u64,
            events: readings(&self.events, &window),
            traffic: traffic(&window),
        }
    }
}

impl Drop for Excluded {
    fn drop(&mut self) {
        set_excluded(self.was_excluded);
    }
}

/// Tells whether the calling thread was excluded before.
fn set_excluded(is_excluded: bool) -> bool {
    Model::current().is_some_and(|model| model.exclude(is_excluded))
}

/// The count of the event with this name, if the model has it.
fn count(name: &str, counts: &Counts) -> Option<u64> {
    Some(match name {
        "cycles" | "cpu-cycles" | "ref-cycles" => counts.busy_cycles,
        "L1-dcache-loads" => counts.loads,
        "L1-dcache-stores" => counts.stores,
        L1_MISSES => counts.l1_misses,
        "cache-references" => counts.llc_accesses,
        "cache-misses" => counts.llc_misses,
        LOCAL_TRANSFERS => counts.local_transfers,
        REMOTE_TRANSFERS => counts.remote_transfers,
        "page-faults" | "faults" | "minor-faults" => counts.page_faults,
        "context-switches" | "cs" => counts.context_switches,
        _ => return None,
    })
}

fn readings(names: &[String], window: &Row) -> Vec<EventReading> {
    let reading = |name: &String| match count(name, &window.header.counts) {
        Some(value) => EventReading::Counted {
            source: Source::Modelled,
            user_only: false,
            start: Raw::default(),
            end: Raw {
                value,
                ..Raw::default()
            },
        },
        None if name == "instructions" => EventReading::Unavailable(
            "modelled code is instrumented, so its instructions are not those that ship".into(),
        ),
        None => EventReading::Unavailable("the model does not count it".into()),
    };
    names.iter().map(reading).collect()
}

fn traffic(window: &Row) -> Vec<(NodeId, u64)> {
    let cells = window.dram.iter();
    cells
        .map(|cell| (NodeId(cell.node as usize), cell.bytes))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_work_of_others_is_summed_over_the_wanted_cpus() {
        let row = |cpu, cycles, stores, bytes| {
            let mut row = Row::default();
            row.header.clock_or_cpu = cpu;
            (row.header.counts.busy_cycles, row.header.counts.stores) = (cycles, stores);
            Vec::from_iter(row.words().chain([7, bytes]))
        };
        let others = ModelledOthers {
            ghz: 2.5,
            events: vec!["L1-dcache-stores".into(), "instructions".into()],
            ends: [
                [row(2, 900, 9, 64), row(5, 100, 10, 64)].concat(),
                [row(2, 1150, 10, 128), row(5, 600, 40, 192)].concat(),
            ],
            words_per_cpu: Header::WORDS + 2,
        };
        let (one, all) = (others.work(|cpu| cpu == CpuId(5)), others.work(|_| true));
        for (work, busy_ns, stores, bytes) in [(one, 200, 30, 128), (all, 300, 31, 192)] {
            assert_eq!(work.busy_ns, busy_ns);
            assert_eq!(work.traffic, [(NodeId(7), bytes)]);
            let counts = work.events.iter().map(|e| e.count().ok().map(|c| c.value));
            assert!(counts.eq([Some(stores), None]));
        }
    }
}

//! Events by perf's names.

use perf_event::events::{Event as Kind, Hardware, Software};

use super::usage::Usage;
use crate::figure::{Error, Result};

pub(crate) const CYCLES: &str = "cycles";
const DEFAULT: [&str; 3] = ["instructions", "cache-misses", "page-faults"];

#[derive(Clone, Debug)]
pub(super) struct Event {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    /// Stands in where perf is forbidden or would count nothing.
    pub(super) usage: Option<Usage>,
}

const fn hardware(name: &'static str, kind: Hardware) -> Event {
    Event {
        name,
        kind: Kind::Hardware(kind),
        usage: None,
    }
}

const fn software(name: &'static str, kind: Software, usage: Option<Usage>) -> Event {
    Event {
        name,
        kind: Kind::Software(kind),
        usage,
    }
}

const KNOWN: &[Event] = &[
    hardware(CYCLES, Hardware::CPU_CYCLES),
    hardware("instructions", Hardware::INSTRUCTIONS),
    hardware("cache-references", Hardware::CACHE_REFERENCES),
    hardware("cache-misses", Hardware::CACHE_MISSES),
    hardware("branches", Hardware::BRANCH_INSTRUCTIONS),
    hardware("branch-misses", Hardware::BRANCH_MISSES),
    hardware("ref-cycles", Hardware::REF_CPU_CYCLES),
    software("task-clock", Software::TASK_CLOCK, None),
    software(
        "page-faults",
        Software::PAGE_FAULTS,
        Some(Usage::PageFaults),
    ),
    software(
        "minor-faults",
        Software::PAGE_FAULTS_MIN,
        Some(Usage::MinorFaults),
    ),
    software(
        "major-faults",
        Software::PAGE_FAULTS_MAJ,
        Some(Usage::MajorFaults),
    ),
    software(
        "context-switches",
        Software::CONTEXT_SWITCHES,
        Some(Usage::ContextSwitches),
    ),
];

/// The events of a run. Cycles come first, asked for or not.
#[derive(Clone, Debug)]
pub(crate) struct Events(pub(super) Vec<Event>);

impl Events {
    /// The named events, or the default ones.
    pub(crate) fn resolve(names: Option<&[String]>) -> Result<Self> {
        let names = names.map_or(DEFAULT.to_vec(), |names| {
            names.iter().flat_map(|list| list.split(',')).collect()
        });
        let mut events: Vec<Event> = Vec::new();
        for name in [CYCLES].into_iter().chain(names).map(str::trim) {
            let event = KNOWN.iter().find(|e| e.name.eq_ignore_ascii_case(name));
            let event = event.ok_or_else(|| {
                let known: Vec<_> = KNOWN.iter().map(|event| event.name).collect();
                Error::setting(format!("unknown event {name:?}; use {}", known.join(", ")))
            })?;
            if events.iter().all(|other| other.name != event.name) {
                events.push(event.clone());
            }
        }
        Ok(Self(events))
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().map(|event| event.name.into()).collect()
    }
}

//! Counters that belong to a chip, such as its memory controllers'. They see every process, so a
//! run opens each once, and reads it before the first worker starts and after the last one stops.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::dram::{DramMethod, Flow};
use super::events::{Event, Events, Reach};
use super::host::{Host, Unit};
use super::kernel::{Counter, Mode, Request};
use super::reading::{EventReading, Raw};
use crate::figure::Source;
use crate::machine::{ChipId, NodeId};

/// What a phase's readings hold about the PMUs, beside the workers' own counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PmuReadings {
    pub(crate) controllers: Option<SharedReading>,
    /// The shared events that were asked for by name.
    pub(crate) shared: Vec<SharedReading>,
    /// By event, for those whose counts have a scale or a unit.
    pub(crate) units: BTreeMap<String, Unit>,
    /// The rows of the table of CPUs that fit the machine.
    pub(crate) recipes: BTreeMap<DramMethod, RecipeNote>,
    /// Every node, with its chip if it has CPUs. Empty unless there are fills to place.
    pub(crate) nodes: BTreeMap<NodeId, Option<ChipId>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RecipeNote {
    pub(crate) name: String,
    pub(crate) source: String,
    pub(crate) caveat: String,
}

/// One event over all its instances. If any can't be opened there are none, because a sum of
/// the others would pass for the whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SharedReading {
    pub(crate) name: String,
    pub(crate) instances: Vec<Instance>,
    pub(crate) refusal: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Instance {
    pub(crate) chip: ChipId,
    /// For DRAM traffic: which, and the bytes of one count.
    pub(crate) traffic: Option<(Flow, u64)>,
    pub(crate) reading: EventReading,
}

pub(crate) struct SharedCounters {
    /// The controllers, then the named events.
    events: Vec<(String, Result<Vec<Open>, String>)>,
    /// All but the counts.
    blank: PmuReadings,
}

struct Open {
    chip: ChipId,
    traffic: Option<(Flow, u64)>,
    counter: Box<dyn Counter>,
    start: Option<Raw>,
}

impl SharedCounters {
    pub(crate) fn open(events: &Events) -> Self {
        let host = &events.host;
        let named = events.own.iter().chain(&events.shared);
        let units = named.filter_map(|event| Some((event.name.clone(), event.unit.clone()?)));
        let recipes = events.rows.iter().map(|row| {
            let note = RecipeNote {
                name: row.name.into(),
                source: row.source.into(),
                caveat: row.caveat.into(),
            };
            (row.method, note)
        });
        let mut blank = PmuReadings {
            units: units.collect(),
            recipes: recipes.collect(),
            ..PmuReadings::default()
        };
        if blank.recipes.contains_key(&DramMethod::Fills) {
            blank.nodes = host.nodes();
        }
        let shared = [&events.controllers].into_iter().chain(&events.shared);
        Self {
            events: shared.map(|e| (e.name.clone(), open(host, e))).collect(),
            blank,
        }
    }

    /// Reads the start of a window. Does not allocate.
    pub(crate) fn start(&mut self) {
        for open in self.events.iter_mut().flat_map(|(_, all)| all).flatten() {
            open.start = open.counter.read().ok();
        }
    }

    /// Reads the end of a window.
    pub(crate) fn stop(&mut self) -> PmuReadings {
        let mut readings = self.events.iter_mut().map(|(name, all)| SharedReading {
            name: name.clone(),
            refusal: all.as_ref().err().cloned(),
            instances: all.iter_mut().flatten().map(Open::stop).collect(),
        });
        PmuReadings {
            controllers: readings.next(),
            shared: readings.collect(),
            ..self.blank.clone()
        }
    }
}

impl Open {
    fn stop(&mut self) -> Instance {
        Instance {
            chip: self.chip,
            traffic: self.traffic,
            reading: match (self.start, self.counter.read()) {
                (Some(start), Ok(end)) => EventReading::Counted {
                    source: Source::Hardware,
                    user_only: false,
                    start,
                    end,
                },
                _ => EventReading::Unavailable("reading it failed".into()),
            },
        }
    }
}

/// Each instance stands alone, so that more events than counters can take turns.
fn open(host: &Host, event: &Event) -> Result<Vec<Open>, String> {
    let mut instances = Vec::new();
    for form in event.forms.as_ref()? {
        let Reach::Shared(owners) = &form.reach else {
            continue;
        };
        for &cpu in owners {
            let request = Request {
                encoding: form.encoding,
                mode: event.mode.unwrap_or(Mode::All),
                cpu: Some(cpu),
            };
            let counter = host.kernel.open_alone(request);
            instances.push(Open {
                chip: host.chip_of(cpu),
                traffic: form.traffic,
                counter: counter.map_err(|error| host.explain(&error, &request))?,
                start: None,
            });
        }
    }
    match instances.is_empty() {
        true => Err("its PMU names no CPU to read it on".into()),
        false => Ok(instances),
    }
}

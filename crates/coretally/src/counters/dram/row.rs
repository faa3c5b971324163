//! The shape of a row of the table.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::DramMethod;
use crate::counters::host::{Processor, Vendor};
use crate::machine::NodeId;

pub(crate) const LINE_BYTES: u64 = 64;

/// How one family of processors counts DRAM traffic.
pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) method: DramMethod,
    pub(crate) models: Models,
    pub(crate) pmu: &'static str,
    pub(crate) events: Recipes,
    /// Where the encodings come from: a path in Linux, unless it names another project.
    pub(crate) source: &'static str,
    pub(crate) caveat: &'static str,
}

pub(crate) enum Models {
    /// The names of the PMU and its aliases are proof enough.
    Any,
    /// Of family 6.
    Intel(&'static [u16]),
    /// Families, each with a range of models.
    Amd(&'static [(u16, RangeInclusive<u16>)]),
}

pub(crate) enum Recipes {
    /// Terms, each of which counts cache lines.
    Lines(&'static [(Flow, &'static str)]),
    /// Terms, each with the bytes of one count.
    Sized(&'static [(Flow, &'static str, u64)]),
    /// AMD's data fabric: each unit mask on each channel, whose events are 0x40 apart.
    Channels {
        first_event: u64,
        channels: u64,
        masks: &'static [(Flow, u64)],
    },
    /// One event, in which each bit of the unit mask selects a node.
    ByNode { event: u64 },
}

/// Which traffic an event counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Flow {
    Read,
    Write,
    Both,
    Local,
    Remote,
    To(NodeId),
}

impl Models {
    pub(super) fn contain(&self, cpu: Processor) -> bool {
        match (self, cpu.vendor) {
            (Self::Any, _) => true,
            (Self::Intel(models), Some(Vendor::Intel)) => {
                cpu.family == 6 && models.contains(&cpu.model)
            }
            (Self::Amd(families), Some(Vendor::Amd)) => (families.iter())
                .any(|(family, models)| *family == cpu.family && models.contains(&cpu.model)),
            _ => false,
        }
    }
}

impl Row {
    /// Each event's flow, its terms, and the bytes of one count.
    pub(super) fn events(&self) -> Vec<(Flow, String, u64)> {
        let lines =
            |flow, event: u64, mask: u64| (flow, format!("event={event},umask={mask}"), LINE_BYTES);
        match self.events {
            Recipes::Lines(events) => (events.iter())
                .map(|&(flow, terms)| (flow, terms.into(), LINE_BYTES))
                .collect(),
            Recipes::Sized(events) => (events.iter())
                .map(|&(flow, terms, bytes)| (flow, terms.into(), bytes))
                .collect(),
            Recipes::Channels {
                first_event,
                channels,
                masks,
            } => (0..channels)
                .map(|channel| first_event + 0x40 * channel)
                .flat_map(|event| masks.iter().map(move |&(f, mask)| lines(f, event, mask)))
                .collect(),
            Recipes::ByNode { event } => (0..8)
                .map(|node| lines(Flow::To(NodeId(node)), event, 1 << node))
                .collect(),
        }
    }
}

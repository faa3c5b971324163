//! What was asked for, and what that comes to on this machine.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::counters::Events;
use crate::figure::units::{count, counted, time};
use crate::figure::{Error, Result};
use crate::machine::ids::id_list;
use crate::machine::{Cpu, Machine, Memory, NodeId, Pin};
use crate::report::Setting;

const DEFAULT_LENGTH: Length = Length::Duration(Duration::from_secs(1));

/// `None` is a setting that was left alone.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    pub(super) threads: Option<usize>,
    pub(super) pin: Option<Pin>,
    pub(super) memory: Option<Memory>,
    pub(super) length: Option<Length>,
    pub(super) warmup: Option<Duration>,
    pub(super) events: Option<Vec<String>>,
}

/// How long a phase lasts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Length {
    Duration(Duration),
    Ops(u64),
}

pub(super) struct Plan {
    pub(super) machine: Machine,
    /// One for each worker.
    pub(super) seats: Vec<Seat>,
    pub(super) length: Length,
    pub(super) warmup: Duration,
    pub(super) events: Events,
    pin: Pin,
    memory: Memory,
}

/// Where one worker and its pages go.
pub(super) struct Seat {
    pub(super) cpu: Cpu,
    pub(super) homes: Vec<NodeId>,
}

impl Plan {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        Self::on(Machine::this()?, settings)
    }

    fn on(machine: Machine, settings: &Settings) -> Result<Self> {
        let length = settings.length.unwrap_or(DEFAULT_LENGTH);
        if let Length::Ops(0) | Length::Duration(Duration::ZERO) = length {
            return Err(Error::setting(
                "a phase of no length measures nothing; give a duration or an op count above zero",
            ));
        }
        let pin = settings.pin.clone().unwrap_or_default();
        let memory = settings.memory.unwrap_or_default();
        let cpus = machine.seat(&pin, settings.threads)?;
        let homes = machine.homes(memory, &cpus)?;
        let seats = cpus.into_iter().zip(homes);
        Ok(Self {
            seats: seats.map(|(cpu, homes)| Seat { cpu, homes }).collect(),
            events: Events::resolve(settings.events.as_deref())?,
            warmup: settings.warmup.unwrap_or_default(),
            machine,
            length,
            pin,
            memory,
        })
    }

    /// Whether some workers share a CPU.
    pub(super) fn is_crowded(&self) -> bool {
        let cpus: BTreeSet<_> = self.seats.iter().map(|seat| seat.cpu.id).collect();
        cpus.len() < self.seats.len()
    }

    /// The settings as the report shows them.
    pub(super) fn settings(&self) -> Vec<Setting> {
        let span = |duration: Duration| time(duration.as_nanos() as f64);
        let settings = [
            Some(("threads", self.seats.len().to_string())),
            Some(("pin", self.pin.to_string())),
            Some(("memory", self.memory.to_string())),
            Some(match self.length {
                Length::Duration(duration) => ("duration", span(duration)),
                Length::Ops(ops) => ("ops", count(ops)),
            }),
            (!self.warmup.is_zero()).then(|| ("warmup", span(self.warmup))),
        ];
        let setting = |(name, value): (&str, _)| Setting {
            name: name.into(),
            value,
        };
        settings.into_iter().flatten().map(setting).collect()
    }

    /// Where the plan is not what its words promise.
    pub(super) fn warnings(&self) -> Vec<String> {
        let nodes_where = |is_odd: &dyn Fn(&Seat) -> bool| {
            let odd: Vec<_> = self.seats.iter().filter(|seat| is_odd(seat)).collect();
            let own = id_list(odd.iter().map(|seat| seat.cpu.node));
            let used = id_list(odd.iter().flat_map(|seat| seat.homes.iter().copied()));
            (!odd.is_empty()).then_some((own, used))
        };
        let placement = match self.memory {
            Memory::Local => {
                nodes_where(&|seat| seat.homes != [seat.cpu.node]).map(|(own, used)| {
                    format!(
                        "node {own} has no memory that this process may use, \
                     so `local` is the nearest that has: node {used}"
                    )
                })
            }
            Memory::Remote => {
                let nearest = |seat: &Seat| self.machine.nearest_memory(&seat.cpu);
                nodes_where(&|seat| seat.homes == nearest(seat).as_slice()).map(|(own, _)| {
                    format!(
                        "`remote` is the same as `local` on node {own}: \
                         no farther node with CPUs and memory is there or allowed"
                    )
                })
            }
            Memory::Interleave if self.machine.memory_nodes().count() == 1 => Some(
                "`interleave` is the same as `local`: only one node is there or allowed".into(),
            ),
            _ => None,
        };
        let crowded = self.is_crowded().then(|| {
            format!(
                "{} take turns on shared CPUs, so their times include waiting for each other",
                counted(self.seats.len(), "worker")
            )
        });
        placement.into_iter().chain(crowded).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings(machine: &Machine, memory: Memory) -> String {
        let settings = Settings {
            memory: Some(memory),
            ..Settings::default()
        };
        Plan::on(machine.clone(), &settings)
            .unwrap()
            .warnings()
            .concat()
    }

    #[test]
    fn a_placement_that_is_not_what_it_says_is_named() {
        let two = Machine::from_synthetic("pack:2 numa:1 core:1 pu:1").unwrap();
        for memory in [Memory::Local, Memory::Remote, Memory::Interleave] {
            assert_eq!(warnings(&two, memory), "");
        }
        let one = two.confined(|_| true, |node| node == NodeId(1));
        assert!(warnings(&one, Memory::Local).starts_with("node 0 has no memory"));
        assert!(warnings(&one, Memory::Remote).contains("same as `local` on node 0-1"));
        assert!(warnings(&one, Memory::Interleave).contains("only one node"));
    }
}

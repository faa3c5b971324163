//! Turns repeated `--threads`, `--pin` and `--memory` flags into the arms of a comparison.

use std::ops::RangeInclusive;

use anyhow::{Result, bail};
use coretally::{Compare, Memory, Pin};
use coretally_core::units::{self, counted};
use coretally_workloads::Arm;

use crate::failure::wrong_usage;

const MAX_ARMS: usize = Compare::MAX_ARMS;

/// Only a program can do without a pin.
type PinOrNone = Option<Pin>;

#[derive(clap::Args)]
pub(crate) struct ArmFlags {
    /// How many workers to run. Give several, such as 1,2,4 or 1-4, to see how the workload scales
    /// [default: one per core]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_threads)]
    threads: Vec<RangeInclusive<usize>>,
    /// Which CPUs the workers run on: compact, scatter, smt, a list such as 0,2,8-11, or a part of
    /// the machine such as chip1. Repeat the flag to compare [default: compact]
    #[arg(long, value_parser = |text: &str| parse_pin(text).map(Some))]
    pin: Vec<PinOrNone>,
    /// Which nodes hold the memory: local, remote, interleave, or a node such as node2. Repeat the
    /// flag to compare [default: local]
    #[arg(long, value_delimiter = ',')]
    memory: Vec<Memory>,
}

impl ArmFlags {
    /// The parser for a `--pin` that also takes `none`.
    pub(crate) fn parse_pin_or_none(text: &str) -> Result<PinOrNone> {
        (text != "none").then(|| parse_pin(text)).transpose()
    }

    /// One arm for each combination of values. The first arm has the first value of each flag.
    pub(crate) fn arms(&self) -> Result<Vec<Arm>> {
        let all_threads = Vec::from_iter(self.threads());
        let lengths = [self.pin.len(), self.memory.len(), all_threads.len()];
        let count: usize = lengths.map(|length| length.max(1)).iter().product();
        if count > MAX_ARMS {
            return Err(wrong_usage(format!(
                "these flags make {count} combinations; compare up to {MAX_ARMS} at a time"
            )));
        }
        let mut arms = Vec::new();
        let name_of = |pin: &PinOrNone| pin.as_ref().map_or("not pinned".into(), Pin::to_string);
        for (pin, pin_name) in values(&self.pin, name_of) {
            for (memory, memory_name) in values(&self.memory, Memory::to_string) {
                for (threads, name) in values(&all_threads, |&n| counted(n, "thread")) {
                    let names = [&pin_name, &memory_name, &name].into_iter().flatten();
                    arms.push(Arm {
                        name: Vec::from_iter(names.cloned()).join(", "),
                        threads,
                        pin: pin.clone().flatten(),
                        memory,
                    });
                }
            }
        }
        Ok(arms)
    }

    pub(crate) fn flags(&self) -> impl Iterator<Item = String> {
        let threads = Vec::from_iter(self.threads());
        let pins = Vec::from_iter(self.pin.iter().flatten().cloned());
        Vec::from_iter(words(&threads, &pins, &self.memory)).into_iter()
    }

    fn threads(&self) -> impl Iterator<Item = usize> {
        self.threads.iter().cloned().flatten()
    }
}

fn parse_threads(text: &str) -> Result<RangeInclusive<usize>> {
    let (first, last) = units::parse_counts(text)?.into_inner();
    if last - first >= MAX_ARMS as u64 {
        bail!("that is too many numbers of threads; compare up to {MAX_ARMS} at a time");
    }
    Ok(first.try_into()?..=last.try_into()?)
}

/// Commas separate the CPUs of one pin, so they cannot also separate one pin from the next.
fn parse_pin(text: &str) -> Result<Pin> {
    let pins = Vec::from_iter(text.split(',').map(str::trim));
    match text.parse() {
        Err(_) if pins.len() > 1 && pins.iter().all(|pin| pin.parse::<Pin>().is_ok()) => {
            bail!(
                "to compare pins, repeat the flag: --pin {}",
                pins.join(" --pin ")
            )
        }
        pin => Ok(pin?),
    }
}

/// A flag's values. If there are several, each comes with the name that it adds to its arm.
fn values<T: Clone>(given: &[T], name: fn(&T) -> String) -> Vec<(Option<T>, Option<String>)> {
    match given {
        [] | [_] => vec![(given.first().cloned(), None)],
        _ => Vec::from_iter(given.iter().map(|v| (Some(v.clone()), Some(name(v))))),
    }
}

/// The flags that ask for this arm alone.
pub(super) fn flags(arm: &Arm) -> impl Iterator<Item = String> {
    words(
        arm.threads.as_slice(),
        arm.pin.as_slice(),
        arm.memory.as_slice(),
    )
}

fn words(threads: &[usize], pins: &[Pin], memory: &[Memory]) -> impl Iterator<Item = String> {
    let threads = threads.iter().map(|threads| format!("--threads={threads}"));
    let pins = pins.iter().map(|pin| format!("--pin={pin}"));
    threads
        .chain(pins)
        .chain(memory.iter().map(|memory| format!("--memory={memory}")))
}

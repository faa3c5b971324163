//! `coretally topology`

use anyhow::Result;
use coretally::Pin;

use crate::documents::topology;
use crate::input;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Topology {
    /// The machine to show: an hwloc XML file, a file from `calibrate`, a description such as "pack:2 core:4 pu:2", or a
    /// built-in name such as opteron-48 [default: this machine]
    #[arg(long, value_name = "M")]
    machine: Option<String>,
    /// Which CPUs the workers run on: compact, scatter, smt, a list such as 0,2,8-11, or a part of
    /// the machine such as chip1
    #[arg(long, default_value_t)]
    pin: Pin,
    /// How many workers to place [default: one per core]
    #[arg(long, value_name = "N", value_parser = input::parse_usize)]
    threads: Option<usize>,
}

impl Topology {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        output.check_not_input(self.machine.as_slice())?;
        let machine = match &self.machine {
            Some(text) => input::machine::load(text)?,
            None => coretally::system::this_machine()?,
        };
        let workers = machine.pinned_cpus(&self.pin, self.threads)?;
        output.emit(&topology::Topology::new(machine, &self.pin, &workers))
    }
}

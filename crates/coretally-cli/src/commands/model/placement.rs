//! `--threads`, `--pin` and `--memory`, for a program on a modelled machine.

use anyhow::Result;
use coretally::Machine;

use crate::commands::bench::ArmFlags;
use crate::failure::wrong_usage;
use crate::model::placement::Placements;

const THREADS_HELP: &str = "How many CPUs the program gets and sees, and the number that \
    {threads} in an argument stands for. Give several, such as 1,8,48 or 1-4, to see how it scales \
    [default: all CPUs, or one for each core of --pin]";
const PIN_HELP: &str = "Which CPUs those are: compact, scatter, smt, a list such as 0,2,8-11, or \
    a part of the machine such as chip1. Repeat the flag to compare [default: compact]";
const MEMORY_HELP: &str = "Which nodes hold the pages that a thread touches first: local, remote, \
    interleave, or a node such as node2. Repeat the flag to compare [default: local]";

#[derive(clap::Args)]
#[command(
    next_help_heading = "Where to run it",
    mut_arg("threads", |flag| flag.help(THREADS_HELP)),
    mut_arg("pin", |flag| flag.help(PIN_HELP)),
    mut_arg("memory", |flag| flag.help(MEMORY_HELP)),
)]
pub(super) struct PlacementFlags {
    #[command(flatten)]
    arms: ArmFlags,
}

impl PlacementFlags {
    pub(super) fn resolve(&self, machine: &Machine, is_built_in: bool) -> Result<Placements> {
        if is_built_in && let Some(flag) = self.arms.flags().next() {
            return Err(wrong_usage(format!(
                "a built-in workload places its own workers; write {flag} after `bench`"
            )));
        }
        Placements::new(machine, self.arms.arms()?)
    }
}

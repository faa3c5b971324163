//! Builds the probe's [`Setup`] from a machine and the flags.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use coretally::system::Cpu;
use coretally::{Machine, Memory, Pin};
use coretally_core::units::parse_count;
use coretally_model::cache::HierarchySpec;
use coretally_model::timing::{MachineSpec, Overlap};
use coretally_model::{CacheId, CoreId};
use coretally_probe::protocol::Setup;

use super::costs;
use super::cpu_files::cpu_files;
use crate::analysis::hierarchy;
use crate::input::machine::Description;

const PHASE_CYCLES: u64 = 100_000_000;
const MAX_CYCLES: u64 = 20_000_000_000;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "The model")]
pub(crate) struct Settings {
    /// Seeds the jitter and the program's hash tables [default: 0]
    #[arg(long, global = true, value_name = "N")]
    seed: Option<u64>,
    /// Let loads overlap as far as the machine allows; by default, each waits for the one before
    #[arg(long, global = true)]
    overlap: bool,
    /// Costs in JSON, or a saved `coretally matrix` that sets those of memory; may be repeated
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) costs: Vec<PathBuf>,
    /// The cycles that the workers of a timed phase share between them; a round of a comparison
    /// gets a quarter [default: 100M]
    #[arg(long, global = true, value_name = "N", value_parser = parse_count)]
    pub(crate) phase_cycles: Option<u64>,
    /// Model all of a long set-up; by default, most of it only places pages and warms the caches
    #[arg(long, global = true)]
    whole: bool,
    /// Stop the program once all threads together have run for this many cycles [default: 20G,
    /// or no limit for a built-in workload]
    #[arg(long, global = true, value_name = "N", value_parser = parse_count)]
    pub(crate) max_cycles: Option<u64>,
}

impl Settings {
    /// Which costs were measured, and which are guesses.
    pub(crate) fn cost_source(&self, description: &Description) -> String {
        let files = Vec::from_iter(self.costs.iter().map(|path| path.display().to_string()));
        match files.is_empty() {
            true => description.cost_source.clone(),
            false => format!(
                "as in {}. For the others: {}",
                files.join(" and "),
                description.cost_source
            ),
        }
    }

    pub(crate) fn setup(
        &self,
        machine: &Machine,
        description: &Description,
        in_detail: bool,
    ) -> Result<Setup> {
        let cpus = &machine.cpus;
        let hierarchy = for_data(hierarchy::of_machine(machine, cpus, Memory::default())?);
        let distances = |cpu: &Cpu| {
            let nodes = machine.memory_nodes();
            nodes
                .map(|node| (node.id, machine.distance(cpu, node.id)))
                .collect()
        };
        let cores = BTreeMap::from_iter(cpus.iter().zip(0..).map(|(cpu, n)| (cpu.id, CoreId(n))));
        // Linux starts a thread where the load is least, which spreads threads over the chips.
        let spread = machine.pinned_cpus(&Pin::Scatter, Some(cpus.len()))?;
        Ok(Setup {
            costs: costs::load(&description.costs, hierarchy.line_size, &self.costs)?,
            machine: MachineSpec {
                hierarchy,
                distances: cpus.iter().map(distances).collect(),
            },
            cpus: cpus.iter().map(|cpu| cpu.id).collect(),
            spread: spread.iter().map(|cpu| cores[&cpu.id]).collect(),
            homes: BTreeMap::new(),
            files: cpu_files(&spread),
            lock_paths: Vec::new(),
            node_bytes: machine
                .nodes
                .iter()
                .filter_map(|node| Some((node.id, node.bytes?)))
                .collect(),
            overlap: if self.overlap {
                Overlap::Full
            } else {
                Overlap::None
            },
            seed: self.seed.unwrap_or_default(),
            phase_cycles: self.phase_cycles.unwrap_or(PHASE_CYCLES),
            skips_set_up: !self.whole,
            max_cycles: self.max_cycles.unwrap_or(MAX_CYCLES),
            in_detail,
            pads: Vec::new(),
        })
    }
}

/// Removes the instruction caches, since a modelled run fetches no instructions.
fn for_data(mut spec: HierarchySpec) -> HierarchySpec {
    let mut is_kept = vec![false; spec.caches.len()];
    for core in &spec.cores {
        let path =
            std::iter::successors(Some(core.data_cache), |id| spec.caches[id.index()].parent);
        path.for_each(|id| is_kept[id.index()] = true);
    }
    let renumber =
        |id: CacheId| CacheId(is_kept[..id.index()].iter().filter(|&&kept| kept).count() as u32);
    let caches = spec
        .caches
        .into_iter()
        .zip(&is_kept)
        .filter(|(_, kept)| **kept);
    spec.caches = caches.map(|(cache, _)| cache).collect();
    spec.caches
        .iter_mut()
        .for_each(|cache| cache.parent = cache.parent.map(renumber));
    for core in &mut spec.cores {
        core.data_cache = renumber(core.data_cache);
        core.instruction_cache = core.data_cache;
    }
    spec
}

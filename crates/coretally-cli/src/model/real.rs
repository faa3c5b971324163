//! `--real`: runs the program's ordinary release build on this machine.

use std::ffi::OsString;
use std::fs;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use coretally::Machine;
use coretally_probe::protocol::Setup;

use super::cargo::Program;
use super::harness;
use super::launch::input_again;
use super::temp_folder::TempFolder;
use crate::documents::model::RealRun;
use crate::failure::wrong_usage;

const PASSES: f64 = 20.0;
/// A tenth of the usual limit on a whole run.
const MAX_PHASE_CYCLES: u64 = 2_000_000_000;

/// Fails unless `modelled` is this machine. Another's caches would let other bytes through.
pub(crate) fn check(modelled: &Machine) -> Result<()> {
    let this = coretally::system::this_machine()?;
    match (&this.cpus, &this.caches) == (&modelled.cpus, &modelled.caches) {
        true => Ok(()),
        false => Err(wrong_usage(
            "--real runs the program on this machine, so it needs --machine host",
        )),
    }
}

/// A phase writes back the dirty lines that it finds in the caches, and leaves its own unwritten.
/// For that to matter little, it must be long enough to stream through the caches many times.
pub(crate) fn phase_cycles(machine: &Machine, setup: &Setup) -> u64 {
    let bytes = machine.cache_bytes(&machine.cpus.iter().map(|cpu| cpu.id).collect());
    let (lines, costs) = (
        bytes / u64::from(setup.machine.hierarchy.line_size),
        &setup.costs,
    );
    let cores_per_node = machine.core_count() as f64 / machine.nodes.len() as f64;
    let per_line =
        (costs.controller * cores_per_node).max(costs.local_dram / costs.misses_in_flight);
    ((lines as f64 * per_line * PASSES) as u64).min(MAX_PHASE_CYCLES)
}

/// The modelled run has shown the standard output, so this one's is dropped.
pub(crate) fn run(program: &Program, arguments: &[OsString]) -> Result<RealRun> {
    let folder = TempFolder::new().context("cannot make a temporary folder; set TMPDIR")?;
    let mut command = harness::command(program, arguments);
    command.envs(program.variables.iter().cloned());
    command.env("CORETALLY_SAVE", folder.path());
    let input = input_again().map_or(Stdio::null(), Stdio::from);
    let start = Instant::now();
    let status = command.stdin(input).stdout(Stdio::null()).status();
    let seconds = start.elapsed().as_secs_f64();
    let status = status.with_context(|| format!("cannot run {}", program.path.display()))?;
    ensure!(
        status.success(),
        "the real run of {} failed ({status})",
        program.name
    );

    let paths = fs::read_dir(folder.path())?.map(|entry| Ok(entry?.path()));
    let mut paths: Vec<_> = paths.collect::<Result<_>>()?;
    // The names start with the time.
    paths.sort();
    let reports = paths
        .iter()
        .map(|path| Ok(serde_json::from_slice(&fs::read(path)?)?));
    Ok(RealRun {
        seconds,
        reports: reports.collect::<Result<_>>()?,
    })
}

//! `--machine host`: this machine, with the costs of its latest calibration.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use coretally::Machine;
use coretally_files::write_whole;

use super::embedded::{cache_folder, hash};
use crate::calibration::{self, DISTURBED};
use crate::documents::calibration::Calibration;
use crate::input::machine::{Description, MachineFile, is_host, load_described};
use crate::input::saved::Saved;
use crate::output::tell;

/// Loads any machine. The host is measured first, unless that has been done before.
pub(crate) fn load(text: &str) -> Result<(Machine, Description)> {
    if !is_host(text) {
        return load_described(text);
    }
    let kept = path(&coretally::system::this_machine()?);
    if let Ok(file) = kept.and_then(|path| Saved::open(&path)?.parse::<MachineFile>()) {
        return Ok(file.described());
    }
    tell(
        "note",
        "measuring this machine, for up to a minute; later runs reuse the result",
    );
    let calibration = calibration::measure(calibration::DURATION, None)?;
    for warning in calibration.warnings.texts() {
        tell(
            "warning",
            &format!("while measuring this machine: {warning}"),
        );
    }
    keep(&calibration);
    Ok(calibration.described.described())
}

/// Keeps a calibration for later runs, unless the machine was busy.
pub(crate) fn keep(calibration: &Calibration) {
    if calibration
        .warnings
        .details()
        .iter()
        .any(|warning| warning.code() == DISTURBED)
    {
        return tell(
            "note",
            "the machine was busy, so `--machine host` will not reuse these costs",
        );
    }
    let write = || -> Result<()> {
        let path = path(&calibration.described.machine)?;
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let json = serde_json::to_vec(calibration)?;
        Ok(write_whole(&path, |file| file.write_all(&json))?)
    };
    if let Err(cause) = write() {
        tell(
            "note",
            &format!("these costs could not be kept for `--machine host`: {cause:#}"),
        );
    }
}

/// A home folder may be shared between machines, and between builds of the command.
fn path(machine: &Machine) -> Result<PathBuf> {
    let shape = serde_json::to_string(&(&machine.model, &machine.cpus, &machine.caches))?;
    let key = hash((shape, machine.nodes.len(), cfg!(debug_assertions)));
    Ok(cache_folder()?.join(format!("host-{}-{key}.json", env!("CARGO_PKG_VERSION"))))
}

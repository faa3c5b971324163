//! Writes the outcome for the command, and ends the program early if it must.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::protocol::{FAULT_FILE, OUTCOME_FILE, Stop};
use crate::simulator::Simulator;

pub(super) static FOLDER: OnceLock<PathBuf> = OnceLock::new();
pub(super) static IS_REPEATABLE: OnceLock<bool> = OnceLock::new();

/// Reports why the program must stop, and ends it at once.
pub(super) fn stop(sim: &mut Simulator, stop: Stop) -> ! {
    write_outcome(sim, Some(stop));
    exit()
}

pub(super) fn write_outcome(sim: &mut Simulator, stop: Option<Stop>) {
    let outcome = sim.outcome(stop, load_bias(), *IS_REPEATABLE.wait());
    let write = || {
        let mut file = BufWriter::new(File::create(path(OUTCOME_FILE))?);
        serde_json::to_writer(&mut file, &outcome)?;
        file.flush()
    };
    write().unwrap_or_else(|error| fail(&format!("cannot write the outcome: {error}")));
}

pub(super) fn fail(message: &dyn std::fmt::Display) -> ! {
    // If this fails too, the command still sees that there is no outcome.
    let _ = fs::write(path(FAULT_FILE), message.to_string());
    exit()
}

fn exit() -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(1) }
}

pub(super) fn path(file: &str) -> PathBuf {
    FOLDER.wait().join(file)
}

pub(super) fn load_bias() -> u64 {
    /// The first object that libc lists is the program itself.
    unsafe extern "C" fn first(
        object: *mut libc::dl_phdr_info,
        _: usize,
        bias: *mut c_void,
    ) -> c_int {
        // SAFETY: libc passes a valid object, and the pointer that it was given.
        unsafe { *bias.cast() = (*object).dlpi_addr };
        1
    }
    let mut bias = 0_u64;
    // SAFETY: `first` writes one `u64`.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut bias).cast()) };
    bias
}

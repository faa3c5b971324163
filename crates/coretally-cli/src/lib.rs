//! The `coretally` command, as a library. Its interface may change with any release.

// Each module imports only from those above it.
mod failure;

mod input;

mod output;

mod documents;

mod analysis;

mod calibration;

mod model;

// The doc comments of flags are `--help` texts, in which brackets are not links.
#[allow(rustdoc::broken_intra_doc_links)]
mod commands;

#[cfg(test)]
mod listing;

use std::process::ExitCode;

use clap::Parser;
pub use commands::Arguments;

/// Runs the command that this process's arguments name, and prints any error.
pub fn run() -> ExitCode {
    match Arguments::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell("error", &format!("{error:#}"));
            failure::output_of(&error).for_each(|line| output::tell("output", line));
            failure::exit_code(&error)
        }
    }
}

//! The `coretally` command.

// Each module imports only from those above it.
mod failure;

mod input;

mod output;

mod profile;

mod documents;

mod explain;

mod model;

mod commands;

#[cfg(test)]
mod listing;

use std::process::ExitCode;

use clap::Parser;
use coretally::CountingAlloc;

#[global_allocator]
static ALLOCATOR: CountingAlloc = CountingAlloc::new();

fn main() -> ExitCode {
    match commands::Arguments::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell("error", &format!("{error:#}"));
            failure::exit_code(&error)
        }
    }
}

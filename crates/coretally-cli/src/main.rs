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

use std::process::ExitCode;

use clap::Parser;
use coretally::CountingAlloc;

#[global_allocator]
static ALLOCATOR: CountingAlloc = CountingAlloc::new();

/// What one operation costs, on which core and chip, and why.
#[derive(Parser)]
#[command(name = "coretally", version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    output: output::Output,
}

fn main() -> ExitCode {
    let Arguments { command, output } = Arguments::parse();
    match output.check().and_then(|()| command.run(&output)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell("error", &format!("{error:#}"));
            failure::exit_code(&error)
        }
    }
}

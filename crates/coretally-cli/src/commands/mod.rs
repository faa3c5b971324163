//! The commands. Each has a module, except that the four views share one.

mod bench;
mod calibrate;
mod diff;
mod doctor;
mod manual;
mod matrix;
mod model;
mod profile;
mod report;
mod stat;
mod topology;
mod views;
mod warnings;

use anyhow::Result;
use clap::CommandFactory;

use crate::output::Output;

/// What one operation costs, on which core and chip, and why.
#[derive(clap::Parser)]
#[command(name = "coretally", version)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

impl Arguments {
    /// Runs the command, and writes its result where the arguments say.
    pub fn run(self) -> Result<()> {
        self.output.check()?;
        self.command.run(&self.output)
    }
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what this machine can measure, and how to enable what it cannot
    Doctor(doctor::Doctor),
    /// Show a machine's chips, nodes and caches, and which CPUs the workers would run on
    Topology(topology::Topology),
    /// Run a built-in workload on pinned workers, or compare placements
    Bench(bench::Bench),
    /// Measure any program, pin its threads and place its memory, or compare placements
    Stat(Box<stat::Stat>),
    /// Measure memory bandwidth and latency from every chip to every node
    Matrix(matrix::Measure),
    /// Sample any program, and find its hot routines, contended lines and remote memory
    Profile(profile::Profile),
    /// Show a saved result again, in any format
    Report(report::Render),
    /// Show what changed between two saved results, and optionally fail if it got worse
    Diff(diff::Diff),
    /// Run a trace through simulated caches, and count the hits and misses of each
    Cache(views::Cache),
    /// Find the cache lines that move between cores, and the code that uses them
    Lines(views::Lines),
    /// Show what each function costs
    Routines(views::Routines),
    /// Show the basic blocks that run the most
    Blocks(views::Blocks),
    /// Run a cargo target or a built-in workload on a modelled machine
    Model(Box<model::Model>),
    /// Measure this machine's transfers, caches and memory, so that it can be modelled anywhere
    Calibrate(calibrate::Calibrate),
    /// Print a shell script that completes these commands and flags
    Completions(manual::Completions),
    /// Print the manual; read it with `coretally man | man -l -`
    Man,
}

impl Command {
    fn run(self, output: &Output) -> Result<()> {
        match self {
            Self::Doctor(command) => command.run(output),
            Self::Topology(command) => command.run(output),
            Self::Bench(command) => command.run(output),
            Self::Stat(command) => command.run(output),
            Self::Matrix(command) => command.run(output),
            Self::Profile(command) => command.run(output),
            Self::Report(command) => command.run(output),
            Self::Diff(command) => command.run(output),
            Self::Cache(command) => command.run(output),
            Self::Lines(command) => command.run(output),
            Self::Routines(command) => command.run(output),
            Self::Blocks(command) => command.run(output),
            Self::Model(command) => command.run(output),
            Self::Calibrate(command) => command.run(output),
            Self::Completions(command) => command.run(Arguments::command(), output),
            Self::Man => manual::man(Arguments::command(), output),
        }
    }
}

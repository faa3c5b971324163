//! What `coretally model ... bench` builds and runs. Its one argument is a [`Plan`] in JSON.
//!
//! It prints nothing: the library hands its result to the probe, and the command shows that.

use std::process::ExitCode;

use anyhow::{Context, Result};
use coretally::CountingAlloc;
use coretally_workloads::{Arm, Plan};

#[global_allocator]
static ALLOCATOR: CountingAlloc = CountingAlloc::new();

fn main() -> ExitCode {
    let result = run().inspect_err(|error| eprintln!("error: {error:#}"));
    result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let argument = std::env::args().nth(1);
    let plan: Plan = serde_json::from_str(&argument.context("use `coretally model ... bench`")?)?;
    let run = |arm: &Arm| (plan.workload).run(&plan.runtime(arm), plan.size, &|_| {});
    match &plan.arms[..] {
        [arm] => run(arm).map(drop),
        // In this process, since another would run on the real machine.
        _ => (plan.compare(|arm, round| round.around(|| run(arm)))).map(drop),
    }
}

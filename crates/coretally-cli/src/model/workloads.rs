//! The built-in workloads, as a program for a modelled machine.

use anyhow::Result;
use coretally::{Machine, Pin};
use coretally_workloads::Plan;

use super::cargo::{self, Program, Target};
use super::embedded::WORKLOADS;
use super::probe::build_with_probe;
use crate::output::tell;

/// Reports a bad placement now, and not after the build.
pub(crate) fn check(plan: &Plan, machine: &Machine) -> Result<()> {
    for arm in &plan.arms {
        let workers =
            machine.pinned_cpus(arm.pin.as_ref().unwrap_or(&Pin::Compact), arm.threads)?;
        machine.nodes_for(arm.memory.unwrap_or_default(), &workers)?;
    }
    Ok(())
}

pub(crate) fn build() -> Result<Program> {
    let sources = WORKLOADS.unpack(&cargo::toolchain()?)?;
    if sources.is_new {
        let folder = sources.folder.display();
        tell(
            "note",
            &format!("building the workloads in {folder}; later runs reuse them"),
        );
    }
    let features = cfg!(feature = "vendored").then_some("coretally/vendored");
    let target = Target::of_package(&sources.package, features);
    Ok(Program {
        name: "bench".into(),
        ..build_with_probe(&target.find()?)?
    })
}

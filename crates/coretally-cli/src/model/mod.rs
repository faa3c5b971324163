//! Builds a program with the probe, runs it, and names what the probe found.

pub(crate) mod cargo;
pub(crate) mod costs;
mod cpu_files;
mod embedded;
pub(crate) mod harness;
pub(crate) mod host;
pub(crate) mod launch;
pub(crate) mod line_names;
mod linker;
pub(crate) mod locks;
pub(crate) mod naming;
pub(crate) mod pad;
pub(crate) mod parts;
pub(crate) mod placement;
pub(crate) mod probe;
pub(crate) mod real;
mod routines;
mod sections;
pub(crate) mod setup;
pub(crate) mod side_by_side;
mod standard;
mod temp_folder;
pub(crate) mod workloads;

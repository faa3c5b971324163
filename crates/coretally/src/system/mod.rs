//! Describes this machine: its CPUs, nodes, caches and free memory.
//!
//! A program needs this module only to look at a machine before a run.

#[allow(unsafe_code)]
pub(crate) mod affinity;
pub(crate) mod binding;
#[allow(unsafe_code)]
pub(crate) mod clock;
pub(crate) mod free_memory;
mod hwloc;
#[allow(unsafe_code)]
pub(crate) mod instructions;
#[allow(unsafe_code)]
pub(crate) mod kernel;
#[allow(unsafe_code)]
pub(crate) mod mapping;
#[allow(unsafe_code)]
pub(crate) mod page_use;
#[cfg(test)]
mod placement_tests;
pub(crate) mod platform;
#[allow(unsafe_code)]
pub(crate) mod probe;
#[allow(unsafe_code)]
pub(crate) mod task;
#[allow(unsafe_code)]
pub(crate) mod usage;

pub use coretally_core::{Cache, CacheKind, Cpu, Node};
pub use free_memory::available_bytes;
#[cfg(feature = "process")]
pub(crate) use hwloc::whole_machine;
pub use hwloc::{machine_from_synthetic, machine_from_xml, this_machine, this_machine_as_xml};
pub use instructions::known_work;
pub use probe::is_modelled;

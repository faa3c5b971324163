//! The cache hierarchy. Its rules are in `docs/reference/cache-model.md`.
//!
//! A [`HierarchySpec`] describes it, a [`Hierarchy`] runs one access on a given core, and a
//! [`Simulation`] runs a stream of events: it puts threads on cores, skips and warms up.

mod access;
mod coherence;
mod directory;
mod eviction;
mod hierarchy;
mod level;
mod line_map;
mod memory;
mod parts;
mod private;
mod replacement;
mod report;
mod simulation;
mod spec;
mod store;
mod threads;
mod tree;
mod two_level;
mod warming;
mod ways;

pub use hierarchy::Hierarchy;
pub use memory::PAGE_SIZE;
pub use parts::SavedCounts;
pub(crate) use private::OwnCaches;
pub use private::PrivateHit;
pub use report::{
    CacheReport, CacheStats, ChipStats, CoherenceStats, CoreStats, Counters, DramTraffic,
    WarmupCounters,
};
pub use simulation::{RunSpec, Simulation, Stage, Warmup};
pub use spec::{
    CacheSpec, Coherence, CoreSpec, HierarchySpec, Inclusion, Placement, Prefetcher, Replacement,
    SpecError,
};
pub use tree::Role;
pub use two_level::{Geometry, TwoLevel};
pub use warming::AccessLog;

//! How long a running program's accesses take. Its rules are in `docs/reference/model.md`.
//!
//! Each thread is a [`TimedThread`] with a clock of its own. Before any access that
//! [`TimedMachine::try_private`] does not serve, the caller must switch to the thread whose clock
//! is lowest.

mod access;
mod atomics;
mod contention;
mod costs;
mod distance;
mod dram;
mod jitter;
mod machine;
mod pages;
mod parts;
mod policy;
mod request;
mod spec;
mod store_buffer;
mod thread;
mod time;

pub use atomics::AtomicAccess;
pub use costs::{Costs, Route};
pub use machine::TimedMachine;
pub use policy::Policy;
pub use request::Grant;
pub use spec::{MachineSpec, Overlap};
pub use thread::{Counts, TimedThread};
pub use time::Time;

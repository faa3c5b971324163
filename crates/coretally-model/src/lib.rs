//! The memory model of coretally: pure computation, with no I/O and no file format.
//!
//! A recording or a running program supplies [`Event`]s. The [`cache`] hierarchy runs them, and
//! tells an [`Observer`] about each [`Access`] and what it was [`ServedBy`]. The [`views`] are such
//! observers. For a running program, [`timing`] also works out how long each access takes.
//!
//! A *line* is a cache line, and a page's *home* is the NUMA node that holds it. Caches form trees:
//! a cache's *parent* is the next one towards memory.
//!
//! This crate is internal to the `coretally` command, and any release may change it.

pub mod cache;
mod event;
mod ids;
mod observer;
pub mod padding;
pub mod timing;
pub mod views;

pub use event::{AccessKind, Event, InstructionKind, Isa, MAX_ENCODING};
pub use ids::{CacheId, CoreId, Place, ThreadId};
pub use observer::{Access, Observer, ServedBy};

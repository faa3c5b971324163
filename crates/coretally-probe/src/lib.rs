//! Runs a program on a modelled machine, from inside. `docs/reference/model.md` says how.
//!
//! The `coretally` command links this crate only for its [`protocol`]. It also embeds the sources,
//! builds them into a shared library with the feature `hooks`, and links that into the user's
//! program.
//!
//! The instrumented program calls `hooks` at each access, basic block and function, and calls
//! `interpose` in place of parts of libc. Both pass what happens to the `simulator`. The `executor`
//! runs the program's threads one at a time, in the order that the `scheduler` chooses.
//!
//! This crate is internal to the `coretally` command, and any release may change it.

// Each module imports only from those above it.
pub mod protocol;

#[cfg(any(feature = "hooks", test))]
mod timeouts;

#[cfg(any(feature = "hooks", test))]
mod scheduler;

#[cfg(any(feature = "hooks", test))]
#[cfg_attr(test, allow(dead_code, reason = "only the hooks use some of it"))]
mod simulator;

#[cfg(feature = "hooks")]
#[allow(unsafe_code)]
mod executor;

#[cfg(feature = "hooks")]
#[allow(unsafe_code)]
#[macro_use]
mod hooks;

#[cfg(feature = "hooks")]
#[allow(unsafe_code)]
mod interpose;

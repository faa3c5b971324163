//! Runs all of the program's threads as fibers on one real thread, the *executor*.

pub(crate) mod fiber;
pub(crate) mod io;
pub(crate) mod raw;

mod exit;
mod guard;
mod heap;
mod stack;
mod startup;
mod watchdog;

pub(crate) use guard::{Guard, enter, enter_without_flush};

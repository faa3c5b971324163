//! The command line, run as users run it.

mod bench;
mod confined;
mod output;
mod saved;
mod support;
mod topology;

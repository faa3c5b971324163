//! The command line, run as users run it.

mod bench;
mod confined;
mod output;
mod support;
mod topology;

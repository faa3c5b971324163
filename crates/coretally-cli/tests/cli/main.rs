//! The command line, run as users run it.

mod bench;
mod compare;
mod confined;
mod doctor;
mod explain;
mod output;
mod saved;
mod support;
mod topology;

//! The command line, run as users run it.

mod bench;
mod compare;
mod confined;
mod doctor;
mod explain;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod manual;
mod model;
mod output;
mod saved;
mod support;
mod topology;

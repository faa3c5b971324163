//! The command line, run as users run it.

mod bench;
mod calibrate;
mod compare;
mod confined;
mod docs;
mod doctor;
mod explain;
mod manual;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod model;
mod output;
mod profile;
mod saved;
mod stat;
mod support;
mod topology;

//! Every kind of result: its JSON, its text and its CSV.
//!
//! A document is plain data. The commands measure or compute it, and `output` writes it.

pub(crate) mod calibration;
mod comparison;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod matrix;
pub(crate) mod measured;
pub(crate) mod model;
pub(crate) mod profile;
pub(crate) mod run;
mod suite;
pub(crate) mod topology;
pub(crate) mod views;

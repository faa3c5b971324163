//! `cache`, `lines`, `routines` and `blocks`.

mod bad_input;
mod every_reader;
mod machines;
mod published;
pub(crate) mod recordings;
mod views;

//! `cache`, `lines`, `routines` and `blocks`.

mod bad_input;
mod machines;
mod published;
mod recordings;
mod views;

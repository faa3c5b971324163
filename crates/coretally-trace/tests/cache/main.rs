//! Recordings and configuration files, from the bytes on disk to the counts.

mod config;
mod damage;
mod published;
mod reading;
mod traces;

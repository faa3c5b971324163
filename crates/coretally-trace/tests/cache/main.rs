//! Recordings and configuration files, from the bytes on disk to the counts.

mod published;

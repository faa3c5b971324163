//! Reads recordings of memory accesses (drmemtrace and perf.data), and finds names for addresses.
//!
//! This crate is internal to the `coretally` command, and any release may change it.

mod config;
mod decode;
mod drmemtrace;
mod error;
mod file;
mod miss_dump;
mod names;
mod perf;

pub use config::Config;
pub use decode::{DECODER, Flow, Index, Instruction, Operand, Registers, decode_all};
pub use drmemtrace::{Progress, Recording};
pub use error::{Error, Position, Result};
pub use file::{InputFile, is_standard_input, read_text};
pub use miss_dump::MissDump;
pub use names::{
    Datum, Fields, Holder, Image, Mapping, NamedData, Names, SourceFrame, brief_source,
    find_module_list, is_standard_source, read_module_list, routines_among,
};
pub use perf::{
    CodeSample, PERF_LINE_SIZE, PerfRecording, Record, RecordParser, Timed, read_perf_data,
    read_perf_input, read_perf_records, starts_as_perf_data,
};

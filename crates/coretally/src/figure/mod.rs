//! What every layer speaks in: figures with their sources, units and errors.

mod error;
pub mod units;
mod value;

pub use error::{Error, ErrorKind};
pub use value::{Figure, Source};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

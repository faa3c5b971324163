//! Runs arms in turn, and says which is faster. docs/comparing.md has the method.

mod builder;
mod comparison;
mod conclusion;
mod modelled;
mod order;
mod rounds;
pub(crate) mod statistics;
mod tally;
#[cfg(test)]
mod tests;
mod text;

pub use builder::{Compare, Named, compare};
pub use comparison::{Arm, Comparison};
pub use statistics::Verdict;

//! The cache hierarchy: worked examples of its rules, and a plain model to agree with.

mod machines;
mod plain;
mod random;
mod rules;
mod runs;

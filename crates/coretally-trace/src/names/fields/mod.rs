//! Uses a Rust program's debug information to name the field that an address lies in.
//!
//! A static or local variable has a declared type. A heap allocation has none, so it gets the `T`
//! of the `Box` or `Vec` whose code allocated it.

mod debug_info;
mod index;
mod layout;
mod locations;
mod owned;
mod sampled;

pub use owned::{Holder, NamedData};
pub use sampled::Datum;

use super::binary::MAX_ELF_BYTES;
use crate::file::InputFile;
use crate::{Error, Result};
use coretally_model::views::Owner;
use debug_info::DebugInfo;
use index::Index;
use layout::Layouts;
use std::collections::BTreeSet;
use std::path::Path;

/// Names the data addresses of one program.
pub struct Fields<'a> {
    info: DebugInfo<'a>,
    index: Index,
    load_bias: u64,
}

impl<'p> Fields<'p> {
    /// Reads the debug information of `program`, and calls `work` with its fields. Heap and stack
    /// addresses can be named only if their owner is among `owners`.
    pub fn with<'a, R>(
        program: &Path,
        load_bias: u64,
        owners: impl Iterator<Item = &'a Owner>,
        work: impl FnOnce(&Fields) -> R,
    ) -> Result<R> {
        let code = owners.flat_map(|owner| match owner {
            Owner::Heap { calls, .. } => calls.as_slice(),
            Owner::Stack { pc, .. } => std::slice::from_ref(pc),
        });
        let code = code.map(|pc| pc.wrapping_sub(load_bias)).collect();
        Self::with_code(program, load_bias, code, work)
    }

    /// `code` has the link addresses at which variables will be looked up.
    pub(super) fn with_code<R>(
        program: &Path,
        load_bias: u64,
        code: BTreeSet<u64>,
        work: impl FnOnce(&Fields) -> R,
    ) -> Result<R> {
        let bytes = InputFile::open(program)?.bytes(MAX_ELF_BYTES)?;
        let invalid = |cause| Error::new(program, format!("damaged debug information: {cause}"));
        let info = DebugInfo::parse(&bytes).map_err(invalid)?;
        let index = Index::new(&info, &code).map_err(|cause| invalid(cause.into()))?;
        Ok(work(&Fields {
            info,
            index,
            load_bias,
        }))
    }

    fn layouts(&self) -> Layouts<'_, 'p> {
        Layouts {
            info: &self.info,
            standard: &self.index.standard,
        }
    }
}

//! A sample once its stack has been unwound and its instruction decoded.

use coretally_core::{CpuId, NodeId};
use coretally_trace::Registers;

use crate::function::Access;
use crate::running::Beside;
use crate::spaces::Place;
use crate::stacks::StackId;

pub(crate) struct Sample {
    pub(crate) time: u64,
    pub(crate) process: u32,
    pub(crate) thread: u32,
    pub(crate) cpu: Option<CpuId>,
    /// In order of their ids. Empty unless the sample counts for data.
    pub(crate) beside: Box<[Beside]>,
    pub(crate) stack: StackId,
    pub(crate) purpose: Purpose,
    pub(crate) accesses: Option<Box<Accesses>>,
    pub(crate) has_lost_address: bool,
    /// False in the kernel, in generated code, and in code with no `.eh_frame`.
    pub(crate) is_decoded: bool,
}

/// What a sample counts for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// Routines and basic blocks.
    Code,
    /// Lines and remote memory.
    Data,
    Both,
    /// The thread is asleep on a futex, and the sample stands for this many nanoseconds.
    Asleep(u64),
}

/// The memory that a thread was using.
pub(crate) struct Accesses {
    /// The module of the instructions.
    pub(crate) module: u32,
    pub(crate) registers: Registers,
    /// Each access, with its place if it is to a static variable.
    pub(crate) list: Vec<(Access, Option<Place>)>,
    /// The position in the list of the access that the sample's time went to.
    pub(crate) stalled: Option<usize>,
    /// Where that access's page is, if it could be looked up.
    pub(crate) page: Option<Page>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Page {
    pub(crate) node: NodeId,
    /// The name of its mapping, such as `[heap]`.
    pub(crate) mapping: String,
}

impl Sample {
    pub(crate) fn counts_for_code(&self) -> bool {
        matches!(self.purpose, Purpose::Code | Purpose::Both)
    }

    pub(crate) fn counts_for_data(&self) -> bool {
        matches!(self.purpose, Purpose::Data | Purpose::Both)
    }

    /// A sample of process 1, with no access.
    #[cfg(test)]
    pub(crate) fn made_up(time: u64, thread: u32, cpu: usize, purpose: Purpose) -> Self {
        Self {
            time,
            process: 1,
            thread,
            cpu: Some(CpuId(cpu)),
            beside: Box::default(),
            stack: 0,
            purpose,
            accesses: None,
            has_lost_address: false,
            is_decoded: true,
        }
    }
}

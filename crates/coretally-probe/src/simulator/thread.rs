//! One thread of the program: its clock, its counts and its call stack.

use coretally_core::probe::{Counts, Header, NodeBytes, Row};
use coretally_model::CoreId;
use coretally_model::timing::TimedThread;
use coretally_model::views::Position;
use coretally_model::views::lines::Calls;

use super::locks::OpenWait;
use super::parts::Membership;
use super::watch::Burst;
use crate::protocol::{ThreadOutcome, Waiter};
use crate::scheduler::Tid;

#[derive(Default)]
pub(crate) struct Thread {
    pub(crate) id: Tid,
    pub(crate) timed: TimedThread,
    pub(crate) name: Option<String>,
    /// How often it has waited.
    pub(crate) waits: u64,
    /// The name of the call that it is waiting in, if any.
    pub(super) waits_in: Option<&'static str>,
    pub(super) lock_wait: Option<OpenWait>,
    /// Whether the program has set its memory policy. Otherwise that follows its core.
    pub(crate) has_own_policy: bool,
    /// Each core that it has run on, the latest last.
    pub(super) cores: Vec<CoreId>,
    /// Its totals when they were last added to those of a core.
    pub(super) added_to_cores: Row,
    /// Whether it is left out of the per-core totals.
    pub(super) is_excluded: bool,
    pub(super) membership: Membership,
    pub(super) frames: Vec<Frame>,
    /// The latest known address in its innermost function.
    pub(crate) pc: u64,
    pub(super) position: Position,
    pub(super) burst: Burst,
}

/// A function that has been entered and not left.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// An address near its start.
    pub(super) pc: u64,
    /// The address of the call to it.
    pub(super) called_at: u64,
    pub(super) sp: u64,
    pub(super) bp: u64,
    pub(super) callers_position: Position,
}

/// A frame's extent, and the address that its function has reached. See `Owner::Stack`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StackFrame {
    pub(super) pc: u64,
    pub(super) sp: u64,
    pub(super) bp: u64,
    pub(super) end: u64,
}

impl Thread {
    /// Its backtrace: an address in each function, the innermost first.
    pub(super) fn stack(&self) -> Vec<u64> {
        let calls = self.frames.iter().rev().map(|frame| frame.called_at);
        let innermost = self.frames.last().map(|frame| frame.pc);
        innermost.into_iter().chain(calls).collect()
    }

    /// The innermost calls that it is in.
    pub(super) fn calls(&self) -> Calls {
        let mut frames = self.frames.iter().rev();
        std::array::from_fn(|_| frames.next().map_or(0, |frame| frame.called_at))
    }

    /// The frame on its stack that contains this address.
    pub(super) fn frame_at(&self, address: u64) -> Option<StackFrame> {
        // The stack grows down, and a frame ends where its caller's starts.
        let index = self.frames.partition_point(|frame| frame.sp > address);
        let (frame, caller) = (self.frames.get(index)?, self.frames[index.checked_sub(1)?]);
        let callee = self.frames.get(index + 1);
        Some(StackFrame {
            pc: callee.map_or(self.pc, |callee| callee.called_at),
            sp: frame.sp,
            bp: frame.bp,
            end: caller.sp,
        })
    }

    /// Its clock and counts, as the library reads them.
    pub(crate) fn totals(&self) -> Row {
        let (counts, nodes) = (&self.timed.counts, self.timed.dram_bytes().iter());
        Row {
            header: Header {
                clock_or_cpu: self.timed.clock.cycles(),
                counts: Counts {
                    busy_cycles: self.timed.busy().cycles(),
                    loads: counts.loads,
                    stores: counts.stores,
                    l1_misses: counts.l1_misses,
                    llc_accesses: counts.llc_accesses,
                    llc_misses: counts.llc_misses,
                    local_transfers: counts.local_transfers,
                    remote_transfers: counts.remote_transfers,
                    page_faults: counts.page_faults,
                    context_switches: self.waits,
                },
            },
            dram: nodes
                .map(|&(node, bytes)| NodeBytes {
                    node: node.0 as u64,
                    bytes,
                })
                .collect(),
        }
    }

    pub(crate) fn waiter(&self, call: &str) -> Waiter {
        Waiter {
            thread: self.title(),
            call: call.into(),
            stack: self.stack(),
        }
    }

    pub(super) fn outcome(&self) -> ThreadOutcome {
        ThreadOutcome {
            name: self.title(),
            cycles: self.timed.busy().cycles(),
            counts: self.timed.counts.clone(),
        }
    }

    pub(crate) fn title(&self) -> String {
        match &self.name {
            Some(name) => format!("thread {} ({name})", self.id.0),
            None => format!("thread {}", self.id.0),
        }
    }
}

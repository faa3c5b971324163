//! What each function costs, for each chain of callers.

mod costs;
mod functions;
mod report;
mod thread;
mod tree;
mod words;

pub use report::{INLINED, MemoryCycles, RoutinesReport, Stack};
pub use tree::{MAX_DEPTH, MAX_STACKS};

use super::code::Code;
use super::{Decoder, Name};
use crate::{Access, AccessKind, CacheId, Event, InstructionKind, Observer, ServedBy, ThreadId};
use functions::Functions;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use thread::Thread;
use tree::Tree;
use words::Words;

/// Charges instructions and accesses to call stacks.
pub struct Routines {
    code: Code,
    tree: Tree,
    words: Words,
    running: ThreadId,
    thread: Thread,
    waiting: FxHashMap<ThreadId, Thread>,
    /// Whether the latest event is a counted access to data.
    in_data_access: bool,
}

impl Routines {
    /// An empty view. `functions` are the extents of the known functions, in any order; outside
    /// them, functions are found by the calls to them.
    pub fn new(line_size: u32, functions: Vec<Range<u64>>, decoder: Decoder) -> Self {
        Self {
            code: Code::new(decoder),
            tree: Tree::new(Functions::new(functions)),
            words: Words::new(line_size),
            running: ThreadId::default(),
            thread: Thread::default(),
            waiting: FxHashMap::default(),
            in_data_access: false,
        }
    }

    /// Every call stack with its exclusive costs.
    pub fn finish(self) -> RoutinesReport {
        let stacks = self.tree.finish();
        let functions: BTreeSet<_> = stacks.iter().filter_map(|stack| stack.function).collect();
        RoutinesReport {
            stacks,
            functions: functions.into_iter().map(Name::from).collect(),
        }
    }

    #[inline(always)]
    fn instruction(&mut self, pc: u64, length: u8, kind: InstructionKind, counted: bool) {
        let called = self.thread.step(&mut self.tree, pc, length, kind);
        if counted {
            let costs = self.tree.costs(self.thread.stack);
            costs.calls += u64::from(called);
            costs.instructions += 1;
            if let Some(effects) = self.code.at(pc).and_then(|encoded| encoded.effects) {
                costs.decoded += 1;
                costs.flops += u64::from(effects.flops);
            }
        }
    }

    fn switch_to(&mut self, id: ThreadId) {
        let old = mem::take(&mut self.thread);
        if old.has_started() {
            self.waiting.insert(self.running, old);
        }
        self.thread = self.waiting.remove(&id).unwrap_or_default();
        self.running = id;
    }
}

impl Observer for Routines {
    #[inline(always)]
    fn event(&mut self, event: &Event, counted: bool) {
        self.code.follow(event);
        self.in_data_access = false;
        match *event {
            Event::Instruction { pc, length, kind } => self.instruction(pc, length, kind, counted),
            Event::Access { kind, .. } => self.in_data_access = counted && !kind.is_code(),
            Event::Thread(id) => self.switch_to(id),
            Event::ThreadExit => self.thread = Thread::default(),
            Event::SignalEnter => self.thread.enter_signal(),
            Event::SignalReturn => self.thread.leave_signal(&self.tree),
            _ => {}
        }
    }

    #[inline(always)]
    fn access(&mut self, access: &Access, served: ServedBy) {
        // A fetch that hits is part of the instruction's base cost, and nothing waits for a
        // prefetch.
        let free = access.kind.is_prefetch()
            || (access.kind == AccessKind::Fetch && served.missed_levels() == 0);
        if !free {
            self.tree.costs(self.thread.stack).add_access(served);
        }
        if !access.kind.is_code() {
            self.words.touch(&mut self.tree, self.thread.stack, access);
        }
    }

    #[inline(always)]
    fn fill(&mut self, _: CacheId, line_address: u64) {
        if self.in_data_access {
            self.words.arrive(line_address);
        }
    }
}

//! The call stacks and basic blocks of a running program. Its hooks report those, but not single
//! instructions.

use super::blocks::{Block, BlockOrder, BlocksReport};
use super::routines::{MAX_DEPTH, MAX_STACKS, MemoryCycles, RoutinesReport, Stack};
use super::{Address, ratio};
use crate::ServedBy;
use crate::timing::Time;
use rustc_hash::FxHashMap;

/// Caches further out than this are counted with the last.
const MAX_LEVELS: usize = 5;
/// The parent of the roots, and the overflow entry.
const ROOT: u32 = 0;
const OVERFLOW: u32 = 1;

/// A thread's current call stack and basic block. The caller restores it when a function returns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    stack: u32,
    block: u32,
    is_atomic: bool,
}

#[derive(Clone, Default)]
struct Node {
    parent: u32,
    depth: usize,
    pc: u64,
    /// The latest callee's address and node, which saves most calls a lookup.
    latest: (u64, u32),
    calls: u64,
    misses: [u64; MAX_LEVELS],
    base: Time,
    caches: [Time; MAX_LEVELS],
    transfers: Time,
    dram: Time,
}

#[derive(Clone, Default)]
struct Tally {
    pc: u64,
    executions: u64,
    atomic_executions: u64,
    time: Time,
}

/// Charges modelled time to call stacks and basic blocks.
pub struct Profile {
    nodes: Vec<Node>,
    children: FxHashMap<(u32, u64), u32>,
    /// Indexed by the basic block's number. Number 0 is for time outside any.
    blocks: Vec<Tally>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default(); 2],
            children: FxHashMap::default(),
            blocks: vec![Tally::default()],
        }
    }
}

impl Profile {
    /// Enters a function. `pc` is an address in it, and must be the same for each call.
    #[inline]
    pub fn call(&mut self, at: &mut Position, pc: u64) {
        let caller = at.stack;
        at.stack = match self.nodes[caller as usize].latest {
            (latest, node) if latest == pc => node,
            _ => self.child(caller, pc),
        };
        self.nodes[caller as usize].latest = (pc, at.stack);
        self.nodes[at.stack as usize].calls += 1;
    }

    /// Like `call`, for a function that was entered before this profile began to follow the thread.
    pub fn resume(&mut self, at: &mut Position, pc: u64) {
        at.stack = self.child(at.stack, pc);
    }

    /// Enters a basic block. They are numbered from 1, with no large gaps.
    #[inline]
    pub fn enter_block(&mut self, at: &mut Position, number: u32, pc: u64, time: Time) {
        if number as usize >= self.blocks.len() {
            self.blocks.resize(number as usize + 1, Tally::default());
        }
        (at.block, at.is_atomic) = (number, false);
        let block = &mut self.blocks[number as usize];
        block.pc = pc;
        block.executions += 1;
        self.work(at, time);
    }

    /// Time that is spent on anything but an access.
    #[inline]
    pub fn work(&mut self, at: &Position, time: Time) {
        self.nodes[at.stack as usize].base += time;
        self.blocks[at.block as usize].time += time;
    }

    /// An access, and how long the thread waited for it.
    #[inline]
    pub fn access(&mut self, at: &mut Position, served: ServedBy, is_atomic: bool, time: Time) {
        let block = &mut self.blocks[at.block as usize];
        block.time += time;
        if is_atomic && !at.is_atomic {
            block.atomic_executions += 1;
            at.is_atomic = true;
        }
        let node = &mut self.nodes[at.stack as usize];
        let missed = usize::from(served.missed_levels()).min(MAX_LEVELS);
        node.misses[..missed].iter_mut().for_each(|n| *n += 1);
        *match served {
            ServedBy::Cache { .. } => &mut node.caches[missed.min(MAX_LEVELS - 1)],
            ServedBy::Transfer { .. } => &mut node.transfers,
            ServedBy::Dram { .. } => &mut node.dram,
        } += time;
    }

    /// Every call stack, on a machine with this many levels of cache.
    pub fn routines(&self, levels: usize) -> RoutinesReport {
        let levels = levels.min(MAX_LEVELS);
        let overflowed = self.nodes.iter().any(|node| node.parent == OVERFLOW);
        let first = if overflowed { OVERFLOW } else { OVERFLOW + 1 };
        let stack = |(node, index): (&Node, u32)| Stack {
            parent: (node.parent != ROOT).then(|| (node.parent - first) as usize),
            function: (index != OVERFLOW).then_some(Address(node.pc)),
            calls: node.calls,
            instructions: None,
            misses: node.misses[..levels].to_vec(),
            words_fetched: 0,
            words_used: 0,
            base_cycles: node.base.cycles(),
            memory_cycles: MemoryCycles {
                caches: node.caches[..levels].iter().map(|t| t.cycles()).collect(),
                transfers: node.transfers.cycles(),
                dram: node.dram.cycles(),
            },
            flops: None,
        };
        let nodes = self.nodes.iter().zip(0..).skip(first as usize);
        RoutinesReport {
            stacks: nodes.map(stack).collect(),
            functions: Vec::new(),
        }
    }

    /// Every block that ran, by its share of the modelled cycles.
    pub fn blocks(&self) -> BlocksReport {
        let ran = || self.blocks.iter().filter(|block| block.executions > 0);
        let total = ran().map(|block| block.time.cycles()).sum();
        let describe = |block: &Tally| Block {
            samples: None,
            address: Address(block.pc),
            code: Address(block.pc).into(),
            executions: block.executions,
            atomic_executions: Some(block.atomic_executions),
            instructions: None,
            bytes: None,
            spills: None,
            replaced: None,
            coverage: ratio(block.time.cycles(), total).unwrap_or_default(),
            disassembly: None,
        };
        let mut report = BlocksReport {
            samples: None,
            instructions: None,
            distinct_blocks: ran().count() as u64,
            blocks: ran().map(describe).collect(),
        };
        report.rank(BlockOrder::Coverage);
        report
    }

    fn child(&mut self, parent: u32, pc: u64) -> u32 {
        if let Some(&child) = self.children.get(&(parent, pc)) {
            return child;
        }
        let depth = match parent {
            OVERFLOW => MAX_DEPTH,
            _ => self.nodes[parent as usize].depth,
        };
        if parent != OVERFLOW && (depth >= MAX_DEPTH || self.nodes.len() >= MAX_STACKS) {
            return self.child(OVERFLOW, pc);
        }
        let child = self.nodes.len() as u32;
        self.nodes.push(Node {
            parent,
            depth: depth + 1,
            pc,
            ..Node::default()
        });
        self.children.insert((parent, pc), child);
        child
    }
}

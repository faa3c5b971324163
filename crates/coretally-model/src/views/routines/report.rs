//! The routines view as plain data.

use crate::views::{Address, Name};
use coretally_core::call_tree::add_costs;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A function that was always inlined has no entry. One of these numbers stands for it. They are
/// the addresses of neither a program nor the kernel.
pub const INLINED: Range<u64> = 1 << 62..1 << 63;

/// Every call stack that ran. Costs are exclusive, so any sum over stacks counts nothing twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoutinesReport {
    /// The stacks of all threads, merged. A parent comes before its children.
    pub stacks: Vec<Stack>,
    /// The name of each function of the stacks, by address.
    pub functions: Vec<Name>,
}

/// A function, reached by one chain of calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    /// The caller's position in the list.
    pub parent: Option<usize>,
    /// The function's entry. None marks the overflow entry: a root with no costs, whose children
    /// are the functions that ran beyond the limits.
    pub function: Option<Address>,
    /// How often it was entered, by a call, a tail call or a signal.
    pub calls: u64,
    /// Instructions executed.
    pub instructions: Option<u64>,
    /// Demand misses of code and data, for each level of cache from the first.
    pub misses: Vec<u64>,
    /// The 8-byte words in the data lines that it brought in from memory.
    pub words_fetched: u64,
    /// How many of those words were then touched, by any function.
    pub words_used: u64,
    /// Modelled cycles for the instructions themselves.
    pub base_cycles: u64,
    /// Modelled cycles for its accesses.
    pub memory_cycles: MemoryCycles,
    /// Floating-point operations, if every instruction's encoding is known.
    pub flops: Option<u64>,
}

/// Modelled cycles, by what served the accesses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryCycles {
    /// Each level of cache, from the first.
    pub caches: Vec<u64>,
    /// Other cores' caches.
    pub transfers: u64,
    /// Memory.
    pub dram: u64,
}

impl Stack {
    /// A stack of a modelled run that has cost nothing yet, with this many levels of cache.
    pub fn empty(parent: Option<usize>, function: Option<Address>, levels: usize) -> Self {
        Self {
            parent,
            function,
            calls: 0,
            instructions: None,
            misses: vec![0; levels],
            words_fetched: 0,
            words_used: 0,
            base_cycles: 0,
            memory_cycles: MemoryCycles {
                caches: vec![0; levels],
                transfers: 0,
                dram: 0,
            },
            flops: None,
        }
    }

    /// Adds another stack's calls, misses and cycles.
    pub fn add(&mut self, other: &Self) {
        let (memory, more) = (&mut self.memory_cycles, &other.memory_cycles);
        self.calls += other.calls;
        add_costs(&mut self.misses, &other.misses);
        self.base_cycles += other.base_cycles;
        add_costs(&mut memory.caches, &more.caches);
        memory.transfers += more.transfers;
        memory.dram += more.dram;
    }

    /// Base and memory cycles.
    pub fn cycles(&self) -> u64 {
        let memory = &self.memory_cycles;
        self.base_cycles + memory.caches.iter().sum::<u64>() + memory.transfers + memory.dram
    }
}

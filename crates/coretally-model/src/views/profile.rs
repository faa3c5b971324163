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
/// How many sites are found without a search.
const RECENT_SITES: usize = 1 << 12;
/// A site with less than one part in this many of all cycles counts as part of its function.
const MINOR_BELOW_ONE_IN: u64 = 1_000_000;

/// A thread's current call stack and basic block. The caller restores it when a function returns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    stack: u32,
    /// The site of its basic block.
    site: u32,
    block: u32,
    is_atomic: bool,
}

/// A function, reached by one chain of calls.
#[derive(Clone, Default)]
struct Node {
    parent: u32,
    depth: usize,
    /// The address of the call to it.
    called_at: u64,
    pc: u64,
    /// The latest call that it made, and the callee's node. It saves most calls a lookup.
    latest: (Call, u32),
    calls: u64,
}

/// The address of a call, and an address in the callee.
type Call = (u64, u64);

/// An address in a node's function, and its costs. The address tells which inlined function ran.
#[derive(Clone, Default)]
struct Site {
    node: u32,
    pc: u64,
    misses: [u64; MAX_LEVELS],
    base: Time,
    caches: [Time; MAX_LEVELS],
    transfers: Time,
    dram: Time,
}

impl Site {
    fn time(&self) -> Time {
        let others = self.base + self.transfers + self.dram;
        self.caches.iter().fold(others, |sum, &time| sum + time)
    }

    fn costs(&self, levels: usize) -> Stack {
        Stack {
            misses: self.misses[..levels].to_vec(),
            base_cycles: self.base.cycles(),
            memory_cycles: MemoryCycles {
                caches: self.caches[..levels].iter().map(|t| t.cycles()).collect(),
                transfers: self.transfers.cycles(),
                dram: self.dram.cycles(),
            },
            ..Stack::empty(None, None, levels)
        }
    }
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
    children: FxHashMap<(u32, Call), u32>,
    /// The first node of each function under each parent, wherever it was called from.
    first_children: FxHashMap<(u32, u64), u32>,
    /// The first is for time outside any function.
    sites: Vec<Site>,
    site_numbers: FxHashMap<(u32, u64), u32>,
    recent_sites: Box<[u32; RECENT_SITES]>,
    /// Indexed by the basic block's number. Number 0 is for time outside any.
    blocks: Vec<Tally>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default(); 2],
            children: FxHashMap::default(),
            first_children: FxHashMap::default(),
            sites: vec![Site::default()],
            site_numbers: FxHashMap::default(),
            recent_sites: Box::new([0; RECENT_SITES]),
            blocks: vec![Tally::default()],
        }
    }
}

impl Profile {
    /// Enters a function. `pc` is an address in it, and must be the same for each call.
    #[inline]
    pub fn call(&mut self, at: &mut Position, called_at: u64, pc: u64) {
        self.resume(at, called_at, pc);
        self.nodes[at.stack as usize].calls += 1;
    }

    /// Like `call`, for a function that was entered before this profile began to follow the thread.
    #[inline]
    pub fn resume(&mut self, at: &mut Position, called_at: u64, pc: u64) {
        let (caller, call) = (at.stack, (called_at, pc));
        at.stack = match self.nodes[caller as usize].latest {
            (latest, node) if latest == call => node,
            _ => self.child(caller, call),
        };
        self.nodes[caller as usize].latest = (call, at.stack);
        at.site = self.site(at.stack, pc);
    }

    /// Enters a basic block. They are numbered from 1, with no large gaps.
    #[inline]
    pub fn enter_block(&mut self, at: &mut Position, number: u32, pc: u64, time: Time) {
        if number as usize >= self.blocks.len() {
            self.blocks.resize(number as usize + 1, Tally::default());
        }
        (at.block, at.site, at.is_atomic) = (number, self.site(at.stack, pc), false);
        let block = &mut self.blocks[number as usize];
        block.pc = pc;
        block.executions += 1;
        self.work(at, time);
    }

    /// Time that is spent on anything but an access.
    #[inline]
    pub fn work(&mut self, at: &Position, time: Time) {
        self.sites[at.site as usize].base += time;
        self.blocks[at.block as usize].time += time;
    }

    /// An access, and how long the thread waited for it.
    #[inline]
    pub fn access(
        &mut self,
        at: &mut Position,
        pc: u64,
        served: ServedBy,
        is_atomic: bool,
        time: Time,
    ) {
        let block = &mut self.blocks[at.block as usize];
        block.time += time;
        if is_atomic && !at.is_atomic {
            block.atomic_executions += 1;
            at.is_atomic = true;
        }
        let number = self.site(at.stack, pc);
        let site = &mut self.sites[number as usize];
        let missed = usize::from(served.missed_levels()).min(MAX_LEVELS);
        site.misses[..missed].iter_mut().for_each(|n| *n += 1);
        *match served {
            ServedBy::Cache { .. } => &mut site.caches[missed.min(MAX_LEVELS - 1)],
            ServedBy::Transfer { .. } => &mut site.transfers,
            ServedBy::Dram { .. } => &mut site.dram,
        } += time;
    }

    /// Every call stack, on a machine with this many levels of cache. The stacks are of addresses.
    /// Beneath each function are its sites, and beneath a site are the functions that it called.
    pub fn routines(&self, levels: usize) -> RoutinesReport {
        let levels = levels.min(MAX_LEVELS);
        let (mut stacks, mut positions) = (Vec::<Stack>::new(), FxHashMap::default());
        let mut position = |stacks: &mut Vec<_>, parent, pc: Option<u64>| {
            *positions.entry((parent, pc)).or_insert_with(|| {
                stacks.push(Stack::empty(parent, pc.map(Address), levels));
                stacks.len() - 1
            })
        };
        let mut of_nodes = vec![None; 2];
        for node in &self.nodes[2..] {
            let parent = match node.parent {
                ROOT => None,
                OVERFLOW => Some(position(&mut stacks, None, None)),
                caller => Some(position(
                    &mut stacks,
                    of_nodes[caller as usize],
                    Some(node.called_at),
                )),
            };
            let own = position(&mut stacks, parent, Some(node.pc));
            stacks[own].calls += node.calls;
            of_nodes.push(Some(own));
        }
        let total: u64 = self.sites.iter().map(|site| site.time().cycles()).sum();
        for site in &self.sites {
            if let Some(function) = of_nodes[site.node as usize] {
                let own = match site.time().cycles() > total / MINOR_BELOW_ONE_IN {
                    true => position(&mut stacks, Some(function), Some(site.pc)),
                    false => function,
                };
                stacks[own].add(&site.costs(levels));
            }
        }
        RoutinesReport {
            stacks,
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

    #[inline]
    fn site(&mut self, node: u32, pc: u64) -> u32 {
        let slot = (pc as usize ^ (node as usize).wrapping_mul(613)) % RECENT_SITES;
        let site = &self.sites[self.recent_sites[slot] as usize];
        if (site.node, site.pc) != (node, pc) {
            self.recent_sites[slot] = self.find_site(node, pc);
        }
        self.recent_sites[slot]
    }

    #[cold]
    fn find_site(&mut self, node: u32, pc: u64) -> u32 {
        *self.site_numbers.entry((node, pc)).or_insert_with(|| {
            self.sites.push(Site {
                node,
                pc,
                ..Site::default()
            });
            self.sites.len() as u32 - 1
        })
    }

    fn child(&mut self, parent: u32, call @ (called_at, pc): Call) -> u32 {
        if let Some(&child) = self.children.get(&(parent, call)) {
            return child;
        }
        // A function that calls itself from two places would double the stacks at each level.
        let is_crowded = parent <= OVERFLOW || self.nodes.len() >= MAX_STACKS / 2;
        if let Some(&first) = self.first_children.get(&(parent, pc))
            && (is_crowded || self.is_within(parent, pc))
        {
            self.children.insert((parent, call), first);
            return first;
        }
        let depth = match parent {
            OVERFLOW => MAX_DEPTH,
            _ => self.nodes[parent as usize].depth,
        };
        if parent != OVERFLOW && (depth >= MAX_DEPTH || self.nodes.len() >= MAX_STACKS) {
            return self.child(OVERFLOW, call);
        }
        let child = self.nodes.len() as u32;
        self.nodes.push(Node {
            parent,
            depth: depth + 1,
            called_at,
            pc,
            ..Node::default()
        });
        self.children.insert((parent, call), child);
        self.first_children.entry((parent, pc)).or_insert(child);
        child
    }

    /// Whether a function is on a node's stack.
    fn is_within(&self, mut node: u32, pc: u64) -> bool {
        while node > OVERFLOW && self.nodes[node as usize].pc != pc {
            node = self.nodes[node as usize].parent;
        }
        node > OVERFLOW
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAIN: u64 = 0x100;
    const CALLEE: u64 = 0x200;

    #[test]
    fn costs_and_callees_go_beneath_their_sites() {
        let (mut profile, mut at) = (Profile::default(), Position::default());
        profile.call(&mut at, 0, MAIN);
        profile.enter_block(&mut at, 1, MAIN + 1, Time::from_cycles(5.0));
        for site in [MAIN + 1, MAIN + 2, MAIN + 2] {
            profile.call(&mut { at }, site, CALLEE);
        }
        let stacks = profile.routines(1).stacks;
        let row = |stack: &Stack| {
            (
                stack.parent,
                stack.function.unwrap().0,
                stack.calls,
                stack.cycles(),
            )
        };
        let expected = [
            (None, MAIN, 1, 0),
            (Some(0), MAIN + 1, 0, 5),
            (Some(1), CALLEE, 1, 0),
            (Some(0), MAIN + 2, 0, 0),
            (Some(3), CALLEE, 2, 0),
        ];
        assert_eq!(Vec::from_iter(stacks.iter().map(row)), expected);
    }

    #[test]
    fn recursion_from_two_sites_takes_one_stack_for_each_level() {
        fn recurse(profile: &mut Profile, mut at: Position, site: u64, levels: u32) {
            profile.call(&mut at, site, CALLEE);
            for site in [CALLEE + 1, CALLEE + 2].into_iter().filter(|_| levels > 1) {
                recurse(profile, at, site, levels - 1);
            }
        }
        let mut profile = Profile::default();
        recurse(&mut profile, Position::default(), 0, 10);
        let calls = profile
            .routines(1)
            .stacks
            .into_iter()
            .map(|stack| stack.calls);
        assert!(
            calls
                .filter(|&calls| calls > 0)
                .eq((0..10).map(|level| 1 << level))
        );
    }
}

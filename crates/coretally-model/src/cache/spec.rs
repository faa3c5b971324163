//! A plain description of caches, cores, chips and nodes.

use crate::CacheId;
use coretally_core::{ChipId, NodeId};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A forest of caches, with cores at its leaves and memory above its roots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HierarchySpec {
    /// The bytes in a line of every cache.
    pub line_size: u32,
    /// The caches, in any order. A [`CacheId`] is a position here.
    pub caches: Vec<CacheSpec>,
    /// The cores, in the order in which they get threads. A `CoreId` is a position here.
    pub cores: Vec<CoreSpec>,
    /// What a write does to other copies of its line.
    pub coherence: Coherence,
    /// Where pages go.
    pub placement: Placement,
}

impl HierarchySpec {
    /// Whether the fast path in `private.rs` applies. That needs full coherence, and LRU caches that
    /// are neither inclusive nor exclusive and have no prefetchers.
    pub(super) fn has_fast_path(&self) -> bool {
        let plain = (Replacement::Lru, Inclusion::Neither, Prefetcher::None);
        let is_plain = |c: &CacheSpec| (c.replacement, c.inclusion, c.prefetcher) == plain;
        self.coherence == Coherence::Full && self.caches.iter().all(is_plain)
    }
}

/// One cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheSpec {
    /// What reports call it.
    pub name: String,
    /// Its capacity in bytes.
    pub size: u64,
    /// The lines in each set.
    pub ways: u32,
    /// Where its misses go; `None` is memory.
    pub parent: Option<CacheId>,
    /// How its lines relate to its children's.
    pub inclusion: Inclusion,
    /// Which line a full set gives up.
    pub replacement: Replacement,
    /// Its hardware prefetcher.
    pub prefetcher: Prefetcher,
}

impl CacheSpec {
    /// An LRU cache that is neither inclusive nor exclusive, and has no prefetcher.
    pub fn new(name: impl Into<String>, size: u64, ways: u32, parent: Option<CacheId>) -> Self {
        Self {
            name: name.into(),
            size,
            ways,
            parent,
            inclusion: Inclusion::Neither,
            replacement: Replacement::Lru,
            prefetcher: Prefetcher::None,
        }
    }
}

/// One core. Its two caches may be the same, and SMT siblings may name the same ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CoreSpec {
    /// Its first-level cache for code.
    pub instruction_cache: CacheId,
    /// Its first-level cache for data.
    pub data_cache: CacheId,
    /// Its chip.
    pub chip: ChipId,
    /// Its node.
    pub node: NodeId,
}

/// What a write does to other copies of its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Coherence {
    /// Nothing.
    Off,
    /// As drcachesim does it. A write that misses some caches leaves the copies in their siblings
    /// alone, unless the directory snoops those. With two levels, this is the same as `Full`.
    Drcachesim,
    /// It removes every copy that is not on its own path to memory.
    Full,
}

/// How a cache's lines relate to its children's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Inclusion {
    /// It fills on a miss, and its evictions don't affect its children.
    Neither,
    /// A line that it evicts is removed from its children too.
    Inclusive,
    /// It holds only lines that its children have evicted.
    Exclusive,
}

/// Which line a full set gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Replacement {
    /// The least recently used.
    Lru,
    /// The least often used.
    Lfu,
    /// The oldest.
    Fifo,
    /// The first whose "recently used" bit is clear.
    BitPlru,
    /// The one whose next use is predicted to be farthest away.
    Rrip,
}

/// A cache's hardware prefetcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Prefetcher {
    /// Nothing.
    None,
    /// After a demand miss, the next line.
    NextLine,
}

/// Where pages go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// To the node of the core that touches them first.
    FirstTouch,
    /// To the node that is listed here for the core that touches them first.
    PerCore(Vec<NodeId>),
    /// To these nodes in turn, by page number.
    Interleave(Vec<NodeId>),
    /// To one node.
    Node(NodeId),
}

/// Why a hierarchy or a run can't be modelled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecError {
    /// The cache at fault, if it is one.
    pub cache: Option<CacheId>,
    /// What is wrong.
    pub message: String,
}

impl SpecError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self {
            cache: None,
            message: message.into(),
        }
    }
}

impl fmt::Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SpecError {}

impl Replacement {
    const ALL: [Self; 5] = [Self::Lru, Self::Lfu, Self::Fifo, Self::BitPlru, Self::Rrip];
}

impl fmt::Display for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lru => "LRU",
            Self::Lfu => "LFU",
            Self::Fifo => "FIFO",
            Self::BitPlru => "BIT_PLRU",
            Self::Rrip => "RRIP",
        })
    }
}

impl FromStr for Replacement {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let name = text.trim().to_ascii_uppercase().replace('-', "_");
        let policy = Self::ALL.into_iter().find(|p| p.to_string() == name);
        policy.ok_or_else(|| {
            SpecError::new(format!(
                "{text:?} is not a replacement policy; use LRU, LFU, FIFO, BIT_PLRU or RRIP"
            ))
        })
    }
}

impl FromStr for Prefetcher {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "none" => Ok(Self::None),
            "nextline" | "next-line" | "next_line" => Ok(Self::NextLine),
            _ => Err(SpecError::new(format!(
                "{text:?} is not a prefetcher; use nextline or none"
            ))),
        }
    }
}

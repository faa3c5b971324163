//! What the hierarchy tells a view.

use crate::{AccessKind, CacheId, Event, Place, ThreadId};
use coretally_core::{CpuId, NodeId};

/// The part of an access that lies in one cache line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Who made it.
    pub thread: ThreadId,
    /// The CPU that the thread was recorded on, if the source says.
    pub cpu: Option<CpuId>,
    /// The modelled core that ran it.
    pub place: Place,
    /// The instruction that made it.
    pub pc: u64,
    /// The first byte.
    pub address: u64,
    /// The number of bytes, all in one line.
    pub size: u32,
    /// Why it was made.
    pub kind: AccessKind,
}

/// Where an access found its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ServedBy {
    /// A cache on the core's own path to memory.
    Cache {
        /// 1 is the nearest.
        level: u8,
    },
    /// The dirty copy of another core. Only a coherent hierarchy has transfers.
    Transfer {
        /// Whether that core is on another chip.
        remote: bool,
        /// How many of the core's own cache levels the access missed.
        missed: u8,
    },
    /// Memory.
    Dram {
        /// The node that holds the page.
        home: NodeId,
        /// Whether that is not the core's own node.
        remote: bool,
        /// How many levels the access missed: all of them.
        missed: u8,
    },
}

impl ServedBy {
    /// How many levels of cache the access missed, from the first on.
    pub fn missed_levels(self) -> u8 {
        match self {
            Self::Cache { level } => level - 1,
            Self::Transfer { missed, .. } | Self::Dram { missed, .. } => missed,
        }
    }
}

/// A view of a run. Calls are static, so a method that is left empty costs nothing.
///
/// `()` observes nothing, a pair passes each call to both its observers, and an `Option` to the one
/// that it holds. For each event, `event` is called first. Then, for each line that the event
/// touches, come any calls of `miss`, `evict`, `fill` and `transfer`, and last `access`.
#[allow(unused_variables)]
pub trait Observer {
    /// Every event, in order. `counted` is false while skipping and warming up.
    #[inline(always)]
    fn event(&mut self, event: &Event, counted: bool) {}

    /// Each counted access of the program, line by line, instruction fetches included.
    #[inline(always)]
    fn access(&mut self, access: &Access, served: ServedBy) {}

    /// Each miss of a counted access, in every cache that it passes.
    #[inline(always)]
    fn miss(&mut self, cache: CacheId, access: &Access) {}

    /// An access takes its line from the dirty copy in this cache of another core.
    #[inline(always)]
    fn transfer(&mut self, source: CacheId, access: &Access) {}

    /// A last-level cache of this core fetches the line at this address, for an access or for the
    /// prefetcher. If the cache is exclusive, a line may be fetched again with no `evict` between.
    #[inline(always)]
    fn fill(&mut self, cache: CacheId, line_address: u64) {}

    /// The line at this address leaves a last-level cache. First-level copies may live on.
    #[inline(always)]
    fn evict(&mut self, cache: CacheId, line_address: u64) {}
}

impl Observer for () {}

/// Implements every method by passing it on to some inner observers.
macro_rules! forward {
    ($self:ident => $($each:expr),+) => {
        forward!(@one $self, [$($each),+] event(event: &Event, counted: bool));
        forward!(@one $self, [$($each),+] access(access: &Access, served: ServedBy));
        forward!(@one $self, [$($each),+] miss(cache: CacheId, access: &Access));
        forward!(@one $self, [$($each),+] transfer(source: CacheId, access: &Access));
        forward!(@one $self, [$($each),+] fill(cache: CacheId, line_address: u64));
        forward!(@one $self, [$($each),+] evict(cache: CacheId, line_address: u64));
    };
    (@one $self:ident, [$($each:expr),+] $method:ident($a:ident: $A:ty, $b:ident: $B:ty)) => {
        #[inline(always)]
        fn $method(&mut $self, $a: $A, $b: $B) {
            $(if let Some(observer) = $each {
                observer.$method($a, $b);
            })+
        }
    };
}

impl<A: Observer, B: Observer> Observer for (A, B) {
    forward!(self => Some(&mut self.0), Some(&mut self.1));
}

impl<T: Observer> Observer for Option<T> {
    forward!(self => self);
}

impl<T: Observer> Observer for &mut T {
    forward!(self => Some(&mut **self));
}

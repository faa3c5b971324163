//! The names of things, as types that can't be mixed up.

use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A modelled core, by its position in the hierarchy's list of cores.
    CoreId
}
id! {
    /// A modelled cache, by its position in the hierarchy's list of caches.
    CacheId
}
id! {
    /// A logical processor of the recorded machine, by its OS number.
    CpuId
}
id! {
    /// A processor package, by its OS number.
    ChipId
}
id! {
    /// A NUMA node, by its OS number.
    NodeId
}

impl CoreId {
    /// The position in the list of cores.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl CacheId {
    /// The position in the list of caches.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A thread of the recorded program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId {
    /// Its process.
    pub pid: u32,
    /// Its OS number.
    pub tid: u32,
}

/// A modelled core, and where it lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The core.
    pub core: CoreId,
    /// Its chip.
    pub chip: ChipId,
    /// Its node.
    pub node: NodeId,
}

//! Tells true sharing from false, by which bytes each CPU needed.
//!
//! A CPU *reloads* a line when it touches it after another CPU wrote to it. The reload is true
//! sharing if, before its next reload, the CPU touches a byte that another wrote and that it has
//! not yet seen. Otherwise the line moved for nothing: false sharing.

use crate::ids::Compact;
use coretally_core::CpuId;
use serde::{Deserialize, Serialize};

/// A kind of sharing is reported if it has at least one in this many reloads, and more than a
/// single one. So reading the results once, at the end of a run, does not turn `False` into `Both`.
const ONE_IN: u64 = 20;

/// Why a line moves between CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    /// They use the same bytes.
    True,
    /// They use different bytes, so padding would stop it.
    False,
    /// Some of each.
    Both,
    /// Access sizes are not known.
    Unknown,
}

/// How often CPUs came back to a line that another had written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reloads {
    /// They used what the other wrote.
    pub true_sharing: u64,
    /// They did not.
    pub false_sharing: u64,
}

impl Reloads {
    fn total(self) -> u64 {
        self.true_sharing.saturating_add(self.false_sharing)
    }

    pub(super) fn verdict(self) -> Sharing {
        let least = self
            .total()
            .div_ceil(ONE_IN)
            .max(if self.total() > 2 { 2 } else { 1 });
        let matters = |count: u64| count >= least;
        match (matters(self.true_sharing), matters(self.false_sharing)) {
            (true, true) => Sharing::Both,
            (true, false) => Sharing::True,
            (false, true) => Sharing::False,
            (false, false) => Sharing::Unknown,
        }
    }
}

impl std::iter::Sum for Reloads {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            true_sharing: sum.true_sharing.saturating_add(more.true_sharing),
            false_sharing: sum.false_sharing.saturating_add(more.false_sharing),
        })
    }
}

/// A CPU's first touch finds what set-up code wrote, which says little about the steady state.
#[derive(Clone, Copy)]
enum Visit {
    First,
    Later,
}

struct Sharer {
    cpu: Compact<CpuId>,
    /// The bytes that other CPUs have written since this one last used any of theirs.
    unseen: u64,
    /// The line's `version` at its latest access.
    version: u64,
    /// Its latest reload, while that is still counted as false sharing.
    needless: Option<Visit>,
}

/// Follows one line. A mask has one bit for each 64th of the line.
#[derive(Default)]
pub(super) struct Tracker {
    /// Sorted by CPU.
    sharers: Vec<Sharer>,
    written: u64,
    /// The number of stores so far.
    version: u64,
    /// Bytes already added to every other sharer's `unseen`, while one CPU has the line to itself.
    announced: u64,
    reloads: [Reloads; 2],
}

impl Tracker {
    #[inline]
    pub(super) fn touch(&mut self, cpu: CpuId, mask: u64, writes: bool) {
        let cpu = Compact::new(cpu);
        let (index, visit) = match self.sharers.binary_search_by_key(&cpu, |sharer| sharer.cpu) {
            Ok(index) => (index, Visit::Later),
            Err(index) => {
                let sharer = Sharer {
                    cpu,
                    unseen: self.written,
                    version: 0,
                    needless: None,
                };
                self.sharers.insert(index, sharer);
                (index, Visit::First)
            }
        };
        let sharer = &mut self.sharers[index];
        if sharer.version != self.version {
            self.reloads[visit as usize].false_sharing += 1;
            sharer.needless = Some(visit);
            self.announced = 0;
        }
        if sharer.unseen & mask != 0 {
            sharer.unseen = 0;
            self.announced = 0;
            if let Some(visit) = sharer.needless.take() {
                self.reloads[visit as usize].false_sharing -= 1;
                self.reloads[visit as usize].true_sharing += 1;
            }
        }
        self.version += u64::from(writes);
        sharer.version = self.version;
        if writes && mask & !self.announced != 0 {
            self.written |= mask;
            self.announced |= mask;
            for other in self.sharers.iter_mut().filter(|other| other.cpu != cpu) {
                other.unseen |= mask;
            }
        }
    }

    /// First visits count only for a line that no CPU came back to.
    pub(super) fn reloads(&self) -> Reloads {
        let [first, later] = self.reloads;
        if later.total() > 0 { later } else { first }
    }
}

//! What the command and the probe tell each other, as JSON files in a folder of their own.

use std::collections::BTreeMap;
use std::ops::Range;

use coretally_core::CpuId;
use coretally_core::NodeId;
use coretally_model::CoreId;
use coretally_model::cache::CacheReport;
use coretally_model::padding::Pad;
use coretally_model::timing::{Costs, Counts, MachineSpec, Overlap};
use coretally_model::views::blocks::BlocksReport;
use coretally_model::views::lines::LinesReport;
use coretally_model::views::routines::RoutinesReport;
use coretally_model::views::{Owner, OwnerId};
use serde::{Deserialize, Serialize};

/// The variable that names the folder. Without it, the probe does nothing.
pub const FOLDER_VARIABLE: &str = "CORETALLY_PROBE";
/// The file that holds the [`Setup`].
pub const SETUP_FILE: &str = "setup.json";
/// The file that holds the [`Outcome`], unless the program crashed.
pub const OUTCOME_FILE: &str = "outcome.json";
/// The file that holds the message of a fault in the probe itself.
pub const FAULT_FILE: &str = "fault.txt";

/// What to model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The caches, cores and nodes.
    pub machine: MachineSpec,
    /// The OS number of each core.
    pub cpus: Vec<CpuId>,
    /// The cores that the program may use, in the order in which they get new threads.
    pub spread: Vec<CoreId>,
    /// The nodes that take turns to get the pages that a core touches first. Without an entry, the
    /// nearest node gets them.
    pub homes: BTreeMap<CoreId, Vec<NodeId>>,
    /// The text of some files that describe the machine, by path.
    pub files: BTreeMap<String, String>,
    /// The functions in which threads wait for locks, sorted, at their addresses in the file.
    pub lock_paths: Vec<Range<u64>>,
    /// The size of each node whose size is known.
    pub node_bytes: BTreeMap<NodeId, u64>,
    /// What each step costs.
    pub costs: Costs,
    /// Which loads overlap.
    pub overlap: Overlap,
    /// Seeds the jitter and the program's hash tables.
    pub seed: u64,
    /// The cycles that the workers of a timed phase share between them.
    pub phase_cycles: u64,
    /// Whether a long set-up only places pages and warms the caches.
    pub skips_set_up: bool,
    /// The cycles that all threads together may run for.
    pub max_cycles: u64,
    /// Whether to record call stacks, basic blocks and all shared lines.
    pub in_detail: bool,
    /// The fields that get lines of their own.
    pub pads: Vec<Pad>,
}

/// What happened. Addresses are those of the running program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// Why the probe ended the program, if it did.
    pub stop: Option<Stop>,
    /// What was added to the addresses in the program's file.
    pub load_bias: u64,
    /// Whether another run would get the same addresses.
    pub is_repeatable: bool,
    /// Every thread, the main one first.
    pub threads: Vec<ThreadOutcome>,
    /// The latest clock, in cycles.
    pub elapsed_cycles: u64,
    /// What else the program was seen to do.
    pub facts: Facts,
    /// The waits for locks, the longest first.
    pub locks: Vec<(LockSite, LockWaits)>,
    /// The caches' counts.
    pub cache: CacheReport,
    /// The shared lines.
    pub lines: LinesReport,
    /// The heap allocations and stack frames that hold those lines.
    pub owners: BTreeMap<OwnerId, Owner>,
    /// The call stacks, if they were kept. A function's address is one inside it.
    pub routines: Option<RoutinesReport>,
    /// The basic blocks, if they were kept.
    pub blocks: Option<BlocksReport>,
    /// The JSON of each report and comparison that the library made.
    pub documents: Vec<String>,
    /// The set-up and then each phase, if the library measured any. `cache`, `lines`, `routines`
    /// and `blocks` above are then those of the last part.
    pub parts: Vec<Part>,
}

/// The measured windows of one phase of one arm, or the set-up, which is all the rest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// The phase's name, numbered if it is repeated. The set-up has none.
    pub phase: Option<String>,
    /// The arm's name, if the phase was part of a comparison.
    pub arm: Option<String>,
    /// The ops of all its windows.
    pub ops: u64,
    /// The loads and stores of the set-up that were not modelled, and are in no figure of this part.
    pub skipped_accesses: u64,
    /// What each thread did in this part, if anything.
    pub threads: Vec<ThreadOutcome>,
    /// The caches' counts.
    pub cache: CacheReport,
    /// The shared lines.
    pub lines: LinesReport,
    /// The call stacks, if they were kept.
    pub routines: Option<RoutinesReport>,
    /// The basic blocks, if they were kept.
    pub blocks: Option<BlocksReport>,
}

/// One thread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ThreadOutcome {
    /// Its number and name, for messages.
    pub name: String,
    /// The cycles for which it had a CPU.
    pub cycles: u64,
    /// What it did.
    pub counts: Counts,
}

/// Why the probe ended a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stop {
    /// Every thread waits for another.
    Deadlock(Vec<Waiter>),
    /// A thread is blocked in the real kernel, so no other thread can run.
    Blocked(Waiter),
    /// It has run for `max_cycles`.
    Limit,
}

/// A thread that waits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiter {
    /// Its number and name.
    pub thread: String,
    /// The call that it waits in.
    pub call: String,
    /// An address in each function that it is in, the innermost first.
    pub stack: Vec<u64>,
}

/// What a program did that may call for a warning.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Facts {
    /// Whether it asked how many CPUs it has.
    pub has_counted_cpus: bool,
    /// Whether it got any bytes from its standard input.
    pub has_read_input: bool,
    /// Whether input, a signal or another process ended one of its waits.
    pub was_woken_from_outside: bool,
}

/// A lock, and the code that waited for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LockSite {
    /// The lock's word.
    pub address: u64,
    /// What holds that.
    pub owner: Option<OwnerId>,
    /// An address in each function that the thread was in, the innermost first.
    pub calls: Vec<u64>,
}

/// The times that a lock was found taken.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LockWaits {
    /// How many there were.
    pub waits: u64,
    /// How long they took together.
    pub cycles: u64,
    /// How long the longest took.
    pub longest_cycles: u64,
}

impl LockWaits {
    /// Adds other waits to these.
    pub fn add(&mut self, other: &Self) {
        self.waits = self.waits.saturating_add(other.waits);
        self.cycles = self.cycles.saturating_add(other.cycles);
        self.longest_cycles = self.longest_cycles.max(other.longest_cycles);
    }
}

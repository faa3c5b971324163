//! The locks that threads waited for.

use coretally_core::text::{Outline, Table};
use coretally_core::units::{self, count, counted};
use coretally_model::views::lines::path;
use coretally_probe::protocol::LockWaits;
use coretally_trace::brief_source;
use serde::{Deserialize, Serialize};

const USUAL_LOCKS: usize = 8;
/// The first lock is always shown. The others need one part in this many of its time.
const MINOR_BELOW_ONE_IN: u64 = 100;

/// A lock, or all those of one name, such as a map's shards.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Lock {
    pub(crate) name: String,
    /// How many locks of this name were waited for.
    pub(crate) instances: usize,
    /// The source line that allocated them, if they are on the heap.
    pub(crate) allocated_at: Option<String>,
    /// The source line that waited longest, in the user's own code if there is one.
    pub(crate) caller: Option<String>,
    #[serde(flatten)]
    pub(crate) waits: LockWaits,
}

/// `locks` has the longest waits first.
pub(super) fn add_to(outline: &mut Outline, locks: &[Lock], ghz: f64) {
    let Some(first) = locks.first() else {
        return;
    };
    let least = first.waits.cycles / MINOR_BELOW_ONE_IN;
    let major = locks.iter().take_while(|lock| lock.waits.cycles >= least);
    let header = ["lock", "waits", "time waiting", "longest", "mostly at"];
    let mut table = Table::new(header).with_words([4]);
    let time = |cycles: u64| units::time(cycles as f64 / ghz);
    for lock in major.take(USUAL_LOCKS) {
        let name = path::brief(&lock.name);
        table.row([
            match lock.instances {
                ..=1 => name,
                many => format!("{name} ({many} locks)"),
            },
            count(lock.waits.waits),
            time(lock.waits.cycles),
            time(lock.waits.longest_cycles),
            lock.caller.as_deref().map_or("n/a".into(), brief_source),
        ]);
    }
    let others = locks.len() - table.rows.len();
    outline.heading("Locks");
    outline.text("The time is that of all threads together, spinning or asleep.");
    outline.table(table);
    if others > 0 {
        outline.text(format!(
            "--format json has {}.",
            counted(others, "more lock")
        ));
    }
}

//! Builds the results of the run.

use std::collections::BTreeSet;
use std::mem;

use coretally_model::CoreId;
use coretally_model::timing::Counts;
use coretally_model::views::lines::{Lines, Operation};

use super::{Simulator, Thread};
use crate::protocol::{Outcome, Part, Stop, ThreadOutcome};
use crate::scheduler::Tid;

/// A detailed run keeps every shared line if there are at most this many.
const MAX_LINES: usize = 2_000;

impl Simulator {
    /// The results. Call it only once: it consumes the record of shared lines.
    pub(crate) fn outcome(
        &mut self,
        stop: Option<Stop>,
        load_bias: u64,
        is_repeatable: bool,
    ) -> Outcome {
        let locks = self.finish_locks();
        let mut parts = self.finish_parts();
        let owned = parts.iter().flat_map(|part| part.lines.owned());
        let owners = owned
            .filter_map(|(_, owner)| owner)
            .chain(locks.iter().filter_map(|(site, _)| site.owner))
            .map(|id| (id, self.owners.describe(id, &self.allocations)))
            .collect();
        let last = match parts.len() {
            1 if parts[0].skipped_accesses == 0 => parts.remove(0),
            count => parts[count - 1].clone(),
        };
        let clocks = self.threads().map(|thread| thread.timed.clock);
        Outcome {
            stop,
            load_bias,
            is_repeatable,
            threads: self.threads().map(Thread::outcome).collect(),
            elapsed_cycles: clocks.max().unwrap_or_default().cycles(),
            owners,
            routines: last.routines,
            blocks: last.blocks,
            documents: mem::take(&mut self.documents),
            facts: self.facts,
            locks,
            cache: last.cache,
            lines: last.lines,
            parts,
        }
    }

    /// The views of the part that is being counted into.
    pub(super) fn finish_part(
        &mut self,
        threads: Vec<ThreadOutcome>,
        cores: BTreeSet<(Tid, CoreId)>,
    ) -> Part {
        let total = |of: fn(&Counts) -> u64| -> u64 {
            threads.iter().map(|thread| of(&thread.counts)).sum()
        };
        let (loads, stores) = (total(|c| c.loads), total(|c| c.stores));
        let atomics = total(|counts| counts.atomics);
        let mut lines = mem::replace(&mut self.lines, Lines::new(1));
        for (operation, all, n) in [(Operation::Load, loads, 0), (Operation::Store, stores, 1)] {
            let (private, missed) = (all - self.seen_by_lines[n], self.private_l2_hits[n]);
            lines.add_private_hits(operation, private - missed, missed);
        }
        let keeps_all = self.setup.in_detail && lines.shared_lines() <= MAX_LINES;
        let mut lines = lines.finish_live(keeps_all);
        for site in lines.lines.iter_mut().flat_map(|line| &mut line.sites) {
            site.data.address.0 = self.watch.real_address(site.data.address.0);
        }
        lines.summary.lines = self.machine.lines_touched();
        lines.summary.locked = Some(atomics);
        lines.complete_homes(|address| self.machine.hierarchy().home(address));

        let mut cache = self.machine.hierarchy().report();
        cache.mark_as_data_only();
        for (_, core) in cores {
            cache.cores[core.index()].threads += 1;
        }
        let levels = cache.caches.iter().map(|cache| cache.level).max();
        Part {
            phase: None,
            arm: None,
            ops: 0,
            skipped_accesses: 0,
            threads,
            routines: self
                .profile
                .as_ref()
                .map(|p| p.routines(levels.unwrap_or(1).into())),
            blocks: self.profile.as_ref().map(|profile| profile.blocks()),
            cache,
            lines,
        }
    }

    pub(super) fn deadlock(&self) -> Stop {
        let waiter = |thread: &Thread| Some(thread.waiter(thread.waits_in?));
        Stop::Deadlock(self.threads().filter_map(waiter).collect())
    }
}

//! Each core's counts, summed over the threads that ran on it. The library reads these.

use coretally_core::probe::Row;

use super::Simulator;
use crate::scheduler::Tid;

impl Simulator {
    /// By core, what all threads have done there while they were not excluded.
    pub(crate) fn core_totals(&mut self) -> &[Row] {
        for thread in (0..self.threads.len()).map(Tid) {
            if self.scheduler.is_live(thread) {
                self.add_to_core(thread);
            }
        }
        &self.core_totals
    }

    /// Keeps the running thread out of the cores' totals from now on, or lets it in again. Tells
    /// whether it was kept out before.
    pub(crate) fn set_excluded(&mut self, is_excluded: bool) -> bool {
        self.add_to_core(self.current.id);
        let was_excluded = std::mem::replace(&mut self.current.is_excluded, is_excluded);
        self.follow_part();
        was_excluded
    }

    /// Adds what a thread has done since the last call to the totals of its latest core. It must be
    /// called before the thread moves or ends.
    pub(super) fn add_to_core(&mut self, id: Tid) {
        let thread = self.thread_mut(id);
        let now = thread.totals();
        let before = std::mem::take(&mut thread.added_to_cores);
        if let Some(&core) = thread.cores.last().filter(|_| !thread.is_excluded) {
            self.core_totals[core.index()].add_between(&before, &now);
        }
        self.thread_mut(id).added_to_cores = now;
    }
}

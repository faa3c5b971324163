//! The time that threads spend waiting for locks, spinning or asleep.
//!
//! A Rust lock that is found taken calls a function of its own, its *slow path*. The first atomic
//! operation in that is on the lock's word, and the last one takes the lock. The wait is the time
//! between them. Other sleeps, such as those of an idle pool thread, are not lock waits.

use std::cmp::Reverse;
use std::mem;

use coretally_model::timing::Time;
use rustc_hash::FxHashMap;

use super::{Simulator, watch};
use crate::protocol::{LockSite, LockWaits};
use crate::scheduler::Tid;

/// How many callers are kept. They must reach through a library, to the program's own code.
const MAX_CALLS: usize = 24;
/// How many sites are reported one by one.
const MAX_SITES: usize = 4_096;

#[derive(Default)]
pub(super) struct Locks(FxHashMap<LockSite, LockWaits>);

/// A thread's wait in a slow path, which may have ended since its latest atomic operation.
pub(super) struct OpenWait {
    site: LockSite,
    /// The position of the slow path's frame, and the address that identifies its function.
    frame: (usize, u64),
    start: Time,
    latest: Time,
}

impl Locks {
    fn add(&mut self, site: LockSite, time: Time) {
        let cycles = time.cycles();
        self.0.entry(site).or_default().add(&LockWaits {
            waits: 1,
            cycles,
            longest_cycles: cycles,
        });
    }
}

impl Simulator {
    /// Call it after each atomic operation. `before` is the time at which that began.
    #[inline(always)]
    pub(crate) fn follow_lock(&mut self, pc: u64, address: u64, before: Time) {
        let paths = &self.setup.lock_paths;
        let is_near = matches!((paths.first(), paths.last()), (Some(a), Some(z)) if (a.start..z.end).contains(&pc));
        if is_near || self.current.lock_wait.is_some() {
            self.follow_slow_path(pc, address, before);
        }
    }

    #[cold]
    fn follow_slow_path(&mut self, pc: u64, address: u64, before: Time) {
        let thread = &mut *self.current;
        let now = thread.timed.clock;
        if let Some(wait) = &mut thread.lock_wait {
            let (depth, function) = wait.frame;
            if thread
                .frames
                .get(depth)
                .is_some_and(|frame| frame.pc == function)
            {
                wait.latest = now;
                return;
            }
            self.end_lock_wait(self.current.id);
        }
        if self.setup.lock_paths.iter().any(|path| path.contains(&pc))
            && let Some(frame) = self.current.frames.last()
        {
            let frame = (self.current.frames.len() - 1, frame.pc);
            self.current.lock_wait = Some(OpenWait {
                site: self.lock_site(pc, address),
                frame,
                start: before,
                latest: now,
            });
        }
    }

    fn end_lock_wait(&mut self, thread: Tid) {
        if let Some(wait) = self.thread_mut(thread).lock_wait.take() {
            self.locks.add(wait.site, wait.latest - wait.start);
        }
    }

    /// The running thread has waited since `start` for one of the C library's locks.
    pub(crate) fn waited_for_lock(&mut self, pc: u64, address: u64, start: Time) {
        let site = self.lock_site(pc, address);
        self.locks.add(site, self.current.timed.clock - start);
    }

    fn lock_site(&mut self, pc: u64, address: u64) -> LockSite {
        let callers = self
            .current
            .frames
            .iter()
            .rev()
            .map(|frame| frame.called_at);
        let thread = |id| watch::thread(&self.current, &self.threads, id);
        LockSite {
            address,
            calls: [pc].into_iter().chain(callers).take(MAX_CALLS).collect(),
            owner: self.owners.find(address, &self.allocations, thread),
        }
    }

    /// The sites with the longest waits first. The last has no calls if it stands for all others.
    pub(super) fn finish_locks(&mut self) -> Vec<(LockSite, LockWaits)> {
        (0..self.threads.len()).for_each(|id| self.end_lock_wait(Tid(id)));
        let mut sites = Vec::from_iter(mem::take(&mut self.locks.0));
        sites.sort_by_key(|(_, waits)| Reverse(waits.cycles));
        if sites.len() > MAX_SITES {
            let mut rest = LockWaits::default();
            sites
                .drain(MAX_SITES..)
                .for_each(|(_, waits)| rest.add(&waits));
            sites.push((LockSite::default(), rest));
        }
        sites
    }
}

//! The running thread's accesses.

use coretally_model::timing::{AtomicAccess, Grant, Time};
use coretally_model::{Access, AccessKind, ServedBy, ThreadId};

use super::{Simulator, watch};

/// An access, or the part of one that lies in one line.
#[derive(Clone, Copy)]
pub(crate) struct RawAccess {
    pub(crate) pc: u64,
    pub(crate) address: u64,
    pub(crate) size: u64,
    pub(crate) kind: AccessKind,
}

impl Simulator {
    /// Serves an access from the core's own caches, if it lies in one line that has never been
    /// shared. Nearly all accesses do.
    #[inline(always)]
    pub(crate) fn try_private_hit(
        &mut self,
        pc: u64,
        address: u64,
        size: u64,
        kind: AccessKind,
    ) -> bool {
        if self.is_skipping() {
            self.skip(address, size, kind);
            return true;
        }
        let (line, before) = (self.machine.line(address), self.current.timed.busy());
        if line == self.machine.line(address.wrapping_add(size - 1))
            && !self.machine.may_be_shared(line)
            && !self.is_watched()
            && let Some(hit) = self
                .machine
                .try_private(&mut self.current.timed, line, kind)
        {
            self.private_l2_hits[usize::from(kind.writes())] += u64::from(hit.missed);
            self.fast_path.allow_repeats(line, Some(hit.is_owned));
            self.profile_access(pc, kind, hit.served_by(), before);
            return true;
        }
        false
    }

    /// Like `try_private_hit`, for a line that may be shared but is not contended at the moment.
    pub(crate) fn try_uncontended_hit(&mut self, piece: RawAccess) -> bool {
        let (line, before) = (self.machine.line(piece.address), self.current.timed.busy());
        if !self.machine.is_contended(&self.current.timed, line)
            && let Some(hit) = self
                .machine
                .try_private(&mut self.current.timed, line, piece.kind)
        {
            self.record(&self.describe(piece), hit.served_by(), before);
            return true;
        }
        false
    }

    /// Waits until the access may queue for its line.
    pub(crate) fn approach(&mut self, piece: RawAccess) {
        self.machine
            .approach(&mut self.current.timed, piece.address, piece.kind);
    }

    /// Queues for the access's line, if another core holds it.
    pub(crate) fn request(&mut self, piece: RawAccess) -> Grant {
        self.machine
            .request(&mut self.current.timed, piece.address, piece.kind)
    }

    /// Serves an access within one line. `before` is the thread's busy time when it began to wait.
    pub(crate) fn serve(&mut self, piece: RawAccess, grant: Grant, before: Time) {
        let access = self.describe(piece);
        let timed = &mut self.current.timed;
        let (granted, counted) = (timed.busy(), timed.counts.transfer_cycles);
        let served = self.machine.access(timed, access, grant);
        timed.counts.transfer_cycles = match (served, grant) {
            (ServedBy::Transfer { .. }, _) | (_, Grant::Queued(_)) => {
                counted + (timed.busy() - before).cycles()
            }
            _ => timed.counts.transfer_cycles + (granted - before).cycles(),
        };
        self.record(&access, served, before);
        if served.missed_levels() > 0 {
            self.count_miss();
        }
    }

    /// Marks all lines clean. The next store to each must make it dirty, so it can't be a repeat.
    pub(crate) fn clean_caches(&mut self) {
        self.stop_skipping();
        self.fast_path.forbid_repeats();
        self.machine.clean_caches();
    }

    pub(crate) fn before_atomic(
        &mut self,
        mut access: AtomicAccess,
        has_pause: impl FnOnce() -> bool,
    ) {
        access.address = self.watch.padded_address(access.address);
        let delay = self
            .machine
            .before_atomic(&mut self.current.timed, access, has_pause);
        if delay > Time::ZERO {
            self.work(delay);
        }
    }

    pub(crate) fn line_size(&self) -> u64 {
        self.setup.machine.hierarchy.line_size.into()
    }

    fn describe(&self, piece: RawAccess) -> Access {
        let place = self.current.timed.place();
        Access {
            thread: ThreadId {
                pid: 0,
                tid: self.current.id.0 as u32,
            },
            cpu: Some(self.setup.cpus[place.core.index()]),
            place,
            pc: piece.pc,
            address: piece.address,
            size: piece.size as u32,
            kind: piece.kind,
        }
    }

    fn record(&mut self, access: &Access, served: ServedBy, before: Time) {
        let line = self.machine.line(access.address);
        let may_be_shared = self.machine.may_be_shared(line);
        let may_repeat = !may_be_shared && !self.is_watched();
        self.fast_path
            .allow_repeats(line, may_repeat.then_some(access.kind.writes()));
        let thread = |id| watch::thread(&self.current, &self.threads, id);
        let address = self.watch.real_address(access.address);
        let owner = || self.owners.find(address, &self.allocations, thread);
        self.lines
            .add_once_shared(access, served, may_be_shared, owner, || {
                self.current.calls()
            });
        self.seen_by_lines[usize::from(access.kind.writes())] += 1;
        self.profile_access(access.pc, access.kind, served, before);
    }

    #[inline(always)]
    fn profile_access(&mut self, pc: u64, kind: AccessKind, served: ServedBy, before: Time) {
        if let Some(profile) = &mut self.profile {
            let (is_atomic, time) = (
                kind == AccessKind::Atomic,
                self.current.timed.busy() - before,
            );
            profile.access(&mut self.current.position, pc, served, is_atomic, time);
        }
    }
}

//! Skips through a long set-up. The program runs as usual and its pages get their homes, but its
//! accesses are only logged. Before the next window opens, the end of the log warms the caches.

use coretally_model::AccessKind;
use coretally_model::cache::AccessLog;

use super::{RawAccess, Simulator};

/// Each stretch of set-up is modelled until it has had this many misses in the cores' own caches.
const MODELLED_MISSES: u64 = 50_000;

#[derive(Default)]
pub(super) struct Skipping {
    /// Only a program that measures with the library has a set-up.
    pub(super) is_allowed: bool,
    /// The misses since a window was last open.
    misses: u64,
    /// Present while it skips.
    log: Option<Box<AccessLog>>,
    /// Whether the fast path was enabled before that.
    had_fast_path: bool,
}

impl Simulator {
    #[inline(always)]
    pub(super) fn is_skipping(&self) -> bool {
        self.skipping.log.is_some()
    }

    /// Counts a miss, and starts to skip if the set-up has had enough of them.
    #[inline(always)]
    pub(super) fn count_miss(&mut self) {
        self.skipping.misses += 1;
        if self.skipping.misses >= MODELLED_MISSES
            && self.skipping.is_allowed
            && !self.parts.has_open_window()
            && !self.is_skipping()
        {
            self.start_skipping();
        }
    }

    #[cold]
    fn start_skipping(&mut self) {
        self.flush_tallies();
        self.skipping.log = Some(AccessLog::new(self.machine.hierarchy()).into());
        // The log must not depend on whether the run is a detailed one.
        let is_possible = self.allows_fast_path();
        self.skipping.had_fast_path =
            std::mem::replace(&mut self.fast_path.is_enabled, is_possible);
        self.change_mode();
    }

    /// Ends a stretch of set-up.
    pub(super) fn stop_skipping(&mut self) {
        self.skipping.misses = 0;
        if let Some(log) = self.skipping.log.take() {
            self.machine.warm_caches(*log);
            self.fast_path.is_enabled = self.skipping.had_fast_path;
            self.change_mode();
        }
    }

    fn change_mode(&mut self) {
        self.fast_path.forbid_repeats();
        self.follow_part();
        self.grant_blocks();
    }

    /// Logs an access of any size.
    #[inline(never)]
    pub(super) fn skip(&mut self, mut address: u64, size: u64, kind: AccessKind) {
        let (end, writes) = (address.saturating_add(size), kind.writes());
        while address < end {
            let piece = self.divert(RawAccess {
                pc: 0,
                address,
                size: end - address,
                kind,
            });
            address += piece.size;
            let (line, may_repeat) = (self.machine.line(piece.address), !self.is_watched());
            let timed = &mut self.current.timed;
            self.machine
                .add_repeats(timed, (!writes).into(), writes.into());
            timed.counts.atomics += u64::from(kind == AccessKind::Atomic);
            if let Some(log) = &mut self.skipping.log
                && !self.fast_path.is_repeat(line, writes)
            {
                self.machine.place_page(timed, piece.address);
                log.push(timed.place().core, line, writes);
                self.fast_path
                    .allow_repeats(line, may_repeat.then_some(writes));
            }
        }
    }
}

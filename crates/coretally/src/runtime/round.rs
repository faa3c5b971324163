//! Tells a run that it is one round of a comparison.

use std::cell::Cell;

use crate::machine::{Machine, page_use};

thread_local! {
    static CURRENT: Cell<Option<Round>> = const { Cell::new(None) };
}

/// A round is short unless it is given a length, and is not saved on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Its rate counts.
    Timed,
    /// Its rate does not count, and the pages that it uses are read back.
    Checked,
}

impl Round {
    /// Makes every run that `run` starts on this thread such a round.
    pub fn around<R>(self, run: impl FnOnce() -> R) -> R {
        struct Restore(Option<Round>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        if Machine::this().is_ok_and(|machine| machine.memory_nodes().count() > 1) {
            page_use::release_free_pages();
        }
        let _restore = Restore(CURRENT.replace(Some(self)));
        run()
    }

    pub(super) fn current() -> Option<Self> {
        CURRENT.get()
    }
}

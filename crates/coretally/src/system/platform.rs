//! The differences between a real machine and a modelled one, in clocks, threads and pages.
//!
//! The rest of the library asks this module for what it needs, and never asks which kind of machine
//! it runs on. `pmu::modelled` does the same for events.

use std::time::Duration;

use coretally_core::Source;

use super::probe::Model;
use super::{clock, instructions};

/// A clock that is cheap to read and runs at a fixed rate.
#[inline(always)]
pub(crate) fn ticks() -> u64 {
    match Model::current() {
        Some(model) => model.ticks(),
        None => instructions::ticks(),
    }
}

/// The rate of [`ticks`]. It is measured once, so it is always the same.
#[cfg(feature = "prometheus")]
pub(crate) fn ticks_per_second() -> f64 {
    static RATE: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| {
        // Of a few tries, the quickest was not interrupted.
        let read = || {
            let tries = [(); 5].map(|()| (clock::now_ns(), ticks(), clock::now_ns()));
            let quickest = tries.into_iter().min_by_key(|(from, _, to)| to - from);
            quickest.unwrap_or_default()
        };
        let start = read();
        std::thread::sleep(Duration::from_millis(2));
        let end = read();
        end.1.saturating_sub(start.1) as f64 * 1e9 / (end.0 - start.0) as f64
    });
    *RATE
}

/// The current core's cycles per nanosecond, if that can be found out.
pub(crate) fn core_ghz() -> Option<f64> {
    Model::current().map_or_else(clock::time_core_ghz, |model| Some(model.ghz()))
}

/// The source of times and of the program's own counts.
pub(crate) fn source() -> Source {
    Model::current().map_or(Source::Software, |_| Source::Modelled)
}

/// Whether the kernel schedules the threads, so that it can be asked what each is doing.
/// The model does that itself, and finds its own deadlocks.
pub(crate) fn has_kernel_threads() -> bool {
    Model::current().is_none()
}

/// Whether the kernel places the pages, so that they can end up on other nodes than was asked.
pub(crate) fn has_kernel_pages() -> bool {
    Model::current().is_none()
}

/// Whether a trial run says anything about the hardware.
pub(crate) fn runs_trials() -> bool {
    Model::current().is_none()
}

/// The longest that each of this many workers may run for, if there is a limit.
pub(crate) fn longest_phase(workers: usize) -> Option<Duration> {
    Model::current().map(|model| model.longest_phase(workers))
}

/// Hands a result to the `coretally model` that runs this program, if one does.
pub(crate) fn hand_over(json: &dyn Fn() -> String) {
    Model::current().inspect(|model| model.keep(json));
}

/// Tells the model that from now on, all that lies outside the phases is set-up.
pub(crate) fn announce_set_up() {
    Model::current().inspect(|model| model.set_phase(0));
}

/// Tells the model of a phase that is about to start, and returns the model's number for it.
pub(crate) fn announce_phase(name: &str) -> u64 {
    Model::current().map_or(0, |model| model.add_phase(name))
}

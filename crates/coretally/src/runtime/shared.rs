//! Reads the counters that chips share, once for all the workers of a window.

use std::collections::VecDeque;

use crate::counters::Events;
use crate::counters::shared::{PmuReadings, SharedCounters};

pub(super) struct SharedMeter {
    counters: SharedCounters,
    /// The workers that are still in the window.
    running: usize,
    windows: VecDeque<PmuReadings>,
}

impl SharedMeter {
    pub(super) fn new(events: &Events) -> Self {
        Self {
            counters: SharedCounters::open(events),
            running: 0,
            windows: VecDeque::new(),
        }
    }

    /// The last worker to arrive calls this, before it sets the time of the start.
    pub(super) fn start(&mut self, workers: usize) {
        self.running = workers;
        self.counters.start();
    }

    /// Each worker calls this after its window.
    pub(super) fn stop(&mut self) {
        self.running = self.running.saturating_sub(1);
        if self.running == 0 {
            self.windows.push_back(self.counters.stop());
        }
    }

    /// Takes the earliest window that is left.
    pub(super) fn take(&mut self) -> PmuReadings {
        self.windows.pop_front().unwrap_or_default()
    }
}

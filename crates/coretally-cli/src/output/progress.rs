//! A line on a terminal that says what is going on. It has no thread to disturb a measurement.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) struct Progress(ProgressBar);

impl Progress {
    /// For work that goes through named stages.
    pub(crate) fn stages() -> Self {
        let line = ProgressBar::new_spinner().with_style(ProgressStyle::default_spinner());
        Self(line.with_finish(ProgressFinish::AndClear))
    }

    pub(crate) fn stage(&self, name: &str) {
        self.0.set_message(name.to_owned());
    }
}

//! What `diff` needs to know about a result.

use std::collections::HashMap;
use std::fmt::Display;

use coretally::{Figure, Machine, Warning};

/// Figures with their names in JSON.
pub(crate) type Figures = Vec<(String, Figure)>;

/// For each subject and figure that is a ratio of two arms, the arm that it is relative to.
pub(crate) type Baselines = HashMap<(String, String), String>;

/// A result that `diff` can compare with another of the same kind.
pub(crate) trait Measured {
    /// The word for its subjects, such as `phase`.
    const SUBJECT: &'static str;
    /// The figure that the gate checks by default.
    const MAIN_FIGURE: &'static str;

    fn machine(&self) -> &Machine;

    /// The names and values of its settings and labels.
    fn conditions(&self) -> Vec<(String, String)>;

    /// Each subject with the figures that it lists, followed by any others that were `requested`.
    fn subjects(&self, requested: &[&str]) -> Vec<Subject>;

    fn warning_details(&self) -> &[Warning];

    /// Whether the measured program was built without optimisation.
    fn is_unoptimised(&self) -> bool;

    /// What went wrong in the run, so that its figures can't pass a gate.
    fn problems(&self) -> Vec<String> {
        Vec::new()
    }

    /// The figures that the gate checks by default.
    fn main_figures(&self) -> &'static str {
        Self::MAIN_FIGURE
    }

    /// How much more than the threshold a figure may rise by, when this is the old result.
    fn margin(&self, _subject: &str, _figure: &str) -> f64 {
        0.0
    }

    fn baselines(&self) -> Baselines {
        Baselines::new()
    }
}

/// Something that has figures, such as a phase, an arm or a role.
pub(crate) struct Subject {
    pub(crate) name: String,
    pub(crate) is_role: bool,
    pub(crate) figures: Figures,
}

impl Subject {
    pub(crate) fn new(name: String, figures: Figures) -> Self {
        Self {
            name,
            is_role: false,
            figures,
        }
    }

    /// This phase or arm, followed by its roles, which get names such as `get/reader`.
    pub(super) fn with_roles(
        self,
        roles: impl Iterator<Item = (impl Display, Figures)>,
    ) -> Vec<Self> {
        let mut subjects = Vec::from_iter(roles.map(|(role, figures)| Self {
            name: format!("{}/{role}", self.name),
            is_role: true,
            figures,
        }));
        subjects.insert(0, self);
        subjects
    }
}

/// Adds to `listed` each requested figure that `find` knows, unless it is there already.
pub(super) fn with_requested(
    listed: impl IntoIterator<Item = (String, Figure)>,
    requested: &[&str],
    find: impl Fn(&str) -> Option<(String, Figure)>,
) -> Figures {
    let mut figures = Vec::from_iter(listed);
    for (name, figure) in requested.iter().filter_map(|name| find(name)) {
        if figures.iter().all(|(known, _)| *known != name) {
            figures.push((name, figure));
        }
    }
    figures
}

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Phase;
use super::readings::PhaseReadings;
use crate::machine::{Machine, NodeId};

/// The results of a run. It prints as text, and serializes to and from JSON.
#[derive(Clone, Debug)]
pub struct Report {
    pub(super) context: Context,
    pub(super) phases: Vec<Phase>,
    pub(super) warnings: Vec<String>,
}

/// Where and how a run was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Context {
    pub(crate) machine: Machine,
    pub(crate) settings: Vec<Setting>,
    /// What the workers said about their workload.
    pub(crate) labels: BTreeMap<String, String>,
    /// Each node's free bytes before any worker started.
    pub(crate) free_before: BTreeMap<NodeId, u64>,
}

/// A setting as the run used it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub(crate) name: String,
    pub(crate) value: String,
}

impl Report {
    /// Adds the warnings that the readings give to those that the run gave.
    pub(crate) fn new(
        context: Context,
        phases: Vec<PhaseReadings>,
        mut warnings: Vec<String>,
    ) -> Self {
        let phases: Vec<_> = phases.into_iter().map(Phase::new).collect();
        warnings.extend(
            phases
                .iter()
                .flat_map(|phase| phase.warnings(&context.machine)),
        );
        Self {
            context,
            phases,
            warnings,
        }
    }

    /// The phase of this name; the last one, if the name was used again.
    pub fn phase(&self, name: &str) -> Option<&Phase> {
        self.phases.iter().rfind(|phase| phase.name() == name)
    }

    /// All phases, in the order in which they ran.
    pub fn phases(&self) -> &[Phase] {
        &self.phases
    }

    /// What could not be applied, and what makes a figure doubtful. The text ends with them.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

//! The result, as plain data.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::Verdict;
use crate::figure::Figure;
use crate::machine::{ChipId, Machine};
use crate::report::Setting;
use crate::report::kind::Kind;

/// What [`compare`](crate::compare()) found. It prints as text, and serializes to and from JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    #[serde(deserialize_with = "known_kind")]
    pub(super) kind: String,
    #[serde(deserialize_with = "known_version")]
    pub(super) version: u64,
    pub(super) phase: String,
    /// The role that was judged, if not all workers were.
    #[serde(default)]
    pub(super) role: Option<String>,
    pub(super) arms: Vec<Arm>,
    /// None on a modelled machine, whose intervals are ranges.
    pub(super) confidence: Option<f64>,
    pub(super) margin: f64,
    pub(super) elapsed_ns: u64,
    pub(super) ending: Ending,
    pub(super) warnings: Vec<String>,
    pub(super) machine: Machine,
}

#[doc(hidden)]
impl Kind for Comparison {
    const KIND: &'static str = "compare";
    const VERSION: u64 = 1;
}

/// Why there were no more rounds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Ending {
    Tight,
    Budget,
    Refused,
    Modelled,
}

/// How one arm of a [`Comparison`] did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arm {
    pub(super) name: String,
    pub(super) speedup: f64,
    pub(super) low: f64,
    pub(super) high: f64,
    pub(super) verdict: Verdict,
    pub(super) refusal: Option<String>,
    pub(super) threads: usize,
    pub(super) efficiency: Option<f64>,
    pub(super) figures: BTreeMap<String, Figure>,
    pub(super) chips: Vec<ChipFigures>,
    #[serde(default)]
    pub(super) roles: Vec<RoleFigures>,
    pub(super) settings: Vec<Setting>,
    pub(super) labels: BTreeMap<String, String>,
    /// Each round's ops per second, in the order in which they ran.
    pub(super) rounds: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ChipFigures {
    pub(super) chip: ChipId,
    pub(super) figures: BTreeMap<String, Figure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RoleFigures {
    pub(super) role: String,
    pub(super) figures: BTreeMap<String, Figure>,
}

fn known_kind<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let kind = String::deserialize(deserializer)?;
    Comparison::check(&kind, Comparison::VERSION).map_err(D::Error::custom)?;
    Ok(kind)
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let version = u64::deserialize(deserializer)?;
    Comparison::check(Comparison::KIND, version).map_err(D::Error::custom)?;
    Ok(version)
}

impl Comparison {
    /// The phase that was compared.
    pub fn phase(&self) -> &str {
        &self.phase
    }

    /// The arms, in the order given. The first is the baseline.
    pub fn arms(&self) -> &[Arm] {
        &self.arms
    }

    /// The first arm of this name.
    pub fn arm(&self, name: &str) -> Option<&Arm> {
        self.arms.iter().find(|arm| arm.name == name)
    }

    /// Placements that did not hold or came to the same thing, and what else makes a figure
    /// doubtful. The text ends with them.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The comparison as indented JSON, with every round's rate.
    pub fn to_json(&self) -> String {
        // Only a map whose keys are not text or numbers can fail, and a comparison has none.
        serde_json::to_string_pretty(self).unwrap_or_default()
    }

    pub(crate) fn role(&self) -> Option<&str> {
        self.role.as_deref()
    }

    pub(crate) fn machine(&self) -> &Machine {
        &self.machine
    }
}

impl Arm {
    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its ops per second over the first arm's; of one role, if [one was set](crate::Compare::role).
    pub fn speedup(&self) -> f64 {
        self.speedup
    }

    /// The lower end of the speed-up's interval. All arms' intervals hold together with 95%
    /// confidence. On a modelled machine, an interval is the range of the rounds' ratios.
    pub fn low(&self) -> f64 {
        self.low
    }

    /// The upper end of the speed-up's interval.
    pub fn high(&self) -> f64 {
        self.high
    }

    /// What the interval shows.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Why it has no verdict, if its placement or the first arm's did not hold.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// A [figure](crate::Phase::figure) that its median round's report lists for all cores, such
    /// as `cycles_per_op`, but none of a region. Two more go from 0 to 1: `remote_page_share`, of
    /// the pages in use, and `cross_chip_dram_share`, of the DRAM traffic.
    pub fn figure(&self, name: &str) -> Figure {
        self.figures.get(name.trim()).cloned().unwrap_or_else(|| {
            let known = Vec::from_iter(self.figures.keys().map(String::as_str)).join(", ");
            Figure::unavailable(format!("an arm has no figure {name:?}; it has {known}"))
        })
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// The speed-up over the ideal one, where the arms differ in their numbers of threads.
    pub(crate) fn efficiency(&self) -> Option<f64> {
        self.efficiency
    }

    /// Its settings, then what its workers said about their workload.
    pub(crate) fn conditions(&self) -> Vec<(String, String)> {
        let settings = (self.settings.iter()).map(|s| (s.name.clone(), s.value.clone()));
        settings.chain(self.labels.clone()).collect()
    }

    pub(crate) fn figures(&self) -> &BTreeMap<String, Figure> {
        &self.figures
    }

    pub(crate) fn roles(&self) -> impl Iterator<Item = (&str, &BTreeMap<String, Figure>)> {
        self.roles.iter().map(|row| (&*row.role, &row.figures))
    }

    pub(crate) fn chips(&self) -> impl Iterator<Item = (ChipId, &BTreeMap<String, Figure>)> {
        self.chips.iter().map(|row| (row.chip, &row.figures))
    }
}

//! What is kept of an arm's rounds.

use std::collections::BTreeMap;

use super::comparison::{ChipFigures, RoleFigures};
use crate::figure::Figure;
use crate::report::placement::Check;
use crate::report::{Phase, Report};

pub(super) const RATE: &str = "ops_per_second";
pub(super) const CYCLES: &str = "cycles_per_op";
pub(super) const DRAM: &str = "dram_gib_per_second";
pub(super) const CROSS_CHIP: &str = "cross_chip_dram_share";
pub(super) const REMOTE_PAGES: &str = "remote_page_share";

/// One timed round.
pub(super) struct Sample {
    pub(super) rate: f64,
    pub(super) figures: BTreeMap<String, Figure>,
    pub(super) chips: Vec<ChipFigures>,
    pub(super) roles: Vec<RoleFigures>,
    pub(super) warnings: Vec<String>,
    /// Whether it was modelled, and cores fought over lines.
    pub(super) is_contended: bool,
}

impl Sample {
    /// `judged` is the part of the phase whose rate counts. `None` if that ran no op.
    pub(super) fn of(report: &Report, phase: &Phase, judged: &Phase) -> Option<Self> {
        let on_chip = |chip| {
            let part = phase.chip(chip);
            let figures = [RATE, CYCLES, DRAM].map(|name| (name.into(), part.figure(name)));
            let figures = figures.into();
            ChipFigures { chip, figures }
        };
        let of_role = |(role, part): (String, Phase)| RoleFigures {
            role,
            figures: part.own_figures().collect(),
        };
        let crossing = phase.cross_chip_dram_share(&report.context().machine);
        let crossing = (
            CROSS_CHIP.into(),
            crossing.unwrap_or_else(Figure::unavailable),
        );
        Some(Self {
            rate: judged.figure(RATE).value().filter(|&rate| rate > 0.0)?,
            figures: phase.own_figures().chain([crossing]).collect(),
            chips: phase.chips().into_iter().map(on_chip).collect(),
            roles: phase.roles().into_iter().map(of_role).collect(),
            warnings: report.warnings().to_vec(),
            is_contended: super::modelled::is_contended(phase),
        })
    }
}

pub(super) struct Tally {
    pub(super) name: String,
    /// Its first round, for the machine and the settings.
    pub(super) first: Report,
    /// The worst that any round's pages showed.
    pub(super) check: Check,
    pub(super) samples: Vec<Sample>,
}

impl Tally {
    pub(super) fn rates(&self) -> Vec<f64> {
        self.samples.iter().map(|sample| sample.rate).collect()
    }

    /// The round of the median rate. Its figures belong together, which medians of each would not.
    pub(super) fn typical(&self) -> &Sample {
        let mut samples = Vec::from_iter(&self.samples);
        samples.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        samples[samples.len() / 2]
    }
}

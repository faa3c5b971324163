//! The parts of a modelled run: each phase of each arm, and the set-up.

use anyhow::Result;
use coretally_core::text::{self, Outline, Table};
use coretally_core::units::{count, counted};
use coretally_model::views::lines::LinesReport;
use coretally_probe::protocol::Part;

use super::ModelledRun;
use super::summary::COUNTS;
use crate::failure::wrong_usage;

/// What `--phase` calls everything outside the measured windows.
const SET_UP: &str = "set-up";
/// The summary shows the contended cache lines of this many phases.
const USUAL_PARTS: usize = 3;

/// Chooses one part of a modelled run.
#[derive(clap::Args, Default, PartialEq)]
pub(crate) struct PartFlags {
    /// Of a modelled program that uses the library, show this phase, or `set-up` for all that was
    /// not measured
    #[arg(long, value_name = "NAME")]
    phase: Option<String>,
    /// Of a modelled comparison, show this arm
    #[arg(long, value_name = "NAME")]
    arm: Option<String>,
}

impl PartFlags {
    pub(crate) fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// An error if a part was chosen. `input` is something that has none.
    pub(crate) fn refuse(&self, input: impl std::fmt::Display) -> Result<()> {
        match self.is_given() {
            true => Err(wrong_usage(format!(
                "{input} has no parts to choose from; --phase and --arm are for a modelled run of \
                 a program that measures phases with the library"
            ))),
            false => Ok(()),
        }
    }

    /// What a flag leaves open is the last phase, and the first arm that has it.
    fn find<'a>(&self, parts: &'a [Part]) -> Result<&'a Part> {
        let matching = Vec::from_iter(parts.iter().filter(|part| {
            self.phase.as_ref().is_none_or(|name| name == phase(part))
                && (self.arm.is_none() || self.arm == part.arm)
        }));
        let last = matching.last().map(|part| &part.phase);
        let found = matching.iter().find(|part| Some(&part.phase) == last);
        found
            .copied()
            .ok_or_else(|| wrong_usage(format!("this run has no such part; {}", choices(parts))))
    }
}

impl ModelledRun {
    /// The run as if it had consisted of the part that the flags choose, if it has parts.
    pub(crate) fn choose(self, flags: &PartFlags) -> Result<Self> {
        if self.parts.is_empty() {
            return flags.refuse(self.command.join(" ")).map(|()| self);
        }
        Ok(self.only(flags.find(&self.parts)?))
    }

    /// Like `choose`, but with no flags the run keeps all its parts.
    pub(crate) fn choose_if_asked(self, flags: &PartFlags) -> Result<Self> {
        match flags.is_given() {
            true => self.choose(flags),
            false => Ok(self),
        }
    }

    /// The name, the ops, the cache lines and the number of threads of each measured phase.
    pub(crate) fn phases(&self) -> Vec<(String, u64, &LinesReport, usize)> {
        let chosen = self.phase.clone();
        let chosen = chosen.map(|(name, ops)| (name, ops, &self.lines, self.threads.len()));
        let parts = self.parts.iter();
        let all = parts
            .filter_map(|part| Some((label(part)?, part.ops, &part.lines, part.threads.len())));
        all.chain(chosen).collect()
    }

    /// The run as if it had consisted of one part.
    fn only(&self, part: &Part) -> Self {
        let (scope, part) = (
            format!(" This covers {}; {}.", title(part), choices(&self.parts))
                + &String::from_iter(skipped(part).map(|note| format!(" {note}"))),
            part.clone(),
        );
        Self {
            phase: label(&part).map(|label| (label, part.ops)),
            threads: part.threads,
            lines: part.lines,
            cache: part.cache,
            routines: part.routines,
            blocks: part.blocks,
            parts: Vec::new(),
            scope,
            ..self.clone()
        }
    }

    /// Adds a row for each part, and the contended cache lines of the phases that have most
    /// transfers.
    pub(super) fn add_parts(&self, outline: &mut Outline) {
        outline.table(table(&self.parts));
        for note in self.parts.iter().filter_map(skipped) {
            outline.text(note);
        }
        let mut phases = Vec::from_iter(self.parts.iter().filter(|part| part.phase.is_some()));
        phases.sort_by_key(|part| std::cmp::Reverse(part.lines.summary.counts.transfers()));
        for part in phases.iter().take(USUAL_PARTS) {
            let first = outline.parts.len();
            self.only(part).add_lines(outline);
            if let Some(text::Part::Heading(heading, _)) = outline.parts.get_mut(first) {
                *heading += &format!(", in {}", title(part));
            }
        }
        outline.text(format!("For one part in full, {}.", choices(&self.parts)));
    }
}

fn table(parts: &[Part]) -> Table {
    let titles = COUNTS.map(|(title, _)| title);
    let header = ["phase", "arm", ""].into_iter().chain(titles);
    let mut table = Table::new(header.chain(["DRAM bytes"])).with_words([1]);
    for part in parts {
        let names = [
            phase(part).into(),
            part.arm.clone().unwrap_or_default(),
            counted(part.threads.len(), "thread"),
        ];
        let counts = COUNTS.map(|(_, of)| {
            let each = part.threads.iter().map(|thread| of(&thread.counts));
            each.fold(0, u64::saturating_add)
        });
        let figures = counts.into_iter().chain([part.cache.dram_bytes()]);
        table.row(names.into_iter().chain(figures.map(count)));
    }
    table.without_empty_columns()
}

fn skipped(part: &Part) -> Option<String> {
    (part.skipped_accesses > 0).then(|| {
        format!(
            "Another {} loads and stores of the set-up only placed pages and warmed the caches; \
             `coretally model --whole` models them too.",
            count(part.skipped_accesses)
        )
    })
}

fn phase(part: &Part) -> &str {
    part.phase.as_deref().unwrap_or(SET_UP)
}

/// A phase's name in `diff`.
fn label(part: &Part) -> Option<String> {
    let arm = part.arm.as_ref().map(|arm| format!(" in {arm}"));
    Some(part.phase.clone()? + &arm.unwrap_or_default())
}

fn title(part: &Part) -> String {
    match (&part.phase, &part.arm) {
        (Some(phase), Some(arm)) => format!("the phase {phase:?} of the arm {arm:?}"),
        (Some(phase), None) => format!("the phase {phase:?}"),
        (None, _) => "the set-up".into(),
    }
}

fn choices(parts: &[Part]) -> String {
    let list = |of: fn(&Part) -> Option<&str>| {
        let mut names = Vec::new();
        for name in parts.iter().filter_map(of).map(|name| format!("{name:?}")) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names.join(", ")
    };
    let phases = format!("--phase takes {}", list(|part| Some(phase(part))));
    match list(|part| part.arm.as_deref()) {
        arms if arms.is_empty() => phases,
        arms => format!("{phases}, and --arm takes {arms}"),
    }
}

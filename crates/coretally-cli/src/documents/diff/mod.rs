//! The result of `diff`.

pub(crate) mod changes;
pub(crate) mod contention;
pub(crate) mod gate;
mod runs;

use coretally::Figure;
use coretally_core::Warnings;
use coretally_core::text::csv::cell;
use coretally_core::text::{Outline, Part, Section, Table};
use coretally_core::units::number;
use coretally_pages::Picture;
use coretally_pages::charts::{Axis, Lane, Shape, Tone, lanes};
use coretally_pages::labels::sources;
use serde::Serialize;

use self::changes::Change;
use self::gate::Gate;
use crate::output::Document;

#[derive(Serialize)]
pub(crate) struct Difference {
    pub(crate) kind: &'static str,
    pub(crate) version: u32,
    pub(crate) old: String,
    pub(crate) new: String,
    /// The number of old runs, and of new ones.
    pub(crate) runs: [usize; 2],
    #[serde(skip)]
    pub(crate) is_modelled: bool,
    /// What follows the tables, to explain a failure.
    #[serde(skip)]
    pub(crate) explanation: Outline,
    pub(crate) changes: Vec<Change>,
    pub(crate) gate: Option<Gate>,
    #[serde(flatten)]
    pub(crate) warnings: Warnings,
}

impl Difference {
    /// The changes to show, grouped by subject. A figure that is zero or missing in both files
    /// appears only in JSON and CSV.
    fn shown(&self) -> impl Iterator<Item = (&str, Vec<&Change>)> {
        let is_nonzero = |figure: &Figure| figure.value().is_some_and(|value| value != 0.0);
        let subjects = self.changes.chunk_by(|a, b| a.subject == b.subject);
        subjects.map(move |changes| {
            let shown = changes.iter().filter(|change| {
                is_nonzero(&change.old) || is_nonzero(&change.new) || change.passed.is_some()
            });
            (changes[0].subject.as_str(), shown.collect())
        })
    }
}

impl Document for Difference {
    const CSV: Option<fn(&Self) -> Table> = Some(tidy);
    const TITLE: &'static str = "Changes";

    fn outline(&self) -> Outline {
        let mut outline = Outline::default();
        outline.text(format!("From {} to {}.", self.old, self.new));
        outline.text(match self.runs {
            [old, new] if old.min(new) > 1 => format!(
                "The values are means of {old} old and {new} new runs. With 95% confidence, all \
                 intervals of one figure hold, if the old and the new runs were made in turn."
            ),
            _ if self.is_modelled => {
                "Both runs are modelled, so they do not depend on how busy the \
                                      machine was."
                    .into()
            }
            _ => "A single run gives no confidence interval, so any change may be noise. For \
                  intervals, give a folder of several runs for each side."
                .into(),
        });
        self.gate
            .iter()
            .flat_map(Gate::sentences)
            .for_each(|sentence| outline.text(sentence));
        for (at, (subject, changes)) in self.shown().enumerate() {
            outline.section(Section::Item(at), subject);
            let header = ["", "old", "new", "change", "interval", "source", "gate"];
            let mut table = Table::new(header).with_words([5, 6]);
            for change in changes {
                table.row([
                    change.figure.clone(),
                    change.old.cell(),
                    change.new.cell(),
                    signed_percent(change),
                    change.interval.map(interval_cell).unwrap_or_default(),
                    change.source(),
                    gate_cell(change).into(),
                ]);
            }
            outline.table(table.without_empty_columns());
        }
        // Its sections lose their keys, which would draw this document's charts there.
        outline
            .parts
            .extend(self.explanation.parts.iter().map(|part| match part {
                Part::Heading(text, _) => Part::Heading(text.clone(), None),
                other => other.clone(),
            }));
        outline
    }

    fn pictures(&self) -> Vec<Picture> {
        let picture = |(at, (_, mut changes)): (usize, (_, Vec<&Change>))| {
            changes.retain(|change| change.change.is_some());
            let source = sources(changes.iter().flat_map(|change| [&change.old, &change.new]))?;
            let axis = Axis::exactly(
                changes
                    .iter()
                    .map(|change| percent(change))
                    .chain([-5.0, 5.0]),
            );
            let rows = Vec::from_iter(changes.into_iter().map(lane));
            let drawing = lanes(&rows, &axis.with_suffix("%"), Some(0.0));
            let picture = Picture::new("Change from old to new", source, drawing);
            Some(picture.in_section(Section::Item(at)))
        };
        self.shown().enumerate().filter_map(picture).collect()
    }

    fn warnings(&self) -> &[String] {
        self.warnings.texts()
    }
}

/// A bar is coloured only if the gate checks it, because nothing else tells a change from noise.
fn lane(change: &Change) -> Lane {
    let bar = Shape::Bar(percent(change).min(0.0), percent(change).max(0.0));
    let tone = match change.passed {
        None => Tone::Muted,
        Some(true) => Tone::Plain,
        Some(false) => Tone::Bad,
    };
    let interval = change
        .interval
        .map(|(low, high)| Shape::Interval(low * 100.0, high * 100.0));
    let tooltip = format!("from {} to {}", change.old, change.new);
    Lane::new(&change.figure, signed_percent(change))
        .tone(tone)
        .marks(
            [bar]
                .into_iter()
                .chain(interval)
                .map(|shape| (shape, tooltip.clone())),
        )
}

fn percent(change: &Change) -> f64 {
    change.change.unwrap_or(0.0) * 100.0
}

fn signed_percent(change: &Change) -> String {
    change
        .change
        .map_or("n/a".into(), |_| format!("{:+.1}%", percent(change)))
}

fn interval_cell((low, high): (f64, f64)) -> String {
    format!(
        "{:+.1}% to {}%",
        low * 100.0,
        match high * 100.0 {
            huge @ 1e4.. => format!("+{}", number(huge)),
            high => format!("{high:+.1}"),
        }
    )
}

fn gate_cell(change: &Change) -> &'static str {
    match change.passed {
        None => "",
        Some(true) if change.unclear => "unclear",
        Some(true) => "passed",
        Some(false) => "failed",
    }
}

fn tidy(difference: &Difference) -> Table {
    let mut table = Table::new([
        "subject",
        "figure",
        "old",
        "new",
        "change",
        "source",
        "gate",
        "change_low",
        "change_high",
    ]);
    for change in &difference.changes {
        table.row([
            change.subject.clone(),
            change.figure.clone(),
            cell(change.old.value()),
            cell(change.new.value()),
            cell(change.change),
            change.source(),
            gate_cell(change).into(),
            cell(change.interval.map(|(low, _)| low)),
            cell(change.interval.map(|(_, high)| high)),
        ]);
    }
    table
}

//! Pairs the figures of two results, and notices what else differs between them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use coretally::Figure;
use coretally::internal::FigureExt;
use coretally::internal::units::size;
use serde::Serialize;

use crate::documents::Measured;
use crate::failure::wrong_usage;

/// One figure of one subject, such as a phase.
#[derive(Serialize)]
pub(super) struct Change {
    pub(super) subject: String,
    pub(super) figure: String,
    pub(super) old: Figure,
    pub(super) new: Figure,
    /// New over old, less 1.
    pub(super) change: Option<f64>,
    /// Whether it passed the gate, if that watches it.
    pub(super) passed: Option<bool>,
}

impl Change {
    pub(super) fn more_is_better(&self) -> bool {
        more_is_better(&self.figure)
    }

    pub(super) fn values(&self) -> Option<(f64, f64)> {
        self.old.value().zip(self.new.value())
    }

    /// Both sources, where they differ.
    pub(super) fn source(&self) -> String {
        let mut sources = Vec::from_iter([&self.old, &self.new].map(kind_of_count));
        sources.retain(|source| !source.is_empty());
        sources.dedup();
        sources.join(", then ")
    }
}

/// Its provenance, without a scaled counter's share, which differs from run to run.
fn kind_of_count(figure: &Figure) -> String {
    match (figure.share(), figure.source()) {
        (Some(_), Some(source)) => source.to_string(),
        _ => figure.provenance(),
    }
}

/// Every figure of either result, in the old one's order.
pub(super) fn between<T: Measured>(old: &T, new: &T, only: &[String]) -> Result<Vec<Change>> {
    let subjects = |result: &T| {
        let subjects = result.subjects().into_iter();
        Vec::from_iter(subjects.map(|subject| (subject.name, subject.figures)))
    };
    let mut subjects = paired(subjects(old), subjects(new));
    let names = Vec::from_iter(subjects.iter().map(|(name, ..)| name.as_str()));
    if let Some(unknown) = only.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(wrong_usage(format!(
            "neither file has the {} {unknown:?}; give --only one of {names:?}",
            T::SUBJECT
        )));
    }
    subjects.retain(|(name, ..)| only.is_empty() || only.contains(name));

    let mut changes = Vec::new();
    for (subject, old, new) in subjects {
        for (figure, old, new) in paired(old.unwrap_or_default(), new.unwrap_or_default()) {
            let absent = |file| Figure::unavailable(format!("the {file} file does not have it"));
            let (old, new) = (old.unwrap_or(absent("old")), new.unwrap_or(absent("new")));
            let change = (old.value().zip(new.value()))
                .map(|(old, new)| {
                    if old == new {
                        0.0
                    } else {
                        (new - old) / old.abs()
                    }
                })
                .filter(|change| change.is_finite());
            changes.push(Change {
                subject: subject.clone(),
                figure,
                old,
                new,
                change,
                passed: None,
            });
        }
    }
    Ok(changes)
}

/// Whatever besides the code could explain a change.
pub(super) fn doubts<T: Measured>(old: &T, new: &T, changes: &[Change]) -> Vec<String> {
    let mut doubts = Vec::new();
    let machines = [old, new].map(|result| {
        let machine = result.machine();
        let caches = machine.cache_bytes(&machine.cpus.iter().map(|cpu| cpu.id).collect());
        match caches {
            0 => machine.summary(),
            _ => format!("{}, {} of cache", machine.summary(), size(caches as f64)),
        }
    });
    if machines[0] != machines[1] {
        doubts.push(format!(
            "the machines differ: the old is {:?}, the new {:?}",
            machines[0], machines[1]
        ));
    }
    for (name, old, new) in paired(old.conditions(), new.conditions()) {
        if old != new {
            let [old, new] = [old, new].map(|value| value.unwrap_or("not set".into()));
            doubts.push(format!(
                "the settings differ: {name} was {old} and is {new}"
            ));
        }
    }

    let mut by_sources = BTreeMap::<_, BTreeSet<_>>::new();
    for change in changes.iter().filter(|change| change.values().is_some()) {
        if kind_of_count(&change.old) != kind_of_count(&change.new) {
            by_sources
                .entry(change.source())
                .or_default()
                .insert(change.figure.as_str());
        }
    }
    doubts.extend(by_sources.into_iter().map(|(sources, figures)| {
        format!(
            "the sources of {} differ: {sources}",
            Vec::from_iter(figures).join(", ")
        )
    }));

    for figures in changes.chunk_by(|a, b| a.subject == b.subject) {
        let lacks =
            |side: fn(&Change) -> &Figure| figures.iter().all(|c| side(c).value().is_none());
        let only_in = match (lacks(|change| &change.old), lacks(|change| &change.new)) {
            (true, false) => "new",
            (false, true) => "old",
            _ => continue,
        };
        doubts.push(format!(
            "only the {only_in} file has the {} {:?}",
            T::SUBJECT,
            figures[0].subject
        ));
    }
    doubts
}

/// Joins two lists by name: the old one's entries, then those that only the new one has.
fn paired<T>(old: Vec<(String, T)>, new: Vec<(String, T)>) -> Vec<(String, Option<T>, Option<T>)> {
    let mut pairs = Vec::from_iter(old.into_iter().map(|(name, old)| (name, Some(old), None)));
    let mut positions: HashMap<_, usize> =
        (pairs.iter().map(|(name, ..)| name.clone()).zip(0..)).collect();
    for (name, new) in new {
        match positions.remove(&name) {
            Some(at) => pairs[at].2 = Some(new),
            None => pairs.push((name, None, Some(new))),
        }
    }
    pairs
}

fn more_is_better(figure: &str) -> bool {
    let gains = [
        "instructions_per_cycle",
        "gc_reuse",
        "speedup",
        "efficiency",
    ];
    figure.ends_with("_per_second") || gains.contains(&figure)
}

#[cfg(test)]
mod tests {
    use super::more_is_better;

    #[test]
    fn rates_should_rise_and_costs_fall() {
        assert!(["ops_per_second", "instructions_per_cycle"].map(more_is_better) == [true; 2]);
        assert!(["cycles_per_op", "cache_miss_rate"].map(more_is_better) == [false; 2]);
    }
}

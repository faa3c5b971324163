//! A phase's regions as text and as JSON, for all cores and for each chip.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Phase;
use super::call_tree::CallTree;
use super::page::Page;
use super::regions::TICKS;
use crate::counters::CYCLES;
use crate::figure::Source;
use crate::figure::units::{counted, number};
use crate::machine::ChipId;

const MAX_FLAT_ROWS: usize = 20;

impl CallTree {
    /// The cost to rank by: cycles, unless they are only estimated from the time.
    pub fn main_cost(&self) -> usize {
        let is_counted = |&at: &usize| self.costs[at].source != Source::Estimated;
        self.cost(CYCLES).filter(is_counted).unwrap_or(0)
    }
}

impl Phase {
    pub(super) fn describe_regions(&self, page: &mut Page) {
        let Some(tree) = self.call_tree() else {
            return;
        };
        describe_tree(page, &tree, "all cores");
        let chips = self.by_chip();
        for (chip, part) in chips.iter().filter(|_| chips.len() > 1) {
            let tree = part.call_tree();
            tree.inspect(|tree| describe_tree(page, tree, &format!("chip {chip}")));
        }

        let derivations = self.derivations();
        let shown = derivations.iter().filter(|d| d.cost.name != TICKS);
        let sources = shown
            .clone()
            .map(|d| format!("{} {}", d.cost.name, d.cost.source));
        page.text(format!(
            "Sources: {}.",
            sources.collect::<Vec<_>>().join(", ")
        ));
        let overheads = shown
            .filter(|d| d.cost.source != Source::Estimated)
            .filter_map(|d| {
                let [inside, outside] = self.region_overhead(d)?.map(number);
                Some(format!(
                    "{inside} {} to the region and {outside} to its caller",
                    d.cost.name
                ))
            });
        let overheads: Vec<_> = overheads.collect();
        if !overheads.is_empty() {
            page.text(format!(
                "Overhead, not taken off: each call adds {}.",
                overheads.join("; ")
            ));
        }
    }
}

fn describe_tree(page: &mut Page, tree: &CallTree, scope: &str) {
    let main = tree.main_cost();
    let (mut stacks, hidden) = tree.tree_table(main, false);
    stacks.header[0] = format!("Regions by stack, {scope}");
    page.table(stacks);

    let mut rows = tree.flat();
    rows.sort_by_key(|row| Reverse(row.exclusive[main]));
    rows.truncate(MAX_FLAT_ROWS);
    let mut flat = tree.flat_table(&format!("Regions by name, {scope}"), &rows, main);
    for (at, cost) in tree.costs.iter().enumerate() {
        if at != main && cost.name != TICKS {
            flat.header.push(format!("{}/call", cost.name));
            for (cells, row) in flat.rows.iter_mut().zip(&rows) {
                let per_call = (row.calls > 0).then(|| row.inclusive[at] as f64 / row.calls as f64);
                cells.push(per_call.map_or("n/a".into(), number));
            }
        }
    }
    page.table(flat);

    let unlisted = tree.frames.len() - rows.len();
    if hidden + unlisted > 0 {
        page.text(format!(
            "Left out as minor: {} and {}. `coretally routines --all` on the saved run lists them.",
            counted(hidden, "stack"),
            counted(unlisted, "name")
        ));
    }
}

#[derive(Serialize)]
pub(super) struct RegionsDocument {
    costs: Vec<CostDocument>,
    all: TreeDocument,
    chips: Vec<TreeDocument>,
}

#[derive(Serialize)]
struct CostDocument {
    name: String,
    source: Source,
    overhead_inside: Option<f64>,
    overhead_outside: Option<f64>,
}

#[derive(Serialize)]
struct TreeDocument {
    #[serde(skip_serializing_if = "Option::is_none")]
    chip: Option<ChipId>,
    stacks: Vec<Entry>,
    flat: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    /// Absent for a root, and in the flat table.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<usize>,
    calls: u64,
    exclusive: BTreeMap<String, u64>,
    inclusive: BTreeMap<String, u64>,
}

impl RegionsDocument {
    pub(super) fn of(phase: &Phase) -> Option<Self> {
        let all = TreeDocument::of(phase, None)?;
        let costs = phase.derivations().into_iter().map(|derivation| {
            let overhead = phase.region_overhead(&derivation);
            CostDocument {
                name: derivation.cost.name,
                source: derivation.cost.source,
                overhead_inside: overhead.map(|[inside, _]| inside),
                overhead_outside: overhead.map(|[_, outside]| outside),
            }
        });
        let chips = phase.by_chip().into_iter();
        Some(Self {
            costs: costs.collect(),
            all,
            chips: chips
                .filter_map(|(chip, part)| TreeDocument::of(&part, Some(chip)))
                .collect(),
        })
    }
}

impl TreeDocument {
    fn of(phase: &Phase, chip: Option<ChipId>) -> Option<Self> {
        let tree = phase.call_tree()?;
        let named = |costs: &[u64]| {
            let names = tree.costs.iter().map(|cost| cost.name.clone());
            names.zip(costs.iter().copied()).collect()
        };
        let entry = |frame: usize, parent, calls, exclusive: &[u64], inclusive: &[u64]| Entry {
            name: tree.frames[frame].name.clone(),
            parent,
            calls,
            exclusive: named(exclusive),
            inclusive: named(inclusive),
        };
        Some(Self {
            chip,
            stacks: (tree.stacks.iter().zip(tree.inclusive()))
                .map(|(s, inclusive)| entry(s.frame, s.parent, s.calls, &s.costs, &inclusive))
                .collect(),
            flat: (tree.flat().iter())
                .map(|row| entry(row.frame, None, row.calls, &row.exclusive, &row.inclusive))
                .collect(),
        })
    }
}

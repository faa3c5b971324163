//! The result of `routines`: what each function or region costs, with and without its callees.

mod costs;
mod json;

use std::cmp::Reverse;

use anyhow::Result;
use coretally::call_tree::{CallTree, Cost, FlatRow};
use coretally_core::Kind;
use coretally_core::text::csv::cell;
use coretally_core::text::{self, Outline, Table};
use coretally_core::units::{count, counted};
use coretally_model::views::Address;
use coretally_pages::{Picture, flame_graph};

use self::costs::{CALLS, Costs};
use super::cells::{or_absent, percent};
use super::origin::{Origin, UNDECODED, ViewData};
use super::ranked::{Limit, note_omitted};
use crate::failure::wrong_usage;
use crate::output::{CallTreeOf, Document};

const USUAL_ROUTINES: usize = 20;
/// A routine is minor if it has less than one part in this many of the total cost.
const MINOR_BELOW_ONE_IN: u64 = 1_000;

pub(crate) struct RoutinesView {
    origin: Origin,
    tree: CallTree,
    sort: Sort,
    /// Sorted, and shortened by `--top`.
    rows: Vec<FlatRow>,
    limit: Limit,
}

#[derive(Clone, Copy)]
struct Sort {
    cost: usize,
    inclusive: bool,
}

impl Sort {
    /// Parses the name of a cost, which may be preceded by `inclusive` or `exclusive`.
    fn parse(text: &str, tree: &CallTree) -> Result<Self> {
        let key = text.trim().to_lowercase().replace(['-', ' '], "_");
        let inclusive = key.strip_prefix("inclusive");
        let name = inclusive.or(key.strip_prefix("exclusive")).unwrap_or(&key);
        let cost = match name.trim_start_matches('_') {
            "" | "cost" => Some(tree.main_cost()),
            name => tree.cost(name),
        };
        let cost = cost.ok_or_else(|| {
            wrong_usage(format!(
                "cannot sort by {text:?}; this input has {}, and each may follow `inclusive-`",
                Vec::from_iter(tree.costs.iter().map(|cost| &*cost.name)).join(", ")
            ))
        })?;
        let inclusive = inclusive.is_some();
        Ok(Self { cost, inclusive })
    }

    fn side(self) -> &'static str {
        if self.inclusive {
            "inclusive"
        } else {
            "exclusive"
        }
    }

    fn costs(self, row: &FlatRow) -> &[u64] {
        if self.inclusive {
            &row.inclusive
        } else {
            &row.exclusive
        }
    }
}

impl Kind for RoutinesView {
    const KIND: &'static str = "routines";
    const VERSION: u64 = 1;
}

impl RoutinesView {
    pub(crate) fn new(data: ViewData<CallTree>, sort: &str, limit: Limit) -> Result<Self> {
        let (origin, mut tree) = (data.origin, data.report);
        // Treating calls as a cost gives them an inclusive sum too.
        if !origin.unavailable.contains_key(CALLS) {
            tree.costs.push(Cost {
                name: CALLS.into(),
                source: origin.source_of(CALLS),
            });
            tree.stacks
                .iter_mut()
                .for_each(|stack| stack.costs.push(stack.calls));
        }
        let sort = Sort::parse(sort, &tree)?;
        let mut rows = tree.flat();
        rows.sort_by_key(|row| {
            let frame = &tree.frames[row.frame];
            (
                Reverse(sort.costs(row)[sort.cost]),
                frame.address,
                &frame.name,
            )
        });
        limit.apply(&mut rows);
        Ok(Self {
            origin,
            tree,
            sort,
            rows,
            limit,
        })
    }

    fn costs<'a>(&'a self, values: &'a [u64]) -> Costs<'a> {
        Costs::new(&self.tree, &self.origin, values)
    }

    fn sorted_by(&self) -> &str {
        &self.tree.costs[self.sort.cost].name
    }

    /// If the calls are unknown, replaces a table's columns of calls with each row's inclusive cost.
    fn fitted(&self, mut table: Table, inclusive: impl Iterator<Item = u64>) -> Table {
        if self.tree.cost(CALLS).is_none() {
            for row in table.rows.iter_mut().chain([&mut table.header]) {
                row.truncate(4);
                row.remove(1);
            }
            let title = format!("total {}", self.sorted_by().replace('_', " "));
            table.column(title, inclusive.map(count));
        } else {
            // What ran without a call was inlined, or was entered before the recording began.
            let uncalled = table.rows.iter_mut().filter(|row| row[1] == "0");
            uncalled.for_each(|row| row[1] = "n/a".into());
        }
        table
    }

    /// A table of the costs that `keep` accepts. They are inclusive if the sort order is.
    fn counts(&self, rows: &[FlatRow], keep: fn(&str) -> bool) -> Table {
        let totals = self.tree.totals();
        // A cost that the input lacks entirely gets no column. The opening sentences explain it.
        let is_shown = |name: &str| keep(name) && self.tree.cost(name).is_some();
        let cells = |values| {
            self.costs(values)
                .counts()
                .filter(|(name, _)| is_shown(name))
        };
        let title = |name: &str| name.trim_end_matches("_cycles").replace('_', " ");
        let titles = cells(&totals).map(|(name, _)| title(name));
        let mut table = Table::new(["routine".into()].into_iter().chain(titles));
        let mut add = |name: &str, values| {
            let counts = cells(values).map(|(_, value)| or_absent(value, count));
            table.row([name.into()].into_iter().chain(counts));
        };
        let labels = self.tree.labels();
        for row in rows {
            add(&labels[row.frame], self.sort.costs(row));
        }
        add("(all)", &totals);
        table
    }

    fn add_counts(&self, outline: &mut Outline, rows: &[FlatRow]) {
        let side = self.sort.side();
        let mut counts = self.counts(rows, |name| {
            !(name.ends_with("_cycles") || name.starts_with("words_") || name == CALLS)
        });
        let totals = self.tree.totals();
        if self.costs(&totals).has_line_use() {
            counts.header.push("line use".into());
            let values = rows.iter().map(|row| self.sort.costs(row));
            for (cells, values) in counts.rows.iter_mut().zip(values.chain([&*totals])) {
                cells.push(percent(self.costs(values).line_use()));
            }
        }
        outline.heading(format!("Counts, {side}"));
        if self.costs(&totals).has_line_use() {
            outline.text(
                "Line use is the share of the fetched words that were used. It is n/a if none \
                 were fetched.",
            );
        }
        outline.table(counts);
        let cycles = self.counts(rows, |name| name.ends_with("_cycles"));
        if cycles.header.len() > 1 {
            outline.heading(format!("Cycles by cause, {side}"));
            outline.text(
                "The columns after `memory` split its cycles by the level that served the \
                 accesses.",
            );
            outline.table(cycles);
        }
    }

    /// Other tools' formats have no null, so a cost that is unknown for some stack is left out.
    fn exported_tree(&self) -> (CallTree, usize) {
        let is_exported = |&at: &usize| {
            let name = &self.tree.costs[at].name;
            let is_whole = !self.origin.unavailable.contains_key(name);
            at == self.sort.cost || (is_whole && name != CALLS && name != UNDECODED)
        };
        let kept = Vec::from_iter((0..self.tree.costs.len()).filter(is_exported));
        let mut tree = self.tree.clone();
        tree.costs = kept.iter().map(|&at| tree.costs[at].clone()).collect();
        for stack in &mut tree.stacks {
            stack.costs = kept.iter().map(|&at| stack.costs[at]).collect();
        }
        (tree, kept.partition_point(|&at| at < self.sort.cost))
    }

    fn csv(&self) -> Table {
        let totals = self.tree.totals();
        let mut header = ["name", "address", "location"].map(String::from).to_vec();
        for side in ["", "inclusive_"] {
            let costs = self.costs(&totals);
            header.extend(costs.counts().map(|(name, _)| format!("{side}{name}")));
            header.extend(costs.has_line_use().then(|| format!("{side}line_use")));
        }
        header.push("source".into());
        let mut table = Table::new(header);
        for row in &self.rows {
            let frame = &self.tree.frames[row.frame];
            let mut cells = vec![frame.name.clone(), cell(frame.address.map(Address))];
            cells.push(cell(frame.location.as_ref()));
            for costs in [
                self.costs(&row.exclusive).of(frame),
                self.costs(&row.inclusive),
            ] {
                cells.extend(costs.counts().map(|(_, value)| cell(value)));
                cells.extend(costs.has_line_use().then(|| cell(costs.line_use())));
            }
            cells.push(self.origin.describe_sources());
            table.row(cells);
        }
        table
    }
}

impl Document for RoutinesView {
    const TITLE: &'static str = "Routines";
    const CSV: Option<fn(&Self) -> Table> = Some(Self::csv);
    const CALL_TREE: Option<CallTreeOf<Self>> = Some(|view| Ok(view.exported_tree()));

    fn outline(&self) -> Outline {
        let (tree, cost) = (&self.tree, self.sort.cost);
        let name = self.sorted_by().replace('_', " ");
        let least = (tree.totals()[cost] / MINOR_BELOW_ONE_IN).max(1);
        let major = self
            .rows
            .partition_point(|row| self.sort.costs(row)[cost] >= least);
        let rows = self.limit.shown(&self.rows, major.clamp(1, USUAL_ROUTINES));
        let mut outline = self.origin.outline();
        if rows.is_empty() {
            note_omitted(&mut outline, 0, tree.frames.len(), "routine");
            return outline;
        }
        outline.heading(format!("Routines by {} {name}", self.sort.side()));
        note_omitted(&mut outline, rows.len(), tree.frames.len(), "routine");
        let flat = text::flat_table(tree, "routine", rows, cost);
        outline.table(self.fitted(flat, rows.iter().map(|row| row.inclusive[cost])));
        self.add_counts(&mut outline, rows);
        outline.heading(format!("Call stacks by {name}"));
        let (stacks, hidden) = text::tree_table(tree, cost, self.limit.all);
        if hidden > 0 {
            let hidden = counted(hidden, "stack");
            outline.text(format!(
                "{hidden} under 0.1% left out; --all shows every one."
            ));
        }
        let (listed, inclusive) = (
            text::listed_stacks(tree, cost, self.limit.all),
            tree.inclusive(),
        );
        outline.table(self.fitted(stacks, listed.iter().map(|&(_, at)| inclusive[at][cost])));
        outline
    }

    fn pictures(&self) -> Vec<Picture> {
        Vec::from_iter(flame_graph(&self.tree, self.sort.cost, "Call stacks"))
    }

    fn warnings(&self) -> &[String] {
        &self.origin.warnings
    }
}

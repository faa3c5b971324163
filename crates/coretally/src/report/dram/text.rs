//! The DRAM table, and what a reader must know about its method.

use std::collections::BTreeSet;

use super::DramCell;
use crate::counters::dram::DramMethod;
use crate::figure::units::number;
use crate::machine::NodeId;
use crate::report::Phase;
use crate::report::page::{Page, Table};
use crate::report::text::node_name;

impl Phase {
    pub(in crate::report) fn describe_traffic(&self, page: &mut Page) {
        let cells = self.dram();
        let Some(first) = cells.first() else { return };
        let title = format!("DRAM GiB/s, {}", first.source);
        page.table(match first.method {
            DramMethod::Controllers => self.served_table(title, &cells),
            _ => chip_to_node_table(title, &cells),
        });
        let meaning = match first.method {
            DramMethod::Declared | DramMethod::Model => return,
            DramMethod::Controllers => "They see the whole machine: every process and device.",
            DramMethod::Northbridge => "They see every process on a chip that has workers.",
            DramMethod::Fills => "These are lines read into the workers' caches, with no writes.",
        };
        let recipe = self.readings.pmu.recipes.get(&first.method);
        let (name, caveat) = recipe.map_or(("", ""), |recipe| (&recipe.name, &recipe.caveat));
        page.text(format!(
            "From {} ({name}). {meaning} {caveat}",
            first.method
        ));
    }

    fn served_table(&self, title: String, cells: &[DramCell]) -> Table {
        let mut table = Table::new([title.as_str(), "read", "written", "sum"]);
        for (name, row) in rows(cells, "served by") {
            let all: f64 = row.iter().map(|cell| cell.bytes as f64).sum();
            let read: Option<f64> = row.iter().map(|c| Some(c.read_bytes? as f64)).sum();
            let rates = [read, read.map(|read| all - read), Some(all)]
                .map(|bytes| bytes.map_or("n/a".into(), |b| number(self.gib_per_second(b))));
            table.row([name].into_iter().chain(rates));
        }
        table
    }
}

fn chip_to_node_table(title: String, cells: &[DramCell]) -> Table {
    let nodes: BTreeSet<_> = cells.iter().map(|cell| cell.node).collect();
    let targets = nodes.iter().map(|&node| format!("to {}", node_name(node)));
    let mut table = Table::new([title].into_iter().chain(targets).chain(["sum".into()]));
    for (name, row) in rows(cells, "from") {
        let sum = |wanted: Option<&Option<NodeId>>| {
            let cells = (row.iter()).filter(|cell| wanted.is_none_or(|&node| node == cell.node));
            // Traffic to unknown nodes may have gone to a node that shows none.
            let may_hide = row.iter().any(|cell| cell.node.is_none());
            match cells.map(|cell| cell.gib_per_second).reduce(|a, b| a + b) {
                None if may_hide => "n/a".into(),
                sum => number(sum.unwrap_or(0.0)),
            }
        };
        let sums = nodes.iter().map(Some).chain([None]).map(sum);
        table.row([name].into_iter().chain(sums));
    }
    table
}

/// Each chip's cells, and then all of them.
fn rows<'a>(cells: &'a [DramCell], role: &str) -> impl Iterator<Item = (String, &'a [DramCell])> {
    let chips = cells.chunk_by(|a, b| a.chip == b.chip);
    (chips.map(move |row| (format!("{role} chip {}", row[0].chip), row)))
        .chain([("sum".into(), cells)])
}

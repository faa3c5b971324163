//! Reads `--costs` files: either costs by name, or a saved `coretally matrix` of a real machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use coretally_model::timing::Costs;
use serde_json::{Map, Value};

use crate::calibration::ns_per_line;
use crate::documents::matrix::{Cell, Matrix};
use crate::input;
use crate::input::saved::Saved;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// Far above any real cost, and low enough that no clock overflows.
const MAX_COST: f64 = 1e7;
/// Lower limits. Every loop must take some time, and the clock counts sixteenths of a cycle.
const LEAST: [(&str, f64); 4] = [
    ("sibling_slowdown", 1.0),
    ("ghz", 0.01),
    ("block", 0.0625),
    ("misses_in_flight", 1.0),
];
/// Upper limits, where `MAX_COST` is too high.
const MOST: [(&str, f64); 2] = [("sibling_slowdown", 8.0), ("hold", 0.95)];

/// The machine's own costs, changed by each file in turn.
pub(super) fn load(own: &Costs, line_size: u32, files: &[PathBuf]) -> Result<Costs> {
    let change = |costs, path: &PathBuf| {
        read(costs, line_size, path)
            .and_then(checked)
            .with_context(|| format!("cannot take costs from {}", path.display()))
    };
    let own = checked(own.clone()).context("the machine's costs are damaged")?;
    files.iter().try_fold(own, change)
}

fn read(costs: Costs, line_size: u32, path: &Path) -> Result<Costs> {
    let text = input::read_text(path, MAX_FILE_BYTES)?;
    let changes: Map<String, Value> = serde_json::from_str(&text)
        .context("it is not a JSON object such as {\"remote_dram\": 900}")?;
    if changes.contains_key("kind") {
        return from_matrix(costs, line_size, &Saved::of_text(path, text)?.parse()?);
    }
    changed(costs, changes)
}

fn changed(mut costs: Costs, changes: Map<String, Value>) -> Result<Costs> {
    let key = |typed: &str| typed.trim().to_lowercase().replace(['-', ' '], "_");
    for name in changes.keys() {
        clear_finer(&mut costs, &key(name));
    }
    let mut all = by_name(&costs)?;
    for (name, cost) in changes {
        let Some(known) = all.get_mut(&key(&name)) else {
            let names = Vec::from_iter(all.keys().map(String::as_str)).join(", ");
            bail!("there is no cost {name:?}; the costs are {names}");
        };
        let (fits, kind) = match known {
            Value::Bool(_) => (cost.is_boolean(), "true or false"),
            Value::Array(_) => (cost.is_array(), "a list"),
            _ => (cost.is_number(), "a number"),
        };
        ensure!(fits, "{name} is {cost}, which is not {kind}");
        *known = cost;
    }
    Ok(serde_json::from_value(all.into())?)
}

/// A cost that a user sets covers every case of its kind, so the finer costs must not override it.
fn clear_finer(costs: &mut Costs, name: &str) {
    let routes = costs.routes.iter_mut();
    match name {
        "local_transfer" => {
            (costs.cache_transfer, costs.die_transfer) = (None, None);
            routes.for_each(|route| route.transfer = route.transfer.filter(|_| !route.is_on_chip));
        }
        "remote_transfer" => {
            costs.hop_transfer = 0.0;
            routes.for_each(|route| route.transfer = route.transfer.filter(|_| route.is_on_chip));
        }
        "remote_dram" => routes.for_each(|route| route.dram = None),
        "link" => routes.for_each(|route| route.link = route.link.filter(|_| route.is_on_chip)),
        _ => {}
    }
}

fn by_name(costs: &Costs) -> Result<Map<String, Value>> {
    Ok(serde_json::from_value(serde_json::to_value(costs)?)?)
}

fn checked(costs: Costs) -> Result<Costs> {
    let named = by_name(&costs)?;
    let numbers = named
        .iter()
        .filter_map(|(name, value)| Some((&**name, value.as_f64()?)));
    let of_routes = costs
        .routes
        .iter()
        .flat_map(|r| [r.transfer, r.dram, r.link]);
    for (name, cost) in numbers.chain(of_routes.flatten().map(|cost| ("a route's cost", cost))) {
        let limit = |limits: &[(&str, f64)], usual| {
            let own = limits.iter().find(|(key, _)| *key == name);
            own.map_or(usual, |(_, limit)| *limit)
        };
        let (least, most) = (limit(&LEAST, 0.0), limit(&MOST, MAX_COST));
        ensure!(
            (least..=most).contains(&cost),
            "{name} is {cost}, but must be from {least} to {most}"
        );
    }
    Ok(costs)
}

/// Takes the memory costs from a matrix. If it has only one node, remote costs keep their ratio to
/// local ones.
fn from_matrix(mut costs: Costs, line_size: u32, matrix: &Matrix) -> Result<Costs> {
    let ghz = costs.ghz;
    clear_finer(&mut costs, "remote_dram");
    clear_finer(&mut costs, "link");
    let is_on_chip = |cell: &Cell| {
        let mut cpus = matrix.machine.cpus.iter();
        cpus.any(|cpu| (cpu.chip, cpu.node) == (cell.chip, cell.node))
    };
    let extreme = |name, on_chip, pick: fn(f64, f64) -> f64| {
        let cells = matrix
            .cells
            .iter()
            .filter(|cell| is_on_chip(cell) == on_chip);
        cells
            .filter_map(|cell| cell.figure(name).value())
            .reduce(pick)
    };
    let latency = |on_chip, pick| Some(extreme(Cell::LATENCY, on_chip, pick)? * ghz);
    let busy = |on_chip| {
        let bandwidth = extreme(Cell::BANDWIDTH, on_chip, f64::max)?;
        Some(ns_per_line(line_size, bandwidth) * ghz)
    };
    let (Some(local_dram), Some(controller)) = (latency(true, f64::min), busy(true)) else {
        bail!("it has no latency and bandwidth from a chip to its own node");
    };
    Ok(Costs {
        remote_dram: latency(false, f64::max)
            .unwrap_or(local_dram * costs.remote_dram / costs.local_dram),
        link: busy(false).unwrap_or(controller * costs.link / costs.controller),
        local_dram,
        controller,
        ..costs
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::input::machine::load_described;

    fn changed_on(machine: &str, changes: Value) -> Costs {
        let costs = load_described(machine).unwrap().1.costs;
        changed(costs, serde_json::from_value(changes).unwrap()).unwrap()
    }

    #[test]
    fn a_coarse_cost_replaces_the_finer_ones_that_are_not_given() {
        let epyc = changed_on("epyc-7r13", json!({"local_transfer": 50}));
        assert_eq!((epyc.local_transfer, epyc.cache_transfer), (50.0, None));
        let both = changed_on(
            "epyc-7r13",
            json!({"cache_transfer": 9, "local_transfer": 50}),
        );
        assert_eq!(both.cache_transfer, Some(9.0));

        let opteron = changed_on("opteron-48", json!({"Remote-Transfer": 500, "link": 3}));
        let route = opteron.routes[0];
        assert_eq!(
            (route.transfer, route.dram, route.link),
            (None, Some(247.0), None)
        );
        assert_eq!(opteron.hop_transfer, 0.0);
    }
}

//! The routines view in JSON. It holds every stack, so the tree can be built again.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use coretally::call_tree::{CallTree, Cost, Frame, Stack};
use coretally_core::Kind;
use coretally_model::views::Address;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{CALLS, RoutinesView};
use crate::documents::views::origin::{FLOPS, Origin, UNDECODED, ViewData};
use crate::documents::views::ranked::Limit;

#[derive(Serialize, Deserialize)]
struct Json<Routine, Stack> {
    kind: String,
    version: u64,
    sort: String,
    #[serde(flatten)]
    origin: Origin,
    costs: Vec<String>,
    routines: Vec<Routine>,
    stacks: Vec<Stack>,
}

#[derive(Serialize, Deserialize)]
struct Row<Exclusive, Inclusive> {
    name: String,
    address: Option<Address>,
    location: Option<String>,
    #[serde(flatten)]
    exclusive: Exclusive,
    inclusive: Inclusive,
}

#[derive(Serialize, Deserialize)]
struct StackRow<Row> {
    /// The position of the caller's stack in the list.
    parent: Option<usize>,
    #[serde(flatten)]
    row: Row,
}

type Loaded = Json<IgnoredAny, StackRow<Row<BTreeMap<String, Value>, IgnoredAny>>>;

impl Serialize for RoutinesView {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let inclusive = self.tree.inclusive();
        let row = |frame: usize, exclusive, inclusive| {
            let frame = self.tree.frames[frame].clone();
            Row {
                exclusive: self.costs(exclusive).of(&frame),
                name: frame.name,
                address: frame.address.map(Address),
                location: frame.location,
                inclusive: self.costs(inclusive),
            }
        };
        let stacks = self.tree.stacks.iter().zip(&inclusive);
        let stacks = stacks.map(|(stack, inclusive)| StackRow {
            parent: stack.parent,
            row: row(stack.frame, &stack.costs, inclusive),
        });
        let routines = self
            .rows
            .iter()
            .map(|r| row(r.frame, &r.exclusive, &r.inclusive));
        let costs = self.tree.costs.iter().map(|cost| cost.name.clone());
        let json = Json {
            kind: Self::KIND.into(),
            version: Self::VERSION,
            sort: format!("{}_{}", self.sort.side(), self.sorted_by()),
            origin: self.origin.clone(),
            costs: costs
                .filter(|name| ![CALLS, UNDECODED].contains(&&**name))
                .collect(),
            routines: routines.collect(),
            stacks: stacks.collect(),
        };
        json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RoutinesView {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        rebuild(Loaded::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

fn rebuild(mut json: Loaded) -> Result<RoutinesView> {
    if json.costs.iter().any(|name| name == FLOPS) && json.origin.unavailable.contains_key(FLOPS) {
        json.costs.push(UNDECODED.into());
    }
    let mut tree = CallTree::default();
    let mut frames = BTreeMap::new();
    for StackRow { parent, row } in json.stacks {
        let is_ordered = parent.is_none_or(|parent| parent < tree.stacks.len());
        ensure!(is_ordered, "a stack comes before its parent");
        let count = |name: &str| row.exclusive.get(name).and_then(Value::as_u64);
        let cost = |name: &String| match &**name {
            UNDECODED => count(FLOPS).is_none().into(),
            name => count(name).unwrap_or(0),
        };
        let frame = *frames
            .entry((row.address, row.name.clone()))
            .or_insert_with(|| {
                tree.frames.push(Frame {
                    name: row.name.clone(),
                    address: row.address.map(|address| address.0),
                    location: row.location.clone(),
                });
                tree.frames.len() - 1
            });
        tree.stacks.push(Stack {
            parent,
            frame,
            calls: count(CALLS).unwrap_or(0),
            costs: json.costs.iter().map(cost).collect(),
        });
    }
    let origin = json.origin;
    tree.costs.extend(json.costs.into_iter().map(|name| Cost {
        source: origin.source_of(&name),
        name,
    }));
    let data = ViewData {
        origin,
        report: tree,
    };
    let mut view = RoutinesView::new(data, &json.sort, Limit::default())?;
    view.rows.truncate(json.routines.len());
    Ok(view)
}

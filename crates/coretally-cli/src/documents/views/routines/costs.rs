//! The costs of one row of a call tree, by name.

use coretally::call_tree::{CallTree, Frame};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::documents::views::cells::ratio;
use crate::documents::views::origin::{FLOPS, Origin, UNDECODED};

pub(super) const CALLS: &str = "calls";

#[derive(Clone, Copy)]
pub(super) struct Costs<'a> {
    tree: &'a CallTree,
    origin: &'a Origin,
    values: &'a [u64],
    has_calls: bool,
}

impl<'a> Costs<'a> {
    pub(super) fn new(tree: &'a CallTree, origin: &'a Origin, values: &'a [u64]) -> Self {
        Self {
            tree,
            origin,
            values,
            has_calls: true,
        }
    }

    /// The same as a frame's own costs. Nothing counts the calls of an inlined function.
    pub(super) fn of(mut self, frame: &Frame) -> Self {
        self.has_calls = frame.address.is_some() || self.get(CALLS) != Some(0);
        self
    }

    /// Each cost with its value, followed by the costs that the input lacks, which have no value.
    pub(super) fn counts(self) -> impl Iterator<Item = (&'a str, Option<u64>)> {
        let is_decoded = self.get(UNDECODED).unwrap_or(0) == 0;
        let is_known = move |name| match name {
            FLOPS => is_decoded,
            CALLS => self.has_calls,
            _ => true,
        };
        let names = self.tree.costs.iter().map(|cost| &*cost.name);
        let counted = names
            .zip(self.values)
            .filter(|&(name, _)| name != UNDECODED)
            .map(move |(name, &value)| (name, is_known(name).then_some(value)));
        let lacking = self
            .origin
            .unavailable
            .keys()
            .filter(move |key| self.get(key).is_none());
        counted.chain(lacking.map(|name| (&**name, None)))
    }

    pub(super) fn has_line_use(self) -> bool {
        self.get("words_fetched").is_some()
    }

    pub(super) fn line_use(self) -> Option<f64> {
        ratio(self.get("words_used")?, self.get("words_fetched")?)
    }

    fn get(self, name: &str) -> Option<u64> {
        Some(self.values[self.tree.cost(name)?])
    }
}

impl Serialize for Costs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.counts() {
            map.serialize_entry(name, &value)?;
        }
        if self.has_line_use() {
            map.serialize_entry("line_use", &self.line_use())?;
        }
        map.end()
    }
}

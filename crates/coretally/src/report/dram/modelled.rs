//! Traffic on a modelled machine.

use super::Traffic;
use crate::counters::Count;
use crate::counters::dram::Flow;
use crate::figure::{Error, Result, Source};
use crate::report::Phase;

impl Phase {
    /// A worker that moved nothing has one cell, so that its traffic is known to be none.
    pub(super) fn modelled_traffic(&self) -> Result<Vec<Traffic>> {
        let mut traffic = Vec::new();
        for worker in self.workers() {
            let cells = worker.modelled_traffic.as_ref().filter(|c| !c.is_empty());
            let (Some(place), Some(cells)) = (worker.place, cells) else {
                return Err(Error::unavailable("no model counted it"));
            };
            let idle = cells.iter().all(|&(_, bytes)| bytes == 0);
            let moved = cells.iter().copied().filter(|&(_, bytes)| bytes > 0);
            let cell = |(node, bytes)| Traffic {
                chip: place.chip,
                node: Some(node),
                flow: Flow::To(node),
                bytes: Count::new(bytes, Source::Modelled),
            };
            traffic.extend(moved.chain(idle.then_some((place.node, 0))).map(cell));
        }
        match traffic.is_empty() {
            true => Err(self.no_workers()),
            false => Ok(traffic),
        }
    }
}

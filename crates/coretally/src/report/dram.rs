//! DRAM traffic from each chip to each node.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Phase;
use super::readings::BufferReading;
use crate::figure::units::GIB;
use crate::figure::{Error, Figure, Result, Source};
use crate::machine::{ChipId, NodeId};

/// Traffic from one chip to one node. Cells never overlap, and hold no totals.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DramCell {
    /// The chip that asked.
    pub chip: ChipId,
    /// The node that served, where that is known.
    pub node: Option<NodeId>,
    /// Read and written.
    pub bytes: u64,
    /// Over the whole phase's span, so that cells add up.
    pub gib_per_second: f64,
    /// The same for all cells of a phase.
    pub source: Source,
}

impl Phase {
    /// The cells with traffic, by chip and node.
    #[doc(hidden)]
    pub fn dram(&self) -> Vec<DramCell> {
        let mut cells = BTreeMap::<_, u64>::new();
        for worker in self.workers() {
            let Some(place) = worker.place else { continue };
            for (node, bytes) in worker.buffers.iter().flat_map(split_by_home) {
                let cell = cells.entry((place.chip, node)).or_default();
                *cell = cell.saturating_add(bytes);
            }
        }
        let seconds = self.whole_span_ns.max(1) as f64 / 1e9;
        let cell = |((chip, node), bytes)| DramCell {
            chip,
            node,
            bytes,
            gib_per_second: bytes as f64 / GIB / seconds,
            source: Source::Declared,
        };
        cells
            .into_iter()
            .filter(|&(_, bytes)| bytes > 0)
            .map(cell)
            .collect()
    }

    pub(super) fn dram_figure(&self) -> Result<Figure> {
        let cells = self.dram();
        let first = cells.first().ok_or_else(|| {
            Error::unavailable("no bytes were declared; use Worker::buffer and Worker::add_bytes")
        })?;
        let total = cells.iter().map(|cell| cell.gib_per_second).sum();
        Ok(Figure::new(total, first.source))
    }

    /// Each buffer once, however many workers used it.
    pub(super) fn buffers(&self) -> impl Iterator<Item = &BufferReading> + Clone {
        let all = self.workers().flat_map(|worker| &worker.buffers);
        let distinct: BTreeMap<_, _> = all.map(|buffer| (buffer.id, buffer)).collect();
        Vec::from_iter(distinct.into_values()).into_iter()
    }
}

/// Shares the declared bytes out as the pages lie. The parts add up exactly.
fn split_by_home(buffer: &BufferReading) -> impl Iterator<Item = (Option<NodeId>, u64)> {
    let mut pages_left: u128 = buffer
        .homes
        .iter()
        .map(|&(_, pages)| u128::from(pages))
        .sum();
    let mut bytes_left = buffer.moved;
    buffer.homes.iter().map(move |&(node, pages)| {
        let bytes = (u128::from(bytes_left) * u128::from(pages) / pages_left.max(1)) as u64;
        pages_left -= u128::from(pages);
        bytes_left -= bytes;
        (node, bytes)
    })
}

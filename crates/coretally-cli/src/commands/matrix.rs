//! `coretally matrix`

use std::time::Duration;

use anyhow::Result;
use coretally::internal::{Cpu, Machine, units};
use coretally::{ChipId, ErrorKind, Figure, Memory, NodeId, Pin, Runtime};

use crate::documents::matrix::{Cell, Matrix};
use crate::input;
use crate::output::Output;
use crate::output::progress::Progress;
use crate::workloads::Workload;

#[derive(clap::Args)]
pub(crate) struct Measure {
    /// How many of a chip's CPUs read at once, for bandwidth [default: one per core]
    #[arg(long, value_name = "N", value_parser = input::parse_threads)]
    threads: Option<usize>,
    /// The data of each measurement, such as 1GiB [default: well above the caches]
    #[arg(long, value_parser = units::parse_size)]
    size: Option<u64>,
    /// How long each measurement lasts, such as 200ms or 2s
    #[arg(long, value_parser = units::parse_duration, default_value = "500ms")]
    duration: Duration,
}

impl Measure {
    pub(super) fn run(mut self, output: &Output) -> Result<()> {
        output.check_format::<Matrix>()?;
        self.size = Workload::Read.settled_size(self.size)?;
        let machine = Machine::this()?;
        let (progress, mut cells, mut warnings) = (Progress::stages(), Vec::new(), Vec::new());
        for chip in machine.chips() {
            let pin: Pin = format!("chip{chip}").parse()?;
            let cpus = machine.seat(&pin, self.threads)?;
            for node in machine.memory_nodes() {
                progress.stage(&format!("from chip {chip} to node {}", node.id));
                cells.push(self.cell(&machine, (chip, &cpus), node.id, &mut warnings)?);
            }
        }
        drop(progress);
        let bytes = self.size.unwrap_or_default();
        output.emit(&Matrix::new(machine, bytes, self.duration, cells, warnings))
    }

    fn cell(
        &self,
        machine: &Machine,
        (chip, cpus): (ChipId, &[Cpu]),
        node: NodeId,
        warnings: &mut Vec<String>,
    ) -> Result<Cell> {
        let runtime = (Runtime::pinned().set_by("flag"))
            .pin(format!("chip{chip}").parse()?)
            .memory(Memory::Node(node))
            .duration(self.duration);
        let mut measure = |name: &'static str, workload, threads, figure| {
            let runtime = runtime.clone().threads(threads);
            let figure = self.figure(workload, &runtime, figure, warnings)?;
            anyhow::Ok((name.into(), figure))
        };
        let bandwidth = measure(Cell::BANDWIDTH, Workload::Read, cpus.len(), Cell::BANDWIDTH)?;
        let latency = measure(Cell::LATENCY, Workload::Chase, 1, "ns_per_op")?;
        let distances = machine.distances.get(&cpus[0].node);
        Ok(Cell {
            chip,
            node,
            threads: cpus.len(),
            cpu: cpus[0].id,
            distance: distances.and_then(|row| row.get(&node)).copied(),
            figures: [bandwidth, latency].into(),
        })
    }

    /// A node that is too small, or pages that went elsewhere, cost only their own cell.
    fn figure(
        &self,
        workload: Workload,
        runtime: &Runtime,
        name: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Figure> {
        let report = match workload.run(runtime, self.size, &|_| ()) {
            Ok(report) => report,
            Err(error) => {
                return match error.downcast_ref().map(coretally::Error::kind) {
                    Some(ErrorKind::System) => Ok(Figure::unavailable(error)),
                    _ => Err(error),
                };
            }
        };
        for warning in report.warnings() {
            if !warnings.contains(warning) {
                warnings.push(warning.clone());
            }
        }
        let phase = &report.phases()[0];
        let fault = report.placement_fault(phase);
        Ok(fault.map_or_else(|| phase.figure(name), Figure::unavailable))
    }
}

//! `coretally matrix`

use std::time::Duration;

use anyhow::{Context, Result};
use coretally::pmu::DramMethod;
use coretally::system::Cpu;
use coretally::{ChipId, Figure, Memory, NodeId, Phase, Pin, Round, Runtime};
use coretally_core::units;
use coretally_workloads::Workload;

use super::warnings::add_new;
use crate::calibration::placed_figure;
use crate::documents::matrix::{Cell, Matrix};
use crate::input;
use crate::output::Output;
use crate::output::progress::Progress;

const DURATION: Duration = Duration::from_millis(500);
const DURATION_VARIABLE: &str = "CORETALLY_DURATION";

#[derive(clap::Args)]
pub(crate) struct Measure {
    /// How many of a chip's CPUs read at once when bandwidth is measured [default: one per core]
    #[arg(long, value_name = "N", value_parser = input::parse_usize)]
    threads: Option<usize>,
    /// The size of the data in each measurement, such as 1GiB [default: much larger than the
    /// caches]
    #[arg(long, value_parser = units::parse_size)]
    size: Option<u64>,
    /// How long each measurement lasts, such as 200ms or 2s [default: 500ms]
    #[arg(long, value_parser = units::parse_duration)]
    duration: Option<Duration>,
}

impl Measure {
    pub(super) fn run(mut self, output: &Output) -> Result<()> {
        output.check_format::<Matrix>()?;
        self.size = Workload::Read.settled_size(self.size)?;
        let duration_ns = self.duration()?.as_nanos() as u64;
        let machine = coretally::system::this_machine()?;
        let mut matrix = Matrix::new(machine.clone(), self.size.unwrap_or_default(), duration_ns);
        let progress = Progress::stages();
        for chip in machine.chips() {
            let pin: Pin = format!("chip{chip}").parse()?;
            let cpus = machine.pinned_cpus(&pin, self.threads)?;
            for node in machine.memory_nodes() {
                progress.stage(&format!("from chip {chip} to node {}", node.id));
                self.add_cell(&mut matrix, chip, &cpus, node.id)?;
            }
        }
        drop(progress);
        output.emit(&matrix)
    }

    /// The runtime would read the variable by itself, but the matrix has to record the duration.
    fn duration(&self) -> Result<Duration> {
        let text = std::env::var_os(DURATION_VARIABLE).unwrap_or_default();
        match (self.duration, text.to_string_lossy().trim()) {
            (Some(duration), _) => Ok(duration),
            (None, "") => Ok(DURATION),
            (None, text) => units::parse_duration(text).context(DURATION_VARIABLE),
        }
    }

    fn add_cell(
        &self,
        matrix: &mut Matrix,
        chip: ChipId,
        cpus: &[Cpu],
        node: NodeId,
    ) -> Result<()> {
        let runtime = Runtime::pinned()
            .set_by("flag")
            .pin(format!("chip{chip}").parse()?)
            .memory(Memory::Node(node))
            .duration(self.duration()?);
        let mut measure = |name: &'static str, workload, threads, figure: fn(&Phase) -> Figure| {
            // Running it as a round keeps `CORETALLY_SAVE` from saving it separately.
            let runtime = runtime.clone().threads(threads).round(Round::Timed);
            let figure = placed_figure(workload, &runtime, self.size, figure, |report| {
                matrix.unoptimised |= report.is_unoptimised();
                add_new(&mut matrix.warnings, report);
            })?;
            anyhow::Ok((name.into(), figure))
        };
        // Memory controllers would count other processes too.
        let own_bytes = |phase: &Phase| phase.dram_figure_by(DramMethod::Declared);
        let bandwidth = measure(Cell::BANDWIDTH, Workload::Read, cpus.len(), own_bytes)?;
        let latency = measure(Cell::LATENCY, Workload::Chase, 1, |phase| {
            phase.figure("ns_per_op")
        })?;
        let distances = matrix.machine.distances.get(&cpus[0].node);
        matrix.cells.push(Cell {
            chip,
            node,
            threads: cpus.len(),
            cpu: cpus[0].id,
            distance: distances.and_then(|row| row.get(&node)).copied(),
            figures: [bandwidth, latency].into(),
        });
        Ok(())
    }
}

//! Measures the latency of the caches, and the latency and bandwidth of memory.

use anyhow::Result;
use coretally::pmu::DramMethod;
use coretally::system::{CacheKind, Cpu};
use coretally::{ErrorKind, Figure, Machine, Memory, NodeId, Phase, Runtime};
use coretally_workloads::Workload;

use super::Bench;
use crate::documents::calibration::MemoryPath;

/// The latency of a hit in a cache of the first CPU.
pub(super) fn cache_latency(bench: &mut Bench, machine: &Machine, level: usize) -> Result<Figure> {
    let cpu = &machine.cpus[0];
    let size = |level: usize| {
        let mut own = machine.caches.iter().filter(|c| c.cpus.contains(&cpu.id));
        own.find(|c| c.level == level && c.kind != CacheKind::Instruction)?
            .bytes
    };
    let Some((below, own)) = size(level - 1).zip(size(level)) else {
        return Ok(Figure::unavailable(format!(
            "the machine lists no L{level} cache"
        )));
    };
    // Too much for the level below, but little enough for a cache that others use too.
    let bytes = (below * 8).min(own / 2);
    let runtime = bench.on(&[cpu])?;
    let report = Workload::Chase.run(&runtime, Some(bytes), &|_| ())?;
    Ok(ns_per_op(&report.phases()[0]))
}

pub(super) fn path(
    bench: &mut Bench,
    machine: &Machine,
    from: NodeId,
    to: NodeId,
) -> Result<MemoryPath> {
    bench
        .progress
        .stage(&format!("memory, from node {from} to node {to}"));
    let mut cores: Vec<&Cpu> = machine.cpus.iter().filter(|cpu| cpu.node == from).collect();
    cores.dedup_by_key(|cpu| cpu.core);
    // Memory controllers would count other processes too.
    let bandwidth = |phase: &Phase| phase.dram_figure_by(DramMethod::Declared);
    let mut measure = |cpus: &[&Cpu], workload: Workload, read: fn(&Phase) -> Figure| {
        let runtime = bench.on(cpus)?.memory(Memory::Node(to));
        placed_figure(workload, &runtime, bench.bytes, read, |report| {
            bench.note(report)
        })
    };
    Ok(MemoryPath {
        from,
        to,
        latency_ns: measure(&cores[..1], Workload::Chase, ns_per_op)?,
        one_core_gib_per_second: measure(&cores[..1], Workload::Read, bandwidth)?,
        all_cores_gib_per_second: measure(&cores, Workload::Read, bandwidth)?,
    })
}

/// A figure of a workload whose pages must be on one node. If the node is too small, or the pages
/// end up elsewhere, only this figure is unavailable.
pub(crate) fn placed_figure(
    workload: Workload,
    runtime: &Runtime,
    bytes: Option<u64>,
    read: fn(&Phase) -> Figure,
    note: impl FnOnce(&coretally::Report),
) -> Result<Figure> {
    let report = match workload.run(runtime, bytes, &|_| ()) {
        Ok(report) => report,
        Err(error) => {
            return match error.downcast_ref().map(coretally::Error::kind) {
                Some(ErrorKind::System) => Ok(Figure::unavailable(error)),
                _ => Err(error),
            };
        }
    };
    note(&report);
    let phase = &report.phases()[0];
    let fault = report.placement_problem(phase);
    Ok(fault.map_or_else(|| read(phase), Figure::unavailable))
}

pub(super) fn ns_per_op(phase: &Phase) -> Figure {
    phase.figure("ns_per_op")
}

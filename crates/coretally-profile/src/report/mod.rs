//! Gives names to what was collected, once the program has ended.

mod blocks;
mod data;
mod lines;
mod names;
mod routines;

use std::cmp::Reverse;

use coretally_core::units::{count, percent};

pub use self::data::*;
use self::names::Names;
use crate::collector::Collector;
use crate::stacks::Frame;
use crate::tally::Tally;

/// Whether a problem that touches this part of the samples is worth a warning.
fn is_notable(part: u64, all: u64) -> bool {
    part > (all / 20).max(10)
}

pub(crate) fn profile(mut collector: Collector, method: Method, period_ns: Option<u64>) -> Profile {
    collector.flush();
    let Collector {
        mut spaces,
        stacks,
        phases,
        tally,
        ..
    } = collector;
    let blocks = blocks::hottest(&mut spaces, &stacks, &tally);
    let mut names = Names::new(&spaces, &collector.programs);
    let (routines, phase_list) = routines::routines(&mut names, &stacks, &tally, &phases.list);
    let blocks = blocks::named(blocks, &mut names);
    let waits = routines::waits(&mut names, &stacks, &tally);
    let is_cut = |stack| stacks.frames(Some(stack)).last() == Some(Frame::Cut);
    let cut = tally.costs.iter().filter(|((_, stack), _)| is_cut(*stack));
    let sampling = Sampling {
        method,
        is_hardware: method == Method::Pmu,
        period_ns,
        period_cycles: None,
        samples: tally.code_samples,
        threads: tally.threads.len() as u64,
        lost: collector.lost,
        outside_phases: phases.left_out,
        cut_stacks: cut.map(|(_, costs)| costs.samples).sum(),
        user_only: false,
    };
    let memory = collector.find_page.map(|_| remote_memory(&tally));
    let mut warnings = sampling_warnings(&sampling);
    warnings.extend(names.warnings(&stacks, &tally));
    let lines = lines::lines(&mut names, &stacks, tally, &mut warnings);
    if collector.is_throttled {
        warnings.push(
            "the kernel paused the sampling because it took too long; use a lower rate".into(),
        );
    }
    if phases.has_uncut_run {
        warnings.push(
            "a run of the library did not end, or had too many samples to hold back, so its set-up \
             is included and it has no costs per op; shorten it, or use a lower rate"
                .into(),
        );
    }
    Profile {
        sampling,
        phases: phase_list,
        routines,
        lines,
        blocks,
        waits: (method != Method::Recorded).then_some(waits),
        memory,
        warnings,
    }
}

fn sampling_warnings(sampling: &Sampling) -> Vec<String> {
    let mut warnings = Vec::new();
    if sampling.lost > 0 {
        warnings.push(format!(
            "{} samples or context switches were lost because the kernel's buffer was full; use a \
             lower rate, or raise `ulimit -l`",
            count(sampling.lost)
        ));
    }
    if is_notable(sampling.cut_stacks, sampling.samples) {
        warnings.push(format!(
            "{} of the stacks lack their outermost callers, so those callers' totals are too low; \
             the stacks are deeper than the part that is copied (see --stack-size), or pass \
             through code with no unwinding tables",
            percent(sampling.cut_stacks as f64 / sampling.samples as f64)
        ));
    }
    warnings
}

fn remote_memory(tally: &Tally) -> RemoteMemory {
    let cells = tally
        .traffic
        .iter()
        .map(|(&(chip, node), &samples)| MemoryCell {
            chip,
            node,
            samples,
        });
    let mut mappings = Vec::from_iter(tally.mappings.iter().map(|(name, located)| MemoryRow {
        name: name.clone(),
        samples: located.all,
        remote_samples: located.remote,
    }));
    mappings.sort_by_key(|row| Reverse((row.remote_samples, row.samples)));
    RemoteMemory {
        cells: cells.collect(),
        mappings,
        unknown: tally.with_address - tally.traffic.values().sum::<u64>(),
    }
}

//! Looks up names for the addresses in an outcome, in the program's debug information.

use anyhow::Result;
use coretally_core::units::count;
use coretally_model::views::Address;
use coretally_probe::protocol::{Outcome, Setup, Stop, Waiter};
use coretally_trace::{Mapping, Names, is_standard_source};

use super::cargo::Program;
use super::routines;

/// How many threads of a deadlock are described.
const MAX_WAITERS: usize = 16;

/// Names the routines and the basic blocks. `line_names` names the lines.
pub(crate) fn name_all(outcome: &mut Outcome, program: &Program) -> Result<()> {
    let mut names = names(outcome, program);
    for block in outcome.blocks.iter_mut().flat_map(|b| &mut b.blocks) {
        block.code = names.name(None, block.address);
    }
    if let Some(routines) = &mut outcome.routines {
        *routines = routines::name(routines, program, outcome.load_bias)?;
    }
    Ok(())
}

/// Why the probe ended the program, if it did.
pub(crate) fn describe_stop(outcome: &Outcome, program: &Program, setup: &Setup) -> Option<String> {
    let mut names = names(outcome, program);
    let name = &program.name;
    Some(match outcome.stop.as_ref()? {
        Stop::Deadlock(_) => format!("deadlock in the program {name}: all its threads wait"),
        Stop::Blocked(waiter) => format!(
            "in the program {name}, {}, and the model does not cover that call, so no other thread \
             could run; have threads wait only on locks, channels, pipes, sockets, sleeps and joins",
            describe(waiter, &mut names)
        ),
        Stop::Limit => format!(
            "the program {name} was stopped after {} cycles over all its threads, and the figures \
             end there; give it less work, or raise --max-cycles",
            count(setup.max_cycles)
        ),
    })
}

/// A line for each thread of a deadlock, if there was one.
pub(crate) fn describe_waiters(outcome: &Outcome, program: &Program) -> Vec<String> {
    let Some(Stop::Deadlock(waiters)) = &outcome.stop else {
        return Vec::new();
    };
    let mut names = names(outcome, program);
    let shown = waiters.iter().take(MAX_WAITERS);
    let shown = shown.map(|waiter| describe(waiter, &mut names));
    let more = (waiters.len() > MAX_WAITERS).then(|| "more threads wait".into());
    shown.chain(more).collect()
}

/// Names the call, and the innermost place in the program's own code.
fn describe(waiter: &Waiter, names: &mut Names) -> String {
    let is_own = |place: &String| !is_standard_source(place);
    let stack = Vec::from_iter(waiter.stack.iter().map(|&pc| names.name(None, Address(pc))));
    let function = stack
        .first()
        .and_then(|innermost| innermost.symbol.as_ref());
    let place = stack.iter().find_map(|name| name.location().filter(is_own));
    format!(
        "{} waits in {}{}{}",
        waiter.thread,
        waiter.call,
        function
            .map(|name| format!(" under {name}"))
            .unwrap_or_default(),
        place
            .map(|place| format!(" at {place}"))
            .unwrap_or_default(),
    )
}

pub(super) fn names(outcome: &Outcome, program: &Program) -> Names {
    let bytes = program.path.metadata().map_or(0, |file| file.len());
    Names::new(vec![Mapping {
        process: None,
        range: outcome.load_bias..outcome.load_bias + bytes,
        file_offset: 0,
        path: program.path.clone(),
        build_id: None,
    }])
}

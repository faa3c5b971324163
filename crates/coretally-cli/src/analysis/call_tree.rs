//! Converts the stacks of the routines view to a [`CallTree`], the type that regions also use.

use std::collections::BTreeMap;

use coretally::call_tree::{CallTree, Cost, Frame, Stack};
use coretally_model::views::Name;
use coretally_model::views::routines::{self, INLINED, RoutinesReport};

use crate::documents::views::origin::{FLOPS, UNDECODED, ViewData};

pub(crate) fn of_routines(data: ViewData<RoutinesReport>) -> ViewData<CallTree> {
    let ViewData { origin, report } = data;
    let names = BTreeMap::from_iter(report.functions.iter().map(|name| (name.address, name)));
    let mut tree = CallTree::default();
    let mut frames = BTreeMap::new();
    for stack in &report.stacks {
        let frame = *frames.entry(stack.function).or_insert_with(|| {
            let name = |address| {
                names
                    .get(&address)
                    .map_or(address.into(), |&name| name.clone())
            };
            tree.frames.push(frame(stack.function.map(name)));
            tree.frames.len() - 1
        });
        tree.stacks.push(Stack {
            parent: stack.parent,
            frame,
            calls: stack.calls,
            costs: Vec::new(),
        });
    }

    // A cost that no stack has is left out.
    let mut add = |name: &str, of: &dyn Fn(&routines::Stack) -> Option<u64>| {
        if report.stacks.is_empty() || report.stacks.iter().any(|stack| of(stack).is_some()) {
            let (name, source) = (name.into(), origin.source_of(name));
            tree.costs.push(Cost { name, source });
            let pairs = tree.stacks.iter_mut().zip(&report.stacks);
            pairs.for_each(|(to, from)| to.costs.push(of(from).unwrap_or(0)));
        }
    };
    let levels = report.stacks.first().map_or(0, |stack| stack.misses.len());
    add("cycles", &|stack| Some(stack.cycles()));
    add("instructions", &|stack| stack.instructions);
    for level in 0..levels {
        add(&format!("l{}_misses", level + 1), &|stack| {
            stack.misses.get(level).copied()
        });
    }
    if !origin.unavailable.contains_key("line_use") {
        add("words_used", &|stack| Some(stack.words_used));
        add("words_fetched", &|stack| Some(stack.words_fetched));
    }
    add(FLOPS, &|stack| stack.flops);
    add("base_cycles", &|stack| Some(stack.base_cycles));
    add("memory_cycles", &|stack| {
        Some(stack.cycles() - stack.base_cycles)
    });
    for level in 0..levels {
        let cycles = |stack: &routines::Stack| stack.memory_cycles.caches.get(level).copied();
        add(&format!("l{}_cycles", level + 1), &cycles);
    }
    add("transfer_cycles", &|stack| {
        Some(stack.memory_cycles.transfers)
    });
    add("dram_cycles", &|stack| Some(stack.memory_cycles.dram));
    if report.stacks.iter().any(|stack| stack.flops.is_some()) {
        add(UNDECODED, &|stack| stack.flops.is_none().then_some(1));
    }
    ViewData {
        origin,
        report: tree,
    }
}

fn frame(name: Option<Name>) -> Frame {
    match name {
        Some(name) => Frame {
            name: name.to_string(),
            address: Some(name.address.0).filter(|address| !INLINED.contains(address)),
            location: name.location(),
        },
        None => Frame {
            name: "(beyond the limits)".into(),
            ..Frame::default()
        },
    }
}

//! Turns stacks of addresses into stacks of functions, with those that were inlined.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use coretally_model::views::Name;
use coretally_trace::routines_among;
use rustc_hash::FxHashMap;

use super::data::{Phase, Routines, Stack, Wait};
use super::names::Names;
use crate::stacks::{Frame, StackId, Stacks};
use crate::tally::Tally;

struct Builder<'a, 'n> {
    names: &'a mut Names<'n>,
    routines: Routines,
    /// By module and mangled name.
    functions: FxHashMap<(Option<u32>, String), usize>,
    children: FxHashMap<(Option<usize>, usize), usize>,
    /// By phase and stack of addresses.
    built: FxHashMap<(Option<u32>, StackId), usize>,
}

pub(super) fn routines(
    names: &mut Names,
    stacks: &Stacks,
    tally: &Tally,
    phases: &[(String, u64)],
) -> (Routines, Vec<Phase>) {
    let chips = BTreeSet::from_iter(
        tally
            .costs
            .values()
            .flat_map(|costs| costs.by_chip.keys().copied()),
    );
    let mut builder = Builder {
        names,
        routines: Routines {
            chips: chips.into_iter().collect(),
            ..Routines::default()
        },
        functions: FxHashMap::default(),
        children: FxHashMap::default(),
        built: FxHashMap::default(),
    };
    let phases = Vec::from_iter(phases.iter().map(|(name, ops)| Phase {
        stack: builder.labelled(None, format!("(phase {name})")),
        name: name.clone(),
        ops: *ops,
    }));
    // A function keeps the source line at which it is first met, so the busiest stacks go first.
    let mut costs = Vec::from_iter(&tally.costs);
    costs.sort_by_key(|(_, costs)| Reverse(costs.samples));
    for (&(phase, stack), costs) in costs {
        let root = phase.map(|phase| phases[phase as usize].stack);
        let at = builder.stack(stacks, phase, root, stack);
        let Routines { chips, stacks, .. } = &mut builder.routines;
        let stack = &mut stacks[at];
        stack.samples += costs.samples;
        stack.memory_samples += costs.memory.all;
        stack.remote_samples += costs.memory.remote;
        stack.asleep_ns += costs.asleep_ns;
        for (samples, chip) in stack.by_chip.iter_mut().zip(chips) {
            *samples += costs.by_chip.get(chip).unwrap_or(&0);
        }
    }
    (builder.routines, phases)
}

impl Builder<'_, '_> {
    fn stack(
        &mut self,
        stacks: &Stacks,
        phase: Option<u32>,
        root: Option<usize>,
        stack: StackId,
    ) -> usize {
        if let Some(&built) = self.built.get(&(phase, stack)) {
            return built;
        }
        let (caller, frame) = stacks.get(stack);
        let parent = caller
            .map(|caller| self.stack(stacks, phase, root, caller))
            .or(root);
        let built = match frame {
            Frame::At(place) => {
                let frames = self.names.frames(place);
                let innermost = routines_among(&frames).fold(parent, |parent, frame| {
                    let key = (Some(place.module), frame.linkage_name.clone());
                    Some(self.child(parent, key, self.names.name(place, frame)))
                });
                innermost.unwrap_or_default()
            }
            Frame::Unread(unread) => {
                let path = &self.names.spaces.unread[unread as usize].0;
                let name = path.file_name().unwrap_or(path.as_os_str());
                self.labelled(parent, format!("(in {})", name.display()))
            }
            Frame::Unmapped => self.labelled(parent, "(unknown code)".into()),
            Frame::Kernel => self.labelled(parent, "(kernel)".into()),
            Frame::Cut => self.labelled(parent, "(callers not found)".into()),
        };
        self.built.insert((phase, stack), built);
        built
    }

    fn labelled(&mut self, parent: Option<usize>, label: String) -> usize {
        let name = Name {
            symbol: Some(label.clone()),
            ..Name::default()
        };
        self.child(parent, (None, label), name)
    }

    fn child(&mut self, parent: Option<usize>, key: (Option<u32>, String), name: Name) -> usize {
        let Routines {
            chips,
            functions,
            stacks,
        } = &mut self.routines;
        let function = *self.functions.entry(key).or_insert_with(|| {
            functions.push(name);
            functions.len() - 1
        });
        *self.children.entry((parent, function)).or_insert_with(|| {
            stacks.push(Stack {
                parent,
                function,
                by_chip: vec![0; chips.len()],
                ..Stack::default()
            });
            stacks.len() - 1
        })
    }
}

pub(super) fn waits(names: &mut Names, stacks: &Stacks, tally: &Tally) -> Vec<Wait> {
    let mut waits = BTreeMap::new();
    for (&(_, stack), costs) in tally
        .costs
        .iter()
        .filter(|(_, costs)| costs.asleep_samples > 0)
    {
        let Some((site, callee)) = names.own_code(stacks.frames(Some(stack))) else {
            continue;
        };
        let wait = waits.entry((site.symbol.clone(), site.location(), callee.clone()));
        let wait = wait.or_insert(Wait {
            site,
            callee,
            samples: 0,
            ns: 0,
        });
        wait.samples += costs.asleep_samples;
        wait.ns += costs.asleep_ns;
    }
    let mut waits = Vec::from_iter(waits.into_values());
    waits.sort_by_key(|wait| Reverse(wait.ns));
    waits
}

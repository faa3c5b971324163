//! Keeps the parts of a run apart: each phase of each arm, and the set-up, which is all the rest.
//!
//! A worker is in a phase while its own window is open. A thread that the library does not know,
//! such as one of a pool, is in a phase while any worker is. The simulator counts into the running
//! thread's part, and the other parts' counts wait here.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, swap, take};

use coretally_core::names::numbered;
use coretally_model::CoreId;
use coretally_model::cache::SavedCounts;
use coretally_model::timing::Counts;
use coretally_model::views::lines::Lines;
use coretally_model::views::{Position, Profile};

use super::Simulator;
use crate::protocol::{self, Setup, ThreadOutcome};
use crate::scheduler::Tid;

/// The numbers of the set-up that is modelled, and of that which is skipped. The phases follow.
const SET_UP: usize = 0;
const SKIPPED: usize = 1;
/// Once there are this many parts, a phase is added to an earlier one that has its name.
const MAX_DISTINCT: usize = 100;

pub(crate) struct Parts {
    all: Vec<Part>,
    /// The part that the simulator counts into.
    current: usize,
    /// The phase of each window that is open, the latest last.
    open: Vec<usize>,
    /// The arms' names. Their numbers start at 1.
    arms: Vec<String>,
    /// The rounds that are under way. There are several if a round makes a comparison of its own.
    rounds: Vec<Round>,
}

struct Part {
    arm: Option<usize>,
    phase: Option<String>,
    ops: u64,
    threads: BTreeMap<Tid, ThreadOutcome>,
    /// The cores that each of them ran on.
    cores: BTreeSet<(Tid, CoreId)>,
    caches: SavedCounts,
    lines: Lines,
    seen_by_lines: [u64; 2],
    private_l2_hits: [u64; 2],
    profile: Option<Profile>,
}

struct Round {
    arm: usize,
    is_timed: bool,
    /// The phases that it has had.
    phases: Vec<usize>,
}

/// Which part a thread is in.
#[derive(Default)]
pub(super) struct Membership {
    /// The phase of its own window, if that is open.
    window: Option<usize>,
    part: usize,
    /// Its busy cycles and its counts when it joined that part.
    joined_at: (u64, Counts),
}

impl Part {
    fn new(setup: &Setup, arm: Option<usize>, phase: Option<&str>) -> Self {
        Self {
            arm,
            phase: phase.map(Into::into),
            ops: 0,
            threads: BTreeMap::new(),
            cores: BTreeSet::new(),
            caches: SavedCounts::default(),
            lines: Lines::new(setup.machine.hierarchy.line_size),
            seen_by_lines: [0; 2],
            private_l2_hits: [0; 2],
            profile: setup.in_detail.then(Profile::default),
        }
    }
}

impl Parts {
    pub(super) fn new(setup: &Setup) -> Self {
        let skipped = Part {
            profile: None,
            ..Part::new(setup, None, None)
        };
        Self {
            all: vec![Part::new(setup, None, None), skipped],
            current: SET_UP,
            open: Vec::new(),
            arms: Vec::new(),
            rounds: Vec::new(),
        }
    }

    #[inline(always)]
    pub(super) fn has_open_window(&self) -> bool {
        !self.open.is_empty()
    }

    pub(crate) fn add_arm(&mut self, name: &str) -> usize {
        self.arms.push(name.into());
        self.arms.len()
    }

    pub(crate) fn add_ops(&mut self, part: usize, ops: u64) {
        if let Some(part) = self.all.get_mut(part).filter(|part| part.phase.is_some()) {
            part.ops = part.ops.saturating_add(ops);
        }
    }

    pub(crate) fn start_round(&mut self, arm: usize, is_timed: bool) {
        self.rounds.push(Round {
            arm,
            is_timed,
            phases: Vec::new(),
        });
    }

    pub(crate) fn end_round(&mut self) {
        self.rounds.pop();
    }

    /// The part that an earlier phase of this name has, if the new one belongs there too.
    fn earlier(&self, name: &str) -> Option<usize> {
        let round = self.rounds.last();
        let mut alike = (0..self.all.len()).filter(|&number| {
            let part = &self.all[number];
            part.phase.as_deref() == Some(name) && part.arm == round.map(|round| round.arm)
        });
        match round {
            _ if self.all.len() >= MAX_DISTINCT => alike.next_back(),
            Some(round) => alike.find(|number| !round.phases.contains(number)),
            None => None,
        }
    }
}

impl Simulator {
    /// Returns the part of a phase that is about to start. The rounds of an arm share their parts.
    pub(crate) fn add_phase(&mut self, name: &str) -> usize {
        let parts = &mut self.parts;
        if parts.rounds.iter().any(|round| !round.is_timed) {
            return SET_UP;
        }
        let number = parts.earlier(name).unwrap_or_else(|| {
            let arm = parts.rounds.last().map(|round| round.arm);
            parts.all.push(Part::new(&self.setup, arm, Some(name)));
            parts.all.len() - 1
        });
        if let Some(round) = parts.rounds.last_mut() {
            round.phases.push(number);
        }
        number
    }

    /// Opens the running thread's window in a phase, or closes it.
    pub(crate) fn set_window(&mut self, window: Option<usize>) {
        self.skipping.is_allowed = self.setup.skips_set_up;
        if self.current.membership.window.or(window).is_some() {
            self.stop_skipping();
        }
        let open = &mut self.parts.open;
        let closed = replace(&mut self.current.membership.window, window);
        if let Some(position) = open.iter().position(|&phase| Some(phase) == closed) {
            open.remove(position);
        }
        open.extend(window);
        self.follow_part();
    }

    /// Counts into the running thread's part from now on. Call it whenever that may have changed.
    #[inline(always)]
    pub(super) fn follow_part(&mut self) {
        let (thread, open) = (&self.current, &self.parts.open);
        let shared = || open.last().copied().filter(|_| !thread.is_excluded);
        let outside = if self.is_skipping() { SKIPPED } else { SET_UP };
        let part = thread.membership.window.or_else(shared).unwrap_or(outside);
        if part != self.parts.current {
            self.count_into(part);
        }
        if part != self.current.membership.part {
            self.join_part(part);
        }
    }

    #[cold]
    fn count_into(&mut self, part: usize) {
        // The current part's entry holds nothing, and that is passed on to the new one.
        for number in [replace(&mut self.parts.current, part), part] {
            let saved = &mut self.parts.all[number];
            self.machine.swap_counts(&mut saved.caches);
            swap(&mut self.lines, &mut saved.lines);
            swap(&mut self.seen_by_lines, &mut saved.seen_by_lines);
            swap(&mut self.private_l2_hits, &mut saved.private_l2_hits);
            swap(&mut self.profile, &mut saved.profile);
        }
    }

    #[cold]
    fn join_part(&mut self, part: usize) {
        self.add_to_part(self.current.id);
        let thread = &mut *self.current;
        thread.membership.part = part;
        if let Some(profile) = &mut self.profile {
            thread.position = Position::default();
            for frame in &mut thread.frames {
                frame.callers_position = thread.position;
                profile.resume(&mut thread.position, frame.called_at, frame.pc);
            }
        }
    }

    /// Adds what a thread has done since the last call to the totals of its part.
    fn add_to_part(&mut self, id: Tid) {
        let thread = self.thread_mut(id);
        let (part, now) = (thread.membership.part, thread.outcome());
        let joined_at = (now.cycles, now.counts.clone());
        let (cycles, counts) = replace(&mut thread.membership.joined_at, joined_at);
        // It may have been on its earlier cores at any time, so they are counted with the set-up.
        let earlier = if part == SET_UP {
            0
        } else {
            thread.cores.len() - 1
        };
        let cores = Vec::from_iter(thread.cores[earlier..].iter().map(|&core| (id, core)));
        let part = &mut self.parts.all[part];
        part.cores.extend(cores);
        let total = part.threads.entry(id).or_default();
        total.cycles += now.cycles - cycles;
        total.counts.add_between(&counts, &now.counts);
        total.name = now.name;
    }

    /// The views of every part. It consumes their counts.
    pub(super) fn finish_parts(&mut self) -> Vec<protocol::Part> {
        (0..self.threads.len()).for_each(|id| self.add_to_part(Tid(id)));
        let arms = numbered(self.parts.arms.iter().map(String::as_str));
        let numbers = (0..self.parts.all.len()).filter(|&number| number != SKIPPED);
        let skipped = self.parts.all[SKIPPED].threads.values();
        let skipped = skipped
            .map(|own| own.counts.loads + own.counts.stores)
            .sum();
        let finish = |number| {
            self.count_into(number);
            let part = &mut self.parts.all[number];
            let (threads, cores) = (take(&mut part.threads), take(&mut part.cores));
            protocol::Part {
                phase: part.phase.take(),
                ops: part.ops,
                arm: part.arm.map(|arm| arms[arm - 1].clone()),
                ..self.finish_part(threads.into_values().collect(), cores)
            }
        };
        let mut parts = Vec::from_iter(numbers.map(finish));
        parts[SET_UP].skipped_accesses = skipped;
        for arm in arms.iter().map(Some).chain([None]) {
            let of_arm = parts.iter_mut().filter(|part| part.arm.as_ref() == arm);
            let phases = Vec::from_iter(of_arm.filter_map(|part| part.phase.as_mut()));
            let names = numbered(phases.iter().map(|name| name.as_str()));
            phases
                .into_iter()
                .zip(names)
                .for_each(|(old, new)| *old = new);
        }
        parts
    }
}

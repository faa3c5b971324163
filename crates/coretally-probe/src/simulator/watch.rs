//! Accesses that must be seen one by one: those of a sampled burst, and all if fields are padded.

use coretally_model::padding::Padding;
use coretally_model::views::lines::Touch;

use super::{RawAccess, Simulator, Thread};
use crate::scheduler::Tid;

const BURST_ACCESSES: usize = 64;
/// The cycles between a thread's bursts, at first.
const FIRST_INTERVAL: u64 = 4_096;
/// The interval doubles after each this many bursts, so that a long run takes few more.
const BURSTS_PER_STEP: u64 = 2_048;

#[derive(Default)]
pub(super) struct Watch {
    bursts: u64,
    pub(super) padding: Option<Box<Padding>>,
}

/// One thread's sampling.
#[derive(Default)]
pub(super) struct Burst {
    is_open: bool,
    touches: Vec<Touch>,
    /// The cycle from which the next one may start.
    due: u64,
}

impl Watch {
    /// The address that the model sees for one of the program's.
    #[inline(always)]
    pub(super) fn padded_address(&mut self, address: u64) -> u64 {
        let padding = self.padding.as_mut();
        padding.map_or(address, |padding| padding.divert(address, 1).0)
    }

    /// The program's own address for one that the model has seen.
    #[inline(always)]
    pub(super) fn real_address(&self, address: u64) -> u64 {
        let padding = self.padding.as_ref();
        padding.map_or(address, |padding| padding.real_address(address))
    }
}

impl Simulator {
    /// Starts to pad the fields that the setup names. Call it before the program runs.
    pub(crate) fn start_padding(&mut self, load_bias: u64) {
        if !self.setup.pads.is_empty() {
            self.watch.padding = Some(Padding::new(self.setup.pads.clone(), load_bias).into());
        }
    }

    /// Whether the running thread's next access must go through [`divert`](Self::divert).
    #[inline(always)]
    pub(super) fn is_watched(&self) -> bool {
        self.current.burst.is_open || self.watch.padding.is_some()
    }

    /// Starts a burst, if one is due and there is another thread to compare it with.
    pub(super) fn start_burst(&mut self) {
        if self.threads.len() > 1 && self.current.timed.clock.cycles() >= self.current.burst.due {
            self.current.burst.is_open = true;
            self.fast_path.forbid_repeats();
        }
    }

    /// The start of an access, as the model is to see it: at its padded address, and within a line.
    #[inline(always)]
    pub(crate) fn divert(&mut self, mut access: RawAccess) -> RawAccess {
        let line_size = self.line_size();
        let in_line = |address: u64| line_size - (address & (line_size - 1));
        access.size = access.size.min(in_line(access.address));
        if let Some(padding) = &mut self.watch.padding {
            let (address, size) = padding.divert(access.address, access.size);
            (access.address, access.size) = (address, size.min(in_line(address)));
        } else if self.current.burst.is_open {
            self.add_to_burst(access);
        }
        access
    }

    #[cold]
    fn add_to_burst(&mut self, access: RawAccess) {
        let touches = &mut self.current.burst.touches;
        touches.push(Touch {
            address: access.address,
            size: access.size as u32,
            writes: access.kind.writes(),
        });
        if touches.len() < BURST_ACCESSES {
            return;
        }
        let mut touches = std::mem::take(touches);
        let interval = FIRST_INTERVAL << (self.watch.bursts / BURSTS_PER_STEP).min(32);
        let (id, now) = (self.current.id, self.current.timed.clock.cycles());
        let thread = |id| thread(&self.current, &self.threads, id);
        let owner = |address| self.owners.find(address, &self.allocations, thread);
        self.lines
            .neighbours()
            .add(id.0, (now, interval), &mut touches, owner);
        self.watch.bursts += 1;
        touches.clear();
        self.current.burst = Burst {
            is_open: false,
            touches,
            due: now + interval,
        };
    }
}

/// Looks a thread up, without borrowing the whole simulator.
pub(super) fn thread<'a>(
    current: &'a Thread,
    others: &'a [Box<Thread>],
    id: Tid,
) -> Option<&'a Thread> {
    match id == current.id {
        true => Some(current),
        false => others.get(id.0).map(|thread| &**thread),
    }
}

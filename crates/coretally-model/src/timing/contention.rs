//! Lines that cores contend for. Each serves one request at a time.

use super::Time;
use crate::CoreId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The size of the filter that remembers which lines have ever moved between cores.
const FILTER_BITS: usize = 1 << 20;
/// A line that has not moved, and has not been polled, for this long is no longer contended.
const IDLE_AFTER: Time = Time::from_cycles(20_000.0);
/// Idle lines are forgotten only once there are this many lines.
const FEW_LINES: usize = 1 << 12;
/// A read of a line that is already shared takes nothing from another core, so it keeps the line
/// busy for only this share of its latency.
const SHARED_READ: f64 = 0.35;

/// A core that has a copy of a line, or is waiting for one.
#[derive(Clone, Copy, Debug)]
struct Holder {
    core: CoreId,
    arrival: Time,
    /// The usual latency from where its copy comes.
    latency: Time,
    /// When another core's request takes each right away. [`Time::NEVER`] if none has come yet.
    reads_until: Time,
    writes_until: Time,
}

impl Holder {
    fn new(core: CoreId, arrival: Time, latency: Time, writes: bool) -> Self {
        Self {
            core,
            arrival,
            latency,
            reads_until: Time::NEVER,
            writes_until: if writes { Time::NEVER } else { Time::ZERO },
        }
    }
}

/// A request's place in a line's queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slot {
    /// When the other cores lose their rights.
    pub(super) handover: Time,
    pub(super) arrival: Time,
}

/// What a request costs, and how it shares that time with the line's present holders.
pub(super) struct Rules<F> {
    /// The latency of a transfer from this core to the one that asks.
    pub(super) latency_from: F,
    /// See [`Costs::hold`](super::Costs::hold).
    pub(super) hold: f64,
    pub(super) writer_serves_reads: bool,
}

#[derive(Debug)]
pub(super) struct ContendedLine {
    holders: SmallVec<[Holder; 2]>,
    /// The last core in the queue that writes.
    pub(super) writer: CoreId,
    /// When the last request in the queue gets its turn, and when it will have been served.
    last_start: Time,
    free_at: Time,
    polled_at: Time,
    /// A buffered store reaches the modelled caches before its turn. Until this time, they may
    /// therefore disagree with `holders`.
    pub(super) reordered_until: Time,
}

impl ContendedLine {
    fn is_idle(&self, now: Time) -> bool {
        now >= self.free_at.max(self.polled_at) + IDLE_AFTER
    }

    /// When the core got or gets a copy that allows this access, unless it must ask for one.
    pub(super) fn arrival(&self, core: CoreId, writes: bool, now: Time) -> Option<Time> {
        Some(self.holder(core, writes, now)?.arrival)
    }

    /// Like `arrival`, for a copy that is still on its way, with a latency of more than `least`.
    pub(super) fn distant_arrival(
        &self,
        (core, writes, now): (CoreId, bool, Time),
        least: Time,
    ) -> Option<Time> {
        let holder = self.holder(core, writes, now)?;
        (now < holder.arrival && holder.latency > least).then_some(holder.arrival)
    }

    fn holder(&self, core: CoreId, writes: bool, now: Time) -> Option<&Holder> {
        let holder = self.holders.iter().find(|holder| holder.core == core)?;
        let until = match writes {
            true => holder.writes_until,
            false => holder.reads_until,
        };
        (now < until).then_some(holder)
    }

    /// How long it will be until no request is waiting for its turn.
    pub(super) fn backlog(&self, now: Time) -> Time {
        self.last_start - now
    }

    /// Adds a request to the end of the queue. `vary` adds jitter to its latency.
    pub(super) fn queue(
        &mut self,
        (core, writes, now): (CoreId, bool, Time),
        rules: Rules<impl Fn(CoreId) -> Time>,
        vary: impl FnOnce(Time) -> Time,
    ) -> Slot {
        self.holders
            .retain(|holder| holder.core != core && now < holder.reads_until);
        let present = || self.holders.iter().filter(|h| h.reads_until == Time::NEVER);
        let latencies = present().map(|holder| (rules.latency_from)(holder.core));
        let latency = match (writes, rules.writer_serves_reads) {
            (true, _) => latencies.max(),
            (false, false) => latencies.min(),
            (false, true) => Some((rules.latency_from)(self.writer)),
        };
        let usual = latency.unwrap_or_default();
        let latency = vary(usual);
        let takes_a_right = writes || present().any(|h| h.writes_until == Time::NEVER);
        let busy = latency.times(if takes_a_right { 1.0 } else { SHARED_READ });

        let start = now.max(self.free_at);
        let (handover, arrival) = (start + busy.times(rules.hold), start + latency);
        (self.last_start, self.free_at) = (start, start + busy);
        for holder in &mut self.holders {
            // A core always gets to make the access that it has waited for.
            let end = handover.max(holder.arrival + Time::LEAST);
            holder.writes_until = holder.writes_until.min(end);
            if writes {
                holder.reads_until = holder.reads_until.min(end);
            }
        }
        self.holders.push(Holder::new(core, arrival, usual, writes));
        if writes {
            self.writer = core;
        }
        Slot { handover, arrival }
    }
}

#[derive(Debug)]
pub(super) struct Contention {
    lines: FxHashMap<u64, ContendedLine>,
    /// The number of lines at which the idle ones are next forgotten.
    prune_at: usize,
    ever_moved: Box<[u64; FILTER_BITS / 64]>,
    /// Lets a program that shares nothing skip `ever_moved`.
    any_moved: bool,
}

impl Contention {
    pub(super) fn new() -> Self {
        Self {
            lines: FxHashMap::default(),
            prune_at: FEW_LINES,
            ever_moved: filled(),
            any_moved: false,
        }
    }

    /// False if the line has never moved. A line that shares its low bits can make it true.
    #[inline(always)]
    pub(super) fn may_have_moved(&self, line: u64) -> bool {
        self.any_moved && self.ever_moved[line as usize % FILTER_BITS / 64] >> (line % 64) & 1 == 1
    }

    pub(super) fn is_contended(&self, line: u64, now: Time) -> bool {
        self.may_have_moved(line) && self.lines.get(&line).is_some_and(|l| !l.is_idle(now))
    }

    pub(super) fn get(&mut self, line: u64, now: Time) -> Option<&mut ContendedLine> {
        self.may_have_moved(line).then_some(())?;
        self.lines.get_mut(&line).filter(|line| !line.is_idle(now))
    }

    /// Starts to follow a line that `writer` wrote last, and that `reader` has read since.
    pub(super) fn follow(&mut self, line: u64, writer: CoreId, reader: Option<CoreId>, now: Time) {
        self.ever_moved[line as usize % FILTER_BITS / 64] |= 1 << (line % 64);
        self.any_moved = true;
        if self.lines.len() >= self.prune_at {
            self.lines.retain(|_, line| !line.is_idle(now));
            self.prune_at = FEW_LINES.max(2 * self.lines.len());
        }
        let cores = [writer].into_iter().chain(reader.filter(|&r| r != writer));
        let holder = |core| Holder::new(core, Time::ZERO, Time::ZERO, reader.is_none());
        let followed = ContendedLine {
            holders: cores.map(holder).collect(),
            writer,
            last_start: now,
            free_at: now,
            polled_at: now,
            reordered_until: Time::ZERO,
        };
        self.lines.insert(line, followed);
    }

    /// Keeps a line contended for as long as a core spins on it, so that the core sees the next
    /// write on time.
    pub(super) fn poll(&mut self, line: u64, core: CoreId, now: Time) {
        match self.get(line, now) {
            Some(line) => line.polled_at = line.polled_at.max(now),
            None => self.follow(line, core, Some(core), now),
        }
    }
}

/// Built on the heap, since it may not fit the stack.
pub(super) fn filled<T: Clone + Default, const N: usize>() -> Box<[T; N]> {
    let Ok(array) = vec![T::default(); N].try_into() else {
        unreachable!("the length is N")
    };
    array
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn at(cycles: u64) -> Time {
        Time::from_cycles(cycles as f64)
    }

    /// A line that core 0 has written. Cores 0 to 9 are on one chip, and the others on another.
    fn written() -> Contention {
        let mut contention = Contention::new();
        contention.follow(1, CoreId(0), None, at(0));
        contention
    }

    fn ask(line: &mut ContendedLine, core: u32, writes: bool, now: u64, by_writer: bool) -> Slot {
        let rules = Rules {
            latency_from: |from: CoreId| at(if from.0 / 10 == core / 10 { 100 } else { 300 }),
            hold: 0.5,
            writer_serves_reads: by_writer,
        };
        line.queue((CoreId(core), writes, at(now)), rules, |time| time)
    }

    #[test]
    fn writes_take_turns_and_the_old_owner_has_the_first_half() {
        let mut contention = written();
        let line = contention.get(1, at(0)).unwrap();
        let arrivals = [1, 2, 10].map(|core| ask(line, core, true, 0, false).arrival.cycles());
        assert_eq!(arrivals, [100, 200, 500]);
        let may_write = |core, now| line.arrival(CoreId(core), true, at(now)).is_some();
        assert_eq!([may_write(0, 49), may_write(0, 50)], [true, false]);
        assert_eq!([may_write(2, 349), may_write(2, 350)], [true, false]);
    }

    #[test]
    fn each_reader_needs_a_copy_and_a_write_waits_for_the_farthest() {
        for (by_writer, expected) in [(false, [300, 400, 435, 670]), (true, [300, 600, 505, 740])] {
            let mut contention = written();
            let line = contention.get(1, at(0)).unwrap();
            let requests = [(10, false), (11, false), (1, false), (0, true)];
            let arrivals = requests.map(|(core, writes)| ask(line, core, writes, 0, by_writer));
            assert_eq!(arrivals.map(|slot| slot.arrival.cycles()), expected);
        }
    }

    #[test]
    fn only_a_distant_copy_that_is_on_its_way_can_be_shared() {
        for (core, now, expected) in [(10, 50, Some(at(300))), (10, 300, None), (1, 50, None)] {
            let mut contention = written();
            let line = contention.get(1, at(0)).unwrap();
            ask(line, core, true, 0, false);
            let shared = line.distant_arrival((CoreId(core), true, at(now)), at(100));
            assert_eq!(shared, expected);
        }
    }

    #[test]
    fn a_line_stays_contended_while_it_is_polled() {
        let mut contention = written();
        contention.poll(1, CoreId(0), at(15_000));
        let is_contended = [30_000, 35_000].map(|now| contention.is_contended(1, at(now)));
        assert_eq!(is_contended, [true, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_two_cores_may_write_at_once(
            requests in proptest::collection::vec((0..20u32, any::<bool>(), 0..200u64), 1..40),
        ) {
            let mut contention = written();
            let line = contention.get(1, at(0)).unwrap();
            let mut now = 0;
            for (core, writes, gap) in requests {
                now += gap;
                if line.arrival(CoreId(core), writes, at(now)).is_none() {
                    ask(line, core, writes, now, false);
                }
                for time in (now..now + 2_000).step_by(25).map(at) {
                    let has = |&core: &u32| line.arrival(CoreId(core), true, time).is_some_and(|t| t <= time);
                    prop_assert!((0..20).filter(has).count() <= 1);
                }
            }
        }
    }
}

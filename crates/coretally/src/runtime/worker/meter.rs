//! Reads one worker's clocks, events and stat blocks at both ends of a window.

use std::collections::BTreeMap;
use std::ops::Range;

use coretally_core::{CpuId, NodeId, Warning};

use super::stretches::{combine, leave_out_pauses};
use crate::pmu::modelled::ModelledCounters;
use crate::pmu::others::EventSpecs;
use crate::pmu::{Events, ThreadCounters};
use crate::readings::raw::{Live, RegionReadings, StatBlocks, WorkerReadings};
use crate::stats::Heap;
use crate::stats::heap::{self, HeapCounts};
use crate::stats::record::{self, StatBlock};
use crate::stats::regions::{self, Gains, Overhead};
use crate::system::clock::{now_ns, spin_until, thread_cpu_ns};
use crate::system::platform::{self, core_ghz, ticks};
use crate::system::task::{ThreadId, WaitClock};
use crate::system::usage;

/// One worker's part of one phase.
pub(crate) struct Measured {
    pub(crate) name: String,
    /// Its stat blocks are kept in `blocks` for now. They can be ordered only once all types are
    /// known.
    pub(crate) readings: WorkerReadings,
    pub(crate) blocks: StatBlocks,
    /// False for a `measure_once` that called neither `add_ops` nor `running`.
    pub(crate) counted_ops: bool,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) has_warmed_up: bool,
    pub(crate) is_optimised: bool,
    pub(crate) dropped_result: Option<String>,
    /// The addresses of the slices for which it declared traffic.
    pub(crate) slices: Vec<Range<usize>>,
    /// Read by the worker that finished last.
    pub(crate) free_after: Option<BTreeMap<NodeId, u64>>,
}

pub(crate) struct Meter {
    events: ThreadCounters,
    /// On a modelled machine, these replace `events`.
    modelled: Option<ModelledCounters>,
    wait_clock: Option<WaitClock>,
    /// How long it takes to read the start of a window.
    reading_ns: u64,
    ghz_before: Option<f64>,
    blocks_before: StatBlocks,
    /// What the record's earlier threads left in `uncounted_bytes`.
    uncounted_before: i64,
    start: Clocks,
    end: Clocks,
    /// Present once the window has had a pause.
    earlier: Option<Earlier>,
}

/// The stretches before the present one.
struct Earlier {
    sum: WorkerReadings,
    /// What a stretch with no op reads. Stretches can be short, so this is taken off each.
    empty: WorkerReadings,
}

/// What the stat blocks and regions had gained when they were put on hold.
pub(crate) struct Held(StatBlocks, Gains);

#[derive(Clone, Copy, Default)]
struct Clocks {
    ns: u64,
    ticks: u64,
    cpu_ns: u64,
    waiting_ns: Option<u64>,
    sleeps: u64,
}

impl Meter {
    pub(crate) fn new(events: &Events, cpu: CpuId) -> Self {
        Self {
            events: ThreadCounters::open(events, cpu),
            modelled: ModelledCounters::open(events),
            wait_clock: WaitClock::of(ThreadId::current()),
            reading_ns: 0,
            ghz_before: None,
            blocks_before: StatBlocks::new(),
            uncounted_before: uncounted_bytes(),
            start: Clocks::default(),
            end: Clocks::default(),
            earlier: None,
        }
    }

    pub(crate) fn specs(&self) -> EventSpecs {
        self.events.specs()
    }

    pub(crate) fn begin_phase(&mut self, number: u64) {
        if let Some(modelled) = &mut self.modelled {
            modelled.phase = number;
        }
    }

    /// Tells a modelled machine how many ops the window had.
    pub(crate) fn end_phase(&self, ops: u64) {
        self.modelled
            .iter()
            .for_each(|counts| counts.announce_ops(ops));
    }

    /// Reads the stat blocks and regions. `heap` is what the user's code has counted.
    pub(crate) fn read_counts(&mut self, heap: HeapCounts) {
        self.blocks_before = read_blocks(heap);
        regions::mark();
    }

    /// Does everything that can be done before the window opens.
    pub(crate) fn prepare(&mut self, heap: HeapCounts) {
        self.read_counts(heap);
        self.earlier = None;
        self.ghz_before = core_ghz();
        // The first pass only warms the caches.
        for _ in 0..2 {
            let before = now_ns();
            self.read_start();
            self.reading_ns = now_ns() - before;
        }
        regions::watch(self.events.fast());
    }

    /// Opens the window at `time`. The counters are read just before that, so that they count
    /// almost none of the wait, and reading them does not delay the start.
    #[inline]
    pub(crate) fn start_at(&mut self, time: u64, is_alone: bool) {
        self.read_waits();
        let margin = if is_alone { 0 } else { 2 * self.reading_ns };
        spin_until(time.saturating_sub(margin));
        self.read_start();
        self.start_clocks(time);
    }

    fn read_waits(&mut self) {
        self.start.waiting_ns = self.wait_clock.as_ref().and_then(WaitClock::ns);
        self.start.sleeps = usage::sleeps();
    }

    #[inline(always)]
    fn start_clocks(&mut self, time: u64) {
        self.start.ns = spin_until(time);
        self.read_model(0);
        self.start.ticks = ticks();
        regions::resume_at(self.start.ticks);
    }

    #[inline(always)]
    fn read_model(&mut self, end: usize) {
        self.modelled.iter_mut().for_each(|counts| counts.read(end));
    }

    fn read_start(&mut self) {
        self.start.cpu_ns = thread_cpu_ns();
        self.events.read_start();
    }

    /// Ends a window or a stretch. `at_once` is called before the readings that take long.
    #[inline]
    pub(crate) fn stop(&mut self, at_once: impl FnOnce()) {
        self.end.ticks = ticks();
        self.read_model(1);
        regions::settle_at(self.end.ticks);
        self.end.ns = now_ns();
        at_once();
        self.events.read_end();
        self.end.cpu_ns = thread_cpu_ns();
        self.end.sleeps = usage::sleeps();
        self.end.waiting_ns = self.wait_clock.as_ref().and_then(WaitClock::ns);
    }

    /// Adds the stretch that was just stopped to the earlier ones. The other workers paused for
    /// `paused_ns` during it. Returns its length without that, and how much of that stays in.
    pub(crate) fn pause(&mut self, paused_ns: u64) -> (u64, u64) {
        let mut stretch = self.stretch();
        let own_ns = stretch.window_ns().saturating_sub(paused_ns);
        let kept_ns = leave_out_pauses(&mut stretch, paused_ns);
        let sum = self.added(stretch);
        let empty = match self.earlier.take() {
            Some(earlier) => earlier.empty,
            None => self.empty_stretch(),
        };
        self.earlier = Some(Earlier { sum, empty });
        (own_ns, kept_ns)
    }

    /// Starts a stretch.
    #[inline]
    pub(crate) fn resume(&mut self) {
        self.read_waits();
        self.read_start();
        self.start_clocks(0);
    }

    fn empty_stretch(&mut self) -> WorkerReadings {
        let gains = Gains::now();
        let [first, rest @ ..] = [(); 9].map(|()| {
            self.resume();
            self.stop(|| ());
            self.stretch()
        });
        gains.restore();
        rest.iter()
            .fold(first, |least, next| combine(least, next, u64::min))
    }

    fn added(&self, stretch: WorkerReadings) -> WorkerReadings {
        let Some(Earlier { sum, empty }) = &self.earlier else {
            return stretch;
        };
        let net = combine(stretch, empty, u64::saturating_sub);
        combine(sum.clone(), &net, u64::saturating_add)
    }

    /// Until [`release`](Self::release), nothing counts towards the stat blocks and regions.
    pub(crate) fn hold(&self, heap: HeapCounts) -> Held {
        Held(blocks_less(heap, &self.blocks_before), Gains::now())
    }

    pub(crate) fn release(&mut self, Held(blocks, regions): Held, heap: HeapCounts) {
        self.blocks_before = blocks_less(heap, &blocks);
        regions.restore();
    }

    pub(crate) fn stretch_start_ns(&self) -> u64 {
        self.start.ns
    }

    /// When the window would have opened, had there been no pause.
    pub(crate) fn origin_ns(&self) -> u64 {
        let earlier = self.earlier.as_ref();
        self.start.ns - earlier.map_or(0, |earlier| earlier.sum.window_ns())
    }

    /// The time since the window opened that is in no stretch.
    pub(crate) fn paused_ns(&self) -> u64 {
        let earlier = self.earlier.as_ref();
        earlier.map_or(0, |earlier| self.origin_ns() - earlier.sum.first_op_ns)
    }

    /// How much of the window's first `duration_ns` was measured. `None` if that time was over
    /// before the present stretch began.
    pub(crate) fn measured_of(&self, duration_ns: u64) -> Option<u64> {
        let Some(Earlier { sum, .. }) = &self.earlier else {
            return Some(duration_ns);
        };
        let end_ns = sum.first_op_ns.saturating_add(duration_ns);
        Some(sum.window_ns() + end_ns.checked_sub(self.start.ns)?)
    }

    /// Whether the thread has given up its CPU during the present stretch.
    pub(crate) fn has_slept(&self) -> bool {
        usage::sleeps() != self.start.sleeps
    }

    /// The CPU time from the start of the window to this reading of the thread's clock.
    pub(crate) fn cpu_ns_until(&self, clock_ns: u64) -> u64 {
        let earlier = self.earlier.as_ref();
        earlier.map_or(0, |earlier| earlier.sum.cpu_ns) + clock_ns.saturating_sub(self.start.cpu_ns)
    }

    /// The core's clock rate, averaged from before and after the window. Measuring it takes a third
    /// of a millisecond.
    pub(crate) fn core_ghz(&self) -> Option<f64> {
        Some(self.ghz_before?.midpoint(core_ghz()?))
    }

    /// How long the thread waited for a CPU. If it never slept, that is all its time off the CPU.
    /// This includes time that the kernel does not count as waiting, such as what a hypervisor
    /// took.
    fn waiting_ns(&self, off_cpu_ns: u64) -> Option<u64> {
        let (start, end) = (self.start, self.end);
        match start.sleeps == end.sleeps {
            _ if !platform::has_kernel_threads() => None,
            true => Some(off_cpu_ns),
            false => Some(
                end.waiting_ns?
                    .saturating_sub(start.waiting_ns?)
                    .min(off_cpu_ns),
            ),
        }
    }

    /// The clocks and events of the stretch that was just stopped.
    fn stretch(&self) -> WorkerReadings {
        let (start, end) = (self.start, self.end);
        // The CPU clock is read slightly outside the window, so cap it.
        let cpu_ns = (end.cpu_ns - start.cpu_ns).min(end.ns - start.ns);
        WorkerReadings {
            first_op_ns: start.ns,
            last_op_ns: end.ns,
            ticks: end.ticks.saturating_sub(start.ticks),
            cpu_ns,
            waiting_ns: self.waiting_ns(end.ns - start.ns - cpu_ns),
            events: self
                .modelled
                .as_ref()
                .map_or_else(|| self.events.readings(), ModelledCounters::readings),
            modelled_traffic: self.modelled.as_ref().map(ModelledCounters::traffic),
            requests: self.events.requests(),
            ..WorkerReadings::default()
        }
    }

    /// The window that was just stopped, with its times counted from `origin_ns`.
    pub(crate) fn readings(
        &self,
        heap: HeapCounts,
        origin_ns: u64,
    ) -> (WorkerReadings, StatBlocks) {
        let window = self.added(self.stretch());
        let readings = WorkerReadings {
            regions: self.regions(),
            first_op_ns: window.first_op_ns - origin_ns,
            last_op_ns: window.last_op_ns - origin_ns,
            user_space_reads: self.events.reads_in_user_space(),
            live: Live::of(heap).plus_bytes(uncounted_bytes().wrapping_sub(self.uncounted_before)),
            heap: heap::close(),
            ..window
        };

        let mut blocks = blocks_less(heap, &self.blocks_before);
        let is_used =
            |block: &StatBlock| block.is_in_use() && !Heap::is_unused(block.layout, &heap);
        let mut in_use = record::current().blocks().map(is_used);
        blocks.retain(|_| in_use.next().unwrap_or(false));
        (readings, blocks)
    }

    fn regions(&self) -> RegionReadings {
        let events = regions::watched();
        let costs = 1 + events.last().map_or(0, |last| last + 1);
        let stacks = regions::since_mark(costs);
        let overhead = stacks.first().and_then(|_| Overhead::measure(costs));
        regions::watch(None);
        RegionReadings {
            events,
            stacks,
            overhead,
        }
    }
}

fn uncounted_bytes() -> i64 {
    heap::window::uncounted_bytes(record::current())
}

fn read_blocks(heap: HeapCounts) -> StatBlocks {
    let read = |block: &StatBlock| match Heap::is_layout(block.layout) {
        true => (block.layout, heap.to_vec()),
        false => (block.layout, block.read()),
    };
    record::current().blocks().map(read).collect()
}

fn blocks_less(heap: HeapCounts, earlier: &StatBlocks) -> StatBlocks {
    // A record only gains stat blocks at the end, so the positions match.
    let mut blocks = read_blocks(heap);
    for ((_, counts), (_, earlier)) in blocks.iter_mut().zip(earlier) {
        subtract(counts, earlier);
    }
    blocks
}

pub(crate) fn subtract(counts: &mut [u64], earlier: &[u64]) {
    for (count, earlier) in counts.iter_mut().zip(earlier) {
        *count = count.wrapping_sub(*earlier);
    }
}

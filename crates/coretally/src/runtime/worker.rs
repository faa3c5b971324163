use std::any::Any;
use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{fmt, thread};

use super::crew::{Crew, Released, Step, Window, nanoseconds};
use super::meter::{Measured, Meter, subtract};
use super::pages::Ledger;
use super::plan::Seat;
use super::sampler::Sampler;
use super::settings::Length;
use super::{Buffer, launch, lock};
use crate::block::Heap;
use crate::block::heap::HeapCounts;
use crate::counters::clock::now_ns;
use crate::figure::Error;
use crate::machine::{ChipId, CpuId, NodeId, Place, system};
use crate::report::readings::WorkerReadings;

/// A pinned thread of a run. What it does outside a phase is set-up, and is not measured.
///
/// All workers must run the same phases and barriers, in the same order.
pub struct Worker {
    crew: Arc<Crew>,
    index: usize,
    /// `None` if the pin was refused.
    place: Option<Place>,
    role: RefCell<Option<String>>,
    ledger: RefCell<Ledger>,
    meter: RefCell<Meter>,
    measured: RefCell<Vec<Measured>>,
    /// The phase that it is in.
    phase: RefCell<Option<String>>,
    /// The window that it is in; outside one, window 0, which is never open.
    window: Cell<Window>,
    /// The ops of this window, once the user's code has spoken of any.
    added_ops: Cell<Option<u64>>,
    op_limit: u64,
    /// The part of this thread's `Heap` that the user's code did not count.
    foreign_heap: Cell<HeapCounts>,
}

impl Worker {
    /// Its number, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many workers the run has.
    pub fn count(&self) -> usize {
        self.crew.plan.seats.len()
    }

    /// The CPU that it was given. If the system refused the pin, the report says so.
    pub fn cpu(&self) -> CpuId {
        self.seat().cpu.id
    }

    /// Its CPU's chip.
    pub fn chip(&self) -> ChipId {
        self.seat().cpu.chip
    }

    /// Its CPU's node.
    pub fn node(&self) -> NodeId {
        self.seat().cpu.node
    }

    /// Measures a phase: waits for all workers, then calls `op` until the duration or the op count
    /// is reached. One call is one op, and its result is kept from the optimiser.
    pub fn measure<R>(&self, name: &str, mut op: impl FnMut() -> R) {
        self.enter(name);
        let warm_at = now_ns().saturating_add(nanoseconds(self.crew.plan.warmup));
        let (crew, limit) = (&*self.crew, self.op_limit);
        while now_ns() < warm_at {
            self.watched(|| drop(black_box(op())));
            crew.release_if_failed();
        }
        let new_sampler = || {
            crew.plan
                .samples_latency
                .then(|| Sampler::new(self.index as u64))
        };
        let mut sampler = self.bookkeeping(|_| new_sampler()).flatten();
        let ops = self.in_window(|window| {
            // The ops go in runs: without a sampler one, and with it a timed op and a gap in turn.
            // So the op is called in one place, where the compiler will inline it.
            let (mut ops, mut gap) = (0, sampler.is_none().then_some(limit));
            while ops < limit && crew.is_open(window) {
                let timed_from = gap.is_none().then(now_ns);
                let end = ops + gap.take().unwrap_or(1).min(limit - ops);
                while ops < end {
                    black_box(op());
                    ops += 1;
                    if !crew.is_open(window) {
                        break;
                    }
                }
                if let (Some(start), Some(sampler)) = (timed_from, &mut sampler) {
                    gap = Some(sampler.record(start, now_ns(), ops));
                }
            }
            ops
        });
        if self.added_ops.replace(Some(ops)).is_some() {
            crew.abandon(Error::worker(format!(
                "the op of {name:?} used `add_ops` or `running`, but under `measure` one call is \
                 one op; use `measure_once`"
            )));
        }
        self.leave(sampler);
    }

    /// Measures a phase that is one call of `work`, and returns what that returns: a load, a sort,
    /// or a loop of ops that block on each other. There is no warm-up.
    ///
    /// If no worker calls [`add_ops`](Self::add_ops) or [`running`](Self::running), each worker's
    /// call is one op.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let runtime = coretally::Runtime::pinned().duration(Duration::from_millis(10));
    /// runtime.run(|worker| {
    ///     worker.measure_once("batches", || {
    ///         while worker.running() {
    ///             let batch: Vec<String> = (0..100).map(|n| n.to_string()).collect();
    ///             worker.add_ops(batch.len() as u64);
    ///         }
    ///     })
    /// })?;
    /// # Ok::<(), coretally::Error>(())
    /// ```
    pub fn measure_once<R>(&self, name: &str, work: impl FnOnce() -> R) -> R {
        self.enter(name);
        let result = self.in_window(|_| black_box(work()));
        self.leave(None);
        result
    }

    /// Inside [`measure_once`](Self::measure_once): whether to go on. It turns false when the
    /// duration is over, when [`add_ops`](Self::add_ops) has reached the op count, or when another
    /// worker has failed. It reads no clock.
    #[inline]
    pub fn running(&self) -> bool {
        self.add_ops(0);
        self.added_ops.get() < Some(self.op_limit) && self.crew.is_open(self.window.get())
    }

    /// Inside [`measure_once`](Self::measure_once): counts ops.
    #[inline]
    pub fn add_ops(&self, ops: u64) {
        let so_far = self.added_ops.get().unwrap_or(0);
        self.added_ops.set(Some(so_far.saturating_add(ops)));
    }

    /// `len` copies of `fill` in a fresh mapping, whose pages lie where the run's
    /// [`Memory`](crate::Memory) says: on huge pages, where it is large and they can be had.
    ///
    /// If it is too large for its nodes, the run ends with an error before a page is touched.
    pub fn buffer<T: Copy>(&self, len: usize, fill: T) -> Buffer<T> {
        self.bookkeeping(
            |_| match Buffer::new(len, fill, &self.crew, &self.seat().homes) {
                Ok(buffer) => {
                    self.ledger.borrow_mut().add(buffer.pages(), 0);
                    buffer
                }
                Err(error) => self.crew.abandon(error),
            },
        )
    }

    /// Declares that this worker has read or written `bytes` of `buffer`. Where no hardware
    /// counts DRAM traffic, the report shares these bytes out over the nodes that hold its pages.
    #[inline]
    pub fn add_bytes<T>(&self, buffer: &Buffer<T>, bytes: u64) {
        self.ledger.borrow_mut().add(buffer.pages(), bytes);
    }

    /// Names what this worker does from now on, such as `reader`. Each role gets its own row.
    pub fn set_role(&self, name: &str) {
        self.bookkeeping(|_| *self.role.borrow_mut() = Some(name.into()));
    }

    /// Records a fact about the workload, such as its size, at the head of the report.
    /// The last value for a name stands.
    pub fn set_label(&self, name: &str, value: impl fmt::Display) {
        self.bookkeeping(|_| {
            let value = value.to_string();
            lock(&self.crew.labels).insert(name.into(), value);
        });
    }

    /// Waits until all workers have reached this call. Not for the op of a
    /// [`measure`](Self::measure) by duration, which each worker runs a different number of times.
    pub fn barrier(&self) {
        // A destructor may call this while its worker unwinds, and must not unwind again.
        if !thread::panicking() {
            self.crew.meet(Step::Barrier);
        }
    }
}

impl Worker {
    pub(super) fn new(crew: Arc<Crew>, index: usize, place: Option<Place>) -> Self {
        Self {
            index,
            place,
            role: RefCell::default(),
            ledger: RefCell::default(),
            meter: RefCell::new(Meter::new(&crew.plan.events, crew.plan.seats[index].cpu.id)),
            measured: RefCell::default(),
            phase: RefCell::default(),
            window: Cell::default(),
            added_ops: Cell::default(),
            op_limit: match crew.plan.length {
                Length::Ops(ops) => ops,
                Length::Duration(_) => u64::MAX,
            },
            foreign_heap: Cell::new(Heap::counts()),
            crew,
        }
    }

    pub(super) fn finish(self) -> Vec<Measured> {
        self.measured.into_inner()
    }

    pub(super) fn name(&self) -> String {
        format!("worker {} on CPU {}", self.index, self.cpu())
    }

    pub(super) fn report_panic(&self, panic: &(dyn Any + Send)) {
        if !panic.is::<Released>() {
            let phase = self.phase.take().map(|name| format!(" in {name:?}"));
            let (phase, message) = (phase.unwrap_or_default(), launch::message(panic));
            (self.crew).fail(Error::worker(format!(
                "{} panicked{phase}: {message}",
                self.name()
            )));
        }
    }

    fn seat(&self) -> &Seat {
        &self.crew.plan.seats[self.index]
    }

    /// Waits until all have finished their set-up, so that no warm-up runs beside it.
    fn enter(&self, name: &str) {
        self.bookkeeping(|_| {
            if let Some(outer) = self.phase.replace(Some(name.into())) {
                self.crew.abandon(Error::worker(format!(
                    "the phase {name:?} was started inside {outer:?}; phases can't be nested, \
                     so measure one after the other"
                )));
            }
            self.crew.meet(Step::Phase(name.into()));
            if let Some(census) = &self.crew.plan.audit.census {
                census.open();
            }
        });
    }

    #[inline(always)]
    fn in_window<R>(&self, work: impl FnOnce(Window) -> R) -> R {
        let window = self.open_window();
        let result = self.watched(|| work(window));
        self.meter.borrow_mut().stop();
        result
    }

    fn open_window(&self) -> Window {
        let window = Window(self.measured.borrow().len() as u64 + 1);
        let mut meter = self.meter.borrow_mut();
        self.bookkeeping(|heap| meter.prepare(heap));
        self.ledger.borrow_mut().reset();
        self.added_ops.set(None);
        self.window.set(window);
        meter.start_at(self.crew.agree_on_start(window), self.count() == 1);
        window
    }

    /// Reports a panic before it unwinds the user's set-up: what that drops, such as one end of a
    /// channel, could make another worker panic and pass for the cause.
    #[inline(always)]
    fn watched<R>(&self, work: impl FnOnce() -> R) -> R {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            self.report_panic(&*panic);
            resume_unwind(panic)
        })
    }

    fn leave(&self, sampler: Option<Sampler>) {
        self.window.take();
        self.crew.release_if_failed();
        self.bookkeeping(|heap| {
            lock(&self.crew.shared).stop();
            let (readings, blocks) = self.meter.borrow().readings(heap, self.crew.started_ns);
            if self
                .place
                .is_some_and(|place| Some(place.cpu) != system::current_cpu())
            {
                self.crew
                    .warn(format!("{} was moved off it during the run", self.name()));
            }
            if let Some(census) = &self.crew.plan.audit.census {
                census.close(self.phase.borrow().as_deref().unwrap_or_default());
            }
            let only_place = self.crew.plan.only_place(self.index);
            let measured = Measured {
                name: self.phase.take().unwrap_or_default(),
                readings: WorkerReadings {
                    index: self.index,
                    place: self.place.or(only_place),
                    roams: self.place.is_none() && only_place.is_some(),
                    core_kind: self.place.and(self.seat().cpu.kind.clone()),
                    role: self.role.borrow().clone(),
                    ops: self.added_ops.get().unwrap_or(0),
                    buffers: self.ledger.borrow_mut().readings(&self.crew),
                    latencies: sampler.and_then(|sampler| sampler.readings()),
                    ..readings
                },
                blocks,
                counted_ops: self.added_ops.get().is_some(),
                free_after: self.crew.room.free_after_phase(self.count()),
            };
            self.measured.borrow_mut().push(measured);
        });
    }

    /// Runs the library's own work, and keeps what it allocates out of the user's `Heap` counts.
    /// `work` is given those counts.
    fn bookkeeping<R>(&self, work: impl FnOnce(HeapCounts) -> R) -> R {
        let mut users = Heap::counts();
        subtract(&mut users, &self.foreign_heap.get());
        let result = work(users);
        let mut foreign = Heap::counts();
        subtract(&mut foreign, &users);
        self.foreign_heap.set(foreign);
        result
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

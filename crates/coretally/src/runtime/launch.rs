//! Starts the threads of `run` and `place`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread;

use coretally_core::{Error, Place, Warning};

use super::others::{self, HeapMeter, Run};
use super::placement::neighbours::{self, CpuClaim};
use super::setup::plan::Plan;
use super::state::{RunState, panic_message};
use super::worker::meter::Measured;
use super::{Worker, collect, profiled};
use crate::Result;
use crate::pmu::modelled::ModelledOthers;
use crate::readings::Report;
use crate::stats::record;
use crate::system::affinity::CpuMask;
use crate::system::task::ThreadId;
use crate::system::{binding, kernel, platform};

/// The usual stack size of a main thread, so that code which ran there also runs on a worker.
const STACK_BYTES: usize = 8 << 20;

type Body<'a> =
    &'a (dyn Fn(&Worker) -> Result<(), Box<dyn std::error::Error + Send + Sync>> + Sync);

pub(super) fn run(plan: Plan, run: Run, heap: HeapMeter, body: Body<'_>) -> Result<Report> {
    let _keeps_time = ModelledOthers::exclude_this_thread();
    let workers = plan.placements.len();
    kernel::raise_file_limit(plan.events.descriptors(workers) + workers);
    let cpus = &CpuMask::new(
        plan.machine
            .pin_order(&plan.pin)?
            .0
            .iter()
            .map(|cpu| cpu.id),
    );
    let claim = CpuClaim::on(&plan.placements);
    let state = &Arc::new(RunState::new(plan, run, heap));
    profiled::start_run();
    platform::announce_set_up();
    let measured: Vec<Vec<Measured>> = thread::scope(|scope| {
        let start = |index| {
            let thread = new_thread(format!("worker {index}"));
            let started = thread.spawn_scoped(scope, move || work(state, index, cpus, body));
            started.map_err(|cause| {
                state.fail(cannot_start(&cause));
                state.leave(index);
            })
        };
        let threads: Vec<_> = (0..workers).flat_map(start).collect();
        state.keep_time();
        threads
            .into_iter()
            .flat_map(|thread| thread.join())
            .collect()
    });
    state.heap.end_run();
    profiled::end_run();
    if let Some(warning) = claim.warning() {
        state.warn(warning);
    }
    match state.take_failure() {
        Some(error) => Err(error),
        None => Ok(collect::report(state, measured)),
    }
}

pub(super) fn place<T: Send>(plan: &Plan, build: impl FnOnce() -> T + Send) -> Result<T> {
    let (run, heap) = (Run::begin(), HeapMeter::for_place());
    platform::announce_set_up();
    let built = thread::scope(|scope| {
        let thread = new_thread("place".into()).spawn_scoped(scope, || {
            run.add_thread();
            // Start on worker 0's CPU, which keeps pages local even if the memory policy is
            // refused. Refusals are ignored here: the run will meet them too, and report them.
            let allowed = CpuMask::of_thread(0);
            place_this_thread(plan, 0, drop);
            allowed.iter().for_each(|allowed| _ = allowed.apply());
            build()
        });
        let built = thread.map_err(|cause| cannot_start(&cause))?.join();
        built
            .map_err(|panic| Error::worker(format!("`place` panicked: {}", panic_message(&*panic))))
    });
    heap.end_place(&run);
    built
}

fn new_thread(name: String) -> thread::Builder {
    thread::Builder::new().name(name).stack_size(STACK_BYTES)
}

fn cannot_start(cause: &std::io::Error) -> Error {
    Error::system(format!(
        "cannot start a thread: {cause}; use fewer threads, or raise `ulimit -u` or the \
         container's limit on processes"
    ))
}

/// `cpus` are all CPUs of the run's pin, including those with no worker.
fn work(state: &Arc<RunState>, index: usize, cpus: &CpuMask, body: Body<'_>) -> Vec<Measured> {
    let _counts_itself = ModelledOthers::exclude_this_thread();
    state.run.add_worker();
    state.status(index).thread = Some(ThreadId::current());
    // The timer thread must be able to preempt this worker, to close its windows.
    kernel::give_way_to_parent();
    let place = place_this_thread(&state.plan, index, |warning| state.warn(warning));
    neighbours::note_pinned();
    record::move_to(place);
    if let Some(place) = place {
        others::widen_new_threads(CpuMask::new([place.cpu]), cpus.clone());
    }
    let worker = Worker::new(Arc::clone(state), index, place);
    match catch_unwind(AssertUnwindSafe(|| body(&worker))) {
        Ok(Ok(())) => {}
        Ok(Err(cause)) => {
            state
                .fail(Error::worker(format!("{} failed: {cause}", worker.name())).caused_by(cause));
        }
        Err(panic) => worker.report_panic(&*panic),
    }
    state.leave(index);
    worker.finish()
}

/// Pins the calling thread and sets its memory policy. Returns its place if the pin was applied.
fn place_this_thread(plan: &Plan, index: usize, warn: impl Fn(Warning)) -> Option<Place> {
    let (placement, audit) = (&plan.placements[index], &plan.audit);
    let refused = |first: &OnceLock<Warning>, why| warn(first.get_or_init(|| why).clone());
    let pinned =
        binding::pin_thread(placement.cpu.id).map_err(|why| refused(&audit.pin_refused, why));
    binding::place_thread(&placement.memory_nodes)
        .unwrap_or_else(|why| refused(&audit.memory_refused, why));
    pinned.ok().map(|()| placement.cpu.place())
}

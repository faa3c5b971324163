//! Makes the workers pause together, so that none is measured while another makes its inputs.
//!
//! A pause divides a window into *stretches*:
//!
//! 1. The first worker to use up its inputs ends the stretch for all.
//! 2. Each worker stops its meter, and waits until all have done so.
//! 3. Each makes its inputs, and waits until all have done so.
//! 4. All start the next stretch at the same moment.
//!
//! Neither wait is for ever, because the missing worker may itself be waiting for one that is
//! paused, as the receiver on a channel does. The others then go on, and it joins them later. If it
//! then needs inputs, it first ends the stretch that they are in.

use std::hint::spin_loop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::yield_now;

use super::timer::Window;
use crate::runtime::lock;
use crate::system::clock::{now_ns, spin_until};

/// A worker is waited for this many times as long as an op, or a batch of inputs, usually takes.
const TIMEOUT_FACTOR: u64 = 10;
const MIN_STOP_TIMEOUT_NS: u64 = 200_000;
const MIN_READY_TIMEOUT_NS: u64 = 1_000_000_000;
/// After this long, a waiting worker offers its CPU to other threads.
const SPIN_NS: u64 = 100_000;
/// A stretch starts this long after it is announced, so that every worker has seen that.
const NOTICE_NS: u64 = 3_000;

/// The counts change only under the lock. They are atomic so that waiters can watch them.
#[derive(Default)]
pub(crate) struct Pauses {
    shares_cpus: bool,
    /// Twice the number of the current stretch, plus one while inputs are being made after it.
    step: AtomicU64,
    /// The workers that will run a loop of ops in the next window.
    joining: AtomicUsize,
    members: AtomicUsize,
    stopped: AtomicUsize,
    ready: AtomicUsize,
    start_ns: AtomicU64,
    total_ns: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    paused_at_ns: u64,
    /// The longest mean time per op that a worker has had, in this stretch and in the one before.
    slowest_op_ns: [u64; 2],
}

impl Pauses {
    pub(crate) fn new(shares_cpus: bool) -> Self {
        Self {
            shares_cpus,
            ..Self::default()
        }
    }

    /// Says that the calling worker will take part in the pauses of the next window.
    pub(crate) fn join(&self) {
        self.joining.fetch_add(1, SeqCst);
    }

    /// The last worker to reach the barrier before a window calls this.
    pub(crate) fn begin(&self, first_stretch: Window) {
        *lock(&self.state) = State::default();
        self.step.store(2 * first_stretch.0, SeqCst);
        self.members.store(self.joining.swap(0, SeqCst), SeqCst);
        self.stopped.store(0, SeqCst);
        self.ready.store(0, SeqCst);
        self.total_ns.store(0, SeqCst);
    }

    /// Says that the calling worker has run its last op.
    pub(crate) fn leave(&self) {
        self.members.fetch_sub(1, SeqCst);
    }

    /// The length of all pauses that have ended in this window.
    pub(crate) fn total_ns(&self) -> u64 {
        self.total_ns.load(SeqCst)
    }

    /// Waits until all workers have left `stretch`, in which this one took `op_ns` for an op. One
    /// of them calls `once`, with their number. Returns the longest time per op of any worker, or
    /// `None` if the others have already gone on.
    pub(crate) fn stop(
        &self,
        stretch: Window,
        op_ns: u64,
        is_open: &dyn Fn() -> bool,
        once: &dyn Fn(usize),
    ) -> Option<u64> {
        let mut state = lock(&self.state);
        state.slowest_op_ns[0] = state.slowest_op_ns[0].max(op_ns);
        if stretch != self.current() {
            return None;
        }
        if self.stopped.fetch_add(1, SeqCst) == 0 {
            state.paused_at_ns = now_ns();
        }
        let slowest_ns = state.slowest_op_ns[0].max(state.slowest_op_ns[1]);
        drop(state);
        self.advance(
            2 * stretch.0,
            MIN_STOP_TIMEOUT_NS.max(slowest_ns.saturating_mul(TIMEOUT_FACTOR)),
            &|| self.stopped.load(SeqCst) >= self.members.load(SeqCst) || !is_open(),
            &|_| once(self.members.load(SeqCst)),
        );
        Some(slowest_ns)
    }

    /// Waits until all workers that stopped have their inputs, which took this one `making_ns`. One
    /// of them calls `once`. Returns the next stretch, at the moment when it starts.
    pub(crate) fn resume(
        &self,
        stretch: Window,
        making_ns: u64,
        is_open: &dyn Fn() -> bool,
        once: &dyn Fn(),
    ) -> Window {
        let state = lock(&self.state);
        self.ready
            .fetch_add((stretch == self.current()).into(), SeqCst);
        drop(state);
        self.advance(
            2 * stretch.0 + 1,
            MIN_READY_TIMEOUT_NS.max(making_ns.saturating_mul(TIMEOUT_FACTOR)),
            &|| self.ready.load(SeqCst) >= self.stopped.load(SeqCst) || !is_open(),
            &|state| {
                once();
                let is_alone = self.stopped.swap(0, SeqCst) == 1;
                self.ready.store(0, SeqCst);
                state.slowest_op_ns = [0, state.slowest_op_ns[0]];
                let start_ns = now_ns() + if is_alone { 0 } else { NOTICE_NS };
                self.start_ns.store(start_ns, SeqCst);
                self.total_ns
                    .fetch_add(start_ns - state.paused_at_ns, SeqCst);
            },
        );
        let next = self.current();
        spin_until(self.start_ns.load(SeqCst));
        next
    }

    /// The stretch that is running, or that the present pause follows.
    pub(crate) fn current(&self) -> Window {
        Window(self.step.load(SeqCst) / 2)
    }

    /// Waits until `step` is over. The first worker to see that it may end calls `end`. The others
    /// don't wait for the lock, because waking from that would delay their start.
    fn advance(
        &self,
        step: u64,
        timeout_ns: u64,
        is_complete: &dyn Fn() -> bool,
        end: &dyn Fn(&mut State),
    ) {
        let start = now_ns();
        while self.step.load(SeqCst) == step {
            let waited_ns = now_ns() - start;
            let may_end = || is_complete() || waited_ns > timeout_ns;
            if may_end()
                && let Ok(mut state) = self.state.try_lock()
            {
                // A late worker may have stopped in the meantime.
                if self.step.load(SeqCst) == step && may_end() {
                    end(&mut state);
                    self.step.store(step + 1, SeqCst);
                }
            } else if self.shares_cpus || waited_ns > SPIN_NS {
                yield_now();
            } else {
                spin_loop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    const FIRST: Window = Window(7);

    fn of(workers: usize) -> Pauses {
        let pauses = Pauses::new(true);
        (0..workers).for_each(|_| pauses.join());
        pauses.begin(FIRST);
        pauses
    }

    #[test]
    fn no_worker_runs_while_another_makes_inputs() {
        let (pauses, running, making) = (of(3), AtomicUsize::new(0), AtomicUsize::new(0));
        let alone = |own: &AtomicUsize, other: &AtomicUsize| {
            own.fetch_add(1, SeqCst);
            yield_now();
            assert_eq!(other.load(SeqCst), 0);
            own.fetch_sub(1, SeqCst);
        };
        let work = |stretches: u64| {
            let mut stretch = FIRST;
            for _ in 0..stretches {
                alone(&running, &making);
                pauses.stop(stretch, u64::MAX, &|| true, &|_| ());
                alone(&making, &running);
                stretch = pauses.resume(stretch, u64::MAX, &|| true, &|| ());
            }
            pauses.leave();
            stretch
        };
        thread::scope(|scope| {
            let threads = [5, 20, 20].map(|stretches| scope.spawn(move || work(stretches)));
            assert_eq!(threads.map(|t| t.join().unwrap().0), [12, 27, 27]);
        });
    }

    #[test]
    fn a_worker_that_is_stuck_joins_the_others_later() {
        let pauses = of(2);
        let pause = |stretch| {
            pauses.stop(stretch, 0, &|| true, &|_| ());
            pauses.resume(stretch, 0, &|| true, &|| ())
        };
        let third = pause(pause(FIRST));
        let total_ns = pauses.total_ns();
        assert!(total_ns >= 2 * MIN_STOP_TIMEOUT_NS);
        assert_eq!((third, pause(FIRST)), (Window(9), Window(9)));
        assert_eq!(pauses.total_ns(), total_ns);
        assert_eq!(pauses.stop(FIRST, 0, &|| true, &|_| ()), None);
    }
}

//! Guards the [`Simulator`]. Only the running fiber can get a [`Guard`], and only one at a time.
//!
//! A caller that gets no guard must do what libc would have done. This happens for the probe's own
//! calls, for signal handlers that interrupt the probe, on real threads, in a forked child, and
//! when the program is run without the command.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};

use coretally_model::timing::Time;

use super::exit;
use super::fiber::Fiber;
use super::io::Io;
use super::raw::thread_pointer;
use crate::scheduler::{Pause, Tid};
use crate::simulator::{RawAccess, Simulator};

const NOBODY: u64 = 0;

/// The thread pointer of the fiber that may enter.
static MAY_ENTER: AtomicU64 = AtomicU64::new(NOBODY);
static STATE: Shared = Shared(UnsafeCell::new(MaybeUninit::uninit()));

struct State {
    sim: Simulator,
    /// Indexed by [`Tid`].
    fibers: Vec<&'static Fiber>,
    io: Io,
}

struct Shared(UnsafeCell<MaybeUninit<State>>);

// SAFETY: only an `Guard` reaches it, and only one of those is in use at a time.
unsafe impl Sync for Shared {}

/// Exclusive access to the simulator. Each suspended fiber holds a guard too, but can't use it
/// until [`Guard::pause`] returns.
pub(crate) struct Guard(());

/// Installs the simulator, and lets the calling thread enter it.
pub(super) fn open(sim: Simulator) {
    let (fibers, io) = (vec![Fiber::current()], Io::default());
    // SAFETY: no guard has been given out yet, so nobody else uses the state.
    unsafe { (*STATE.0.get()).write(State { sim, fibers, io }) };
    drop(Guard(()));
}

#[inline(always)]
pub(crate) fn enter() -> Option<Guard> {
    let mut sim = enter_without_flush()?;
    sim.flush_tallies();
    Some(sim)
}

/// Like [`enter`], but leaves the thread's clock and counts without the fast path's latest tallies.
#[inline(always)]
pub(crate) fn enter_without_flush() -> Option<Guard> {
    (MAY_ENTER.load(Ordering::Relaxed) == thread_pointer()).then(|| {
        MAY_ENTER.store(NOBODY, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        Guard(())
    })
}

impl Guard {
    /// The guard that a new fiber takes over from the fiber that switched to it.
    ///
    /// # Safety
    /// Call it only as the first thing that a fiber does.
    pub(crate) unsafe fn inherited() -> Self {
        Self(())
    }

    /// Adds a thread, which runs when its turn comes.
    pub(crate) fn spawn(&mut self, fiber: &'static Fiber) -> Tid {
        self.state().fibers.push(fiber);
        self.state().sim.spawn()
    }

    /// Runs other threads until it is this thread's turn again.
    #[inline(never)]
    pub(crate) fn pause(&mut self, why: Pause) {
        let State { sim, fibers, io } = self.state();
        let old = sim.current.id;
        if let Err(stop) = sim.pause_with(why, |sim| io.advance(sim)) {
            exit::stop(sim, stop);
        }
        let (from, to) = (fibers[old.0], fibers[sim.current.id.0]);
        if old != sim.current.id {
            // SAFETY: `from` is running, and the scheduler gives no turn to a thread that has ended.
            unsafe { from.switch_to(to) };
        }
    }

    /// Lets threads whose clocks are behind this one's run first.
    #[inline]
    pub(crate) fn await_turn(&mut self) {
        if self.is_ahead() {
            self.pause(Pause::Turn);
        }
    }

    /// Waits until `key` is woken, and returns false if the deadline came first. `call` names the
    /// wait in messages.
    pub(crate) fn wait(&mut self, key: u64, call: &'static str, deadline: Option<Time>) -> bool {
        self.start_wait(key, call);
        self.pause(Pause::Wait(deadline));
        self.end_wait(key)
    }

    /// Models an access of any size. The program must make the real access before its turn ends.
    #[inline(never)]
    pub(crate) fn access(&mut self, whole: RawAccess) {
        self.flush_tallies();
        self.current.pc = whole.pc;
        let (mut address, end) = (whole.address, whole.address.saturating_add(whole.size));
        let misses_before = self.current.timed.counts.l1_misses;
        while address < end {
            let piece = self.divert(RawAccess {
                address,
                size: end - address,
                ..whole
            });
            if !self.try_uncontended_hit(piece) {
                self.await_turn();
                let before = self.current.timed.busy();
                self.approach(piece);
                self.await_turn();
                let grant = self.request(piece);
                self.await_turn();
                self.serve(piece, grant, before);
            }
            address += piece.size;
        }
        let counts = &mut self.current.timed.counts;
        counts.split_misses += (counts.l1_misses - misses_before).saturating_sub(1);
    }

    pub(super) fn with_io(&mut self) -> (&mut Simulator, &mut Io) {
        let State { sim, io, .. } = self.state();
        (sim, io)
    }

    #[inline(always)]
    fn state(&mut self) -> &mut State {
        // SAFETY: `open` wrote the state before any `Guard`, and this is the one in use.
        unsafe { (*STATE.0.get()).assume_init_mut() }
    }
}

impl Deref for Guard {
    type Target = Simulator;

    #[inline(always)]
    fn deref(&self) -> &Simulator {
        // SAFETY: as for `state`.
        unsafe { &(*STATE.0.get()).assume_init_ref().sim }
    }
}

impl DerefMut for Guard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Simulator {
        &mut self.state().sim
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        MAY_ENTER.store(thread_pointer(), Ordering::Relaxed);
    }
}

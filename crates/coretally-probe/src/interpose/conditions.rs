//! The C library's condition variables, barriers and `pthread_once`. Their waiters are kept by the
//! simulator alone.

use std::ffi::c_int;

use coretally_model::AccessKind::{Atomic, Load};
use libc::{clockid_t, timespec};

use super::clocks;
use super::locks::{self, Object, Plain, Timeout, enter_kernel, replace, touch, wake};
use crate::executor::raw::real;
use crate::executor::{Guard, enter};

/// Which word of a barrier holds its number of threads: `struct pthread_barrier` in glibc's
/// `sysdeps/nptl/internaltypes.h`.
const BARRIER_COUNT: usize = 2;
/// The bit of a `pthread_once_t` that is set while its routine runs: `__PTHREAD_ONCE_INPROGRESS`.
const ONCE_IN_PROGRESS: u32 = 1;

replace! {
    "pthread_cond_wait" "rdx" (condition: Object, lock: Object)
        |sim, pc| wait(sim, pc, condition, lock, None);
    "pthread_cond_timedwait" "rcx" (condition: Object, lock: Object, time: *const timespec)
        |sim, pc| wait(sim, pc, condition, lock, Some((clocks::likely_clock(&*time), time)));
    "pthread_cond_clockwait" "r8" (condition: Object, lock: Object, clock: clockid_t, time: *const timespec)
        |sim, pc| wait(sim, pc, condition, lock, Some((clock, time)));
    "pthread_cond_signal" "rsi" (condition: Object) |sim, pc| signal(sim, pc, condition, 1);
    "pthread_cond_broadcast" "rsi" (condition: Object)
        |sim, pc| signal(sim, pc, condition, usize::MAX);
    "pthread_barrier_wait" "rsi" (barrier: Object) |sim, pc| arrive(sim, pc, barrier);
}

unsafe fn wait(
    sim: &mut Guard,
    pc: u64,
    condition: Object,
    lock: Object,
    timeout: Timeout,
) -> c_int {
    touch(sim, pc, condition, Atomic);
    touch(sim, pc, lock, Atomic);
    enter_kernel(sim);
    // SAFETY: the caller vouches for the lock and the time.
    unsafe {
        // No other thread may run between the unlocking and the wait, or a signal could be lost.
        let error = real!(c"pthread_mutex_unlock" as Plain)(lock);
        if error != 0 {
            return error;
        }
        if sim.contended_locks.remove(&(lock as u64)) {
            sim.wake(lock as u64, 1);
        }
        let deadline = timeout.and_then(|(clock, time)| clocks::deadline(sim, Some(clock), &*time));
        let was_signalled = sim.wait(condition as u64, "pthread_cond_wait", deadline);
        match locks::lock_mutex(sim, pc, lock, None) {
            0 if !was_signalled => libc::ETIMEDOUT,
            error => error,
        }
    }
}

fn signal(sim: &mut Guard, pc: u64, condition: Object, most: usize) -> c_int {
    let has_waiters = sim.waiters_for(condition as u64) > 0;
    touch(sim, pc, condition, if has_waiters { Atomic } else { Load });
    wake(sim, condition, most);
    0
}

unsafe fn arrive(sim: &mut Guard, pc: u64, barrier: Object) -> c_int {
    touch(sim, pc, barrier, Atomic);
    enter_kernel(sim);
    // SAFETY: the caller vouches for the barrier.
    let count = unsafe { barrier.cast::<u32>().add(BARRIER_COUNT).read() } as usize;
    if sim.waiters_for(barrier as u64) + 1 < count {
        sim.wait(barrier as u64, "pthread_barrier_wait", None);
        return 0;
    }
    sim.wake(barrier as u64, usize::MAX);
    libc::PTHREAD_BARRIER_SERIAL_THREAD
}

/// The routine may let other threads run. They must not wait for it in the real kernel.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_once(once: *mut u32, routine: extern "C" fn()) -> c_int {
    type Once = unsafe extern "C" fn(*mut u32, extern "C" fn()) -> c_int;
    // SAFETY: the program vouches for its arguments.
    unsafe {
        while once.read_volatile() & ONCE_IN_PROGRESS != 0
            && let Some(mut sim) = enter()
        {
            sim.wait(once as u64, "pthread_once", None);
        }
        let error = real!(c"pthread_once" as Once)(once, routine);
        if let Some(mut sim) = enter() {
            wake(&mut sim, once.cast(), usize::MAX);
        }
        error
    }
}

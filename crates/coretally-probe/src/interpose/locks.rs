//! The C library's mutexes, read-write locks, spin locks and semaphores.
//!
//! libc's own `try` functions change the state, so a caller that is not modelled may share a lock.
//! The probe adds the access to the lock's first word, and the waiting.
//!
//! The waiting follows glibc's `nptl/lowlevellock.c`. A thread that finds a lock taken marks it as
//! contended, and does so again when it gets the lock. Only an unlock that finds the mark enters the
//! kernel, whether or not any thread is asleep.

use std::ffi::{c_int, c_void};

use coretally_model::AccessKind::{self, Atomic, Load, Store};
use coretally_model::timing::Time;
use libc::{CLOCK_REALTIME, EBUSY, ETIMEDOUT, clockid_t, timespec};

use super::libc_calls::error_of;
use super::{clocks, kernel};
use crate::executor::io::Awaited;
use crate::executor::raw::real;
use crate::executor::{Guard, enter};
use crate::simulator::RawAccess;

pub(super) type Object = *mut c_void;
pub(super) type Plain = unsafe extern "C" fn(Object) -> c_int;
/// A clock, and a time on it.
pub(super) type Timeout = Option<(clockid_t, *const timespec)>;

/// Exports functions that run `$body` if the caller is modelled, and otherwise call libc's. The
/// register is that of the parameter after the last, as for `hook!`.
macro_rules! replace {
    ($($name:literal $register:literal ($($parameter:ident: $type:ty),*) |$sim:ident, $pc:ident| $body:expr;)*) => {$(
        hook!($name, $register, fn($($parameter: $type),*, $pc: u64) -> c_int {
            // SAFETY: the program vouches for its arguments.
            unsafe {
                match enter() {
                    Some(mut guard) => {
                        let $sim = &mut guard;
                        $body
                    }
                    None => {
                        let name = std::ffi::CStr::from_bytes_with_nul_unchecked(concat!($name, "\0").as_bytes());
                        real!(name as unsafe extern "C" fn($($type),*) -> c_int)($($parameter),*)
                    }
                }
            }
        });
    )*};
}
pub(super) use replace;

replace! {
    "pthread_mutex_lock" "rsi" (lock: Object) |sim, pc| lock_mutex(sim, pc, lock, None);
    "pthread_mutex_timedlock" "rdx" (lock: Object, time: *const timespec)
        |sim, pc| lock_mutex(sim, pc, lock, Some((CLOCK_REALTIME, time)));
    "pthread_mutex_clocklock" "rcx" (lock: Object, clock: clockid_t, time: *const timespec)
        |sim, pc| lock_mutex(sim, pc, lock, Some((clock, time)));
    "pthread_mutex_trylock" "rsi" (lock: Object)
        |sim, pc| update(sim, pc, lock, real!(c"pthread_mutex_trylock" as Plain));
    "pthread_mutex_unlock" "rsi" (lock: Object)
        |sim, pc| release(sim, pc, lock, real!(c"pthread_mutex_unlock" as Plain), 1);

    "pthread_rwlock_rdlock" "rsi" (lock: Object) |sim, pc| lock_shared(sim, pc, lock, None);
    "pthread_rwlock_timedrdlock" "rdx" (lock: Object, time: *const timespec)
        |sim, pc| lock_shared(sim, pc, lock, Some((CLOCK_REALTIME, time)));
    "pthread_rwlock_clockrdlock" "rcx" (lock: Object, clock: clockid_t, time: *const timespec)
        |sim, pc| lock_shared(sim, pc, lock, Some((clock, time)));
    "pthread_rwlock_tryrdlock" "rsi" (lock: Object)
        |sim, pc| update(sim, pc, lock, real!(c"pthread_rwlock_tryrdlock" as Plain));
    "pthread_rwlock_wrlock" "rsi" (lock: Object) |sim, pc| lock_exclusive(sim, pc, lock, None);
    "pthread_rwlock_timedwrlock" "rdx" (lock: Object, time: *const timespec)
        |sim, pc| lock_exclusive(sim, pc, lock, Some((CLOCK_REALTIME, time)));
    "pthread_rwlock_clockwrlock" "rcx" (lock: Object, clock: clockid_t, time: *const timespec)
        |sim, pc| lock_exclusive(sim, pc, lock, Some((clock, time)));
    "pthread_rwlock_trywrlock" "rsi" (lock: Object)
        |sim, pc| update(sim, pc, lock, real!(c"pthread_rwlock_trywrlock" as Plain));
    "pthread_rwlock_unlock" "rsi" (lock: Object)
        |sim, pc| release(sim, pc, lock, real!(c"pthread_rwlock_unlock" as Plain), usize::MAX);

    "pthread_spin_lock" "rsi" (lock: Object) |sim, pc| spin(sim, pc, lock);
    "pthread_spin_trylock" "rsi" (lock: Object)
        |sim, pc| update(sim, pc, lock, real!(c"pthread_spin_trylock" as Plain));
    "pthread_spin_unlock" "rsi" (lock: Object) |sim, pc| {
        touch(sim, pc, lock, Store);
        real!(c"pthread_spin_unlock" as Plain)(lock)
    };

    "sem_wait" "rsi" (semaphore: Object) |sim, pc| decrement(sim, pc, semaphore, None);
    "sem_timedwait" "rdx" (semaphore: Object, time: *const timespec)
        |sim, pc| decrement(sim, pc, semaphore, Some((CLOCK_REALTIME, time)));
    "sem_clockwait" "rcx" (semaphore: Object, clock: clockid_t, time: *const timespec)
        |sim, pc| decrement(sim, pc, semaphore, Some((clock, time)));
    "sem_trywait" "rsi" (semaphore: Object)
        |sim, pc| update(sim, pc, semaphore, real!(c"sem_trywait" as Plain));
    "sem_post" "rsi" (semaphore: Object) |sim, pc| {
        let result = update(sim, pc, semaphore, real!(c"sem_post" as Plain));
        wake(sim, semaphore, 1);
        result
    };
}

/// The checks and the bookkeeping that glibc does around each atomic operation.
const OWN_WORK: Time = Time::from_cycles(10.0);

/// Models an access to an object's first word.
pub(super) fn touch(sim: &mut Guard, pc: u64, object: Object, kind: AccessKind) {
    sim.work(OWN_WORK);
    sim.access(RawAccess {
        pc,
        address: object as u64,
        size: size_of::<u32>() as u64,
        kind,
    });
}

/// Models the system call in which a thread sleeps, or wakes or starts others.
pub(super) fn enter_kernel(sim: &mut Guard) {
    let delay = sim.system_call_time();
    sim.work(delay);
    sim.await_turn();
}

/// Wakes up to `most` of the threads that wait for an object.
pub(super) fn wake(sim: &mut Guard, object: Object, most: usize) {
    if sim.waiters_for(object as u64) > 0 {
        enter_kernel(sim);
        sim.wake(object as u64, most);
    }
}

unsafe fn update(sim: &mut Guard, pc: u64, object: Object, change: Plain) -> c_int {
    touch(sim, pc, object, Atomic);
    // SAFETY: the caller vouches for the object.
    unsafe { change(object) }
}

unsafe fn release(sim: &mut Guard, pc: u64, lock: Object, unlock: Plain, wakes: usize) -> c_int {
    // SAFETY: the caller vouches for the lock.
    let error = unsafe { update(sim, pc, lock, unlock) };
    if sim.contended_locks.remove(&(lock as u64)) {
        enter_kernel(sim);
        sim.wake(lock as u64, wakes);
    }
    error
}

/// Calls `attempt` until it returns anything but `EBUSY`, and sleeps between the calls.
unsafe fn acquire(
    sim: &mut Guard,
    pc: u64,
    lock: Object,
    call: &'static str,
    timeout: Timeout,
    attempt: impl Fn() -> c_int,
) -> c_int {
    let mut start = None;
    let error = loop {
        touch(sim, pc, lock, Atomic);
        let error = attempt();
        if error == EBUSY || start.is_some() {
            sim.contended_locks.insert(lock as u64);
        }
        if error != EBUSY {
            break error;
        }
        start.get_or_insert(sim.current.timed.clock);
        enter_kernel(sim);
        // The kernel reads the word, to check that no unlock has come in between.
        touch(sim, pc, lock, Load);
        // SAFETY: the caller vouches for the time.
        let deadline =
            timeout.and_then(|(clock, time)| unsafe { clocks::deadline(sim, Some(clock), &*time) });
        if sim.contended_locks.contains(&(lock as u64)) && !sim.wait(lock as u64, call, deadline) {
            break ETIMEDOUT;
        }
    };
    start.inspect(|&start| sim.waited_for_lock(pc, lock as u64, start));
    error
}

pub(super) unsafe fn lock_mutex(sim: &mut Guard, pc: u64, lock: Object, timeout: Timeout) -> c_int {
    type Timed = unsafe extern "C" fn(Object, *const timespec) -> c_int;
    // SAFETY: the caller vouches for the lock and the time.
    unsafe {
        // Unlike `trylock`, it tells a thread that it holds an error-checking mutex itself.
        let attempt = || match real!(c"pthread_mutex_timedlock" as Timed)(lock, &clocks::LONG_AGO) {
            ETIMEDOUT => EBUSY,
            error => error,
        };
        acquire(sim, pc, lock, "pthread_mutex_lock", timeout, attempt)
    }
}

unsafe fn lock_shared(sim: &mut Guard, pc: u64, lock: Object, timeout: Timeout) -> c_int {
    // SAFETY: the caller vouches for the lock and the time.
    unsafe {
        let attempt = || real!(c"pthread_rwlock_tryrdlock" as Plain)(lock);
        acquire(sim, pc, lock, "pthread_rwlock_rdlock", timeout, attempt)
    }
}

unsafe fn lock_exclusive(sim: &mut Guard, pc: u64, lock: Object, timeout: Timeout) -> c_int {
    // SAFETY: the caller vouches for the lock and the time.
    unsafe {
        let attempt = || real!(c"pthread_rwlock_trywrlock" as Plain)(lock);
        acquire(sim, pc, lock, "pthread_rwlock_wrlock", timeout, attempt)
    }
}

/// As libc does, it only reads the word while the lock is taken.
unsafe fn spin(sim: &mut Guard, pc: u64, lock: Object) -> c_int {
    let mut start = None;
    // SAFETY: the caller vouches for the lock, which is one word.
    unsafe {
        let word = || lock.cast::<u32>().read_volatile();
        while update(sim, pc, lock, real!(c"pthread_spin_trylock" as Plain)) != 0 {
            start.get_or_insert(sim.current.timed.clock);
            let taken = word();
            while word() == taken {
                sim.spin();
                sim.await_turn();
                touch(sim, pc, lock, Load);
            }
        }
    }
    start.inspect(|&start| sim.waited_for_lock(pc, lock as u64, start));
    0
}

/// Threads wait on a semaphore for work as often as for a lock, so it is not listed as one.
unsafe fn decrement(sim: &mut Guard, pc: u64, semaphore: Object, timeout: Timeout) -> c_int {
    // SAFETY: the caller vouches for the semaphore and the time.
    unsafe {
        let deadline = timeout.and_then(|(clock, time)| clocks::deadline(sim, Some(clock), &*time));
        let awaited = || Awaited::Semaphore(semaphore.cast());
        loop {
            let result = update(sim, pc, semaphore, real!(c"sem_trywait" as Plain));
            if error_of(result.into()) != libc::EAGAIN {
                return result;
            }
            enter_kernel(sim);
            if !awaited().is_ready() && !sim.wait_for(awaited(), "sem_wait", deadline) {
                return kernel::fail(ETIMEDOUT) as c_int;
            }
        }
    }
}

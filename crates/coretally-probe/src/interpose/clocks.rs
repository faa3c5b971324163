//! Clocks and sleeps, in virtual time.

use std::ffi::c_int;

use coretally_model::timing::Time;
use libc::{clockid_t, timespec, timeval};

use super::SyscallResult;
use crate::executor::Guard;
use crate::simulator::Thread;

const SECOND: u64 = 1_000_000_000;
/// The modelled machine has been up for a day, so that a program can subtract from `Instant::now`.
const UPTIME: u64 = 86_400 * SECOND;
/// Every run starts on 1 January 2026.
const DATE: u64 = 1_767_225_600 * SECOND;
/// A key to wait on that is never woken.
const NOBODY: u64 = u64::MAX;

/// A deadline that has passed. libc sees that without a system call.
pub(super) const LONG_AGO: timespec = timespec {
    tv_sec: -1,
    tv_nsec: 0,
};

pub(super) fn timespec_of(ns: u64) -> timespec {
    let (tv_sec, tv_nsec) = ((ns / SECOND) as i64, (ns % SECOND) as i64);
    timespec { tv_sec, tv_nsec }
}

pub(super) fn nanoseconds(time: &timespec) -> Option<u64> {
    (time.tv_sec as u64)
        .checked_mul(SECOND)?
        .checked_add(time.tv_nsec as u64)
}

pub(super) fn is_zero(time: &timespec) -> bool {
    nanoseconds(time) == Some(0)
}

pub(super) fn from_timeval(time: timeval) -> timespec {
    timespec {
        tv_sec: time.tv_sec.saturating_add(time.tv_usec / 1_000_000),
        tv_nsec: time.tv_usec % 1_000_000 * 1000,
    }
}

pub(super) fn to_timeval(time: timespec) -> timeval {
    timeval {
        tv_sec: time.tv_sec,
        tv_usec: time.tv_nsec / 1000,
    }
}

/// The clock that a time was read from. The two are decades apart, which no run can bridge.
pub(super) fn likely_clock(time: &timespec) -> clockid_t {
    match time.tv_sec as u64 > DATE / SECOND / 2 {
        true => libc::CLOCK_REALTIME,
        false => libc::CLOCK_MONOTONIC,
    }
}

fn origin(clock: clockid_t) -> u64 {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => DATE,
        _ => UPTIME,
    }
}

fn total<T: std::ops::Add<Output = T> + Default>(
    sim: &Guard,
    is_own: bool,
    of: impl Fn(&Thread) -> T,
) -> T {
    match is_own {
        true => of(&sim.current),
        false => sim.threads().map(of).fold(T::default(), T::add),
    }
}

pub(super) unsafe fn read(sim: &mut Guard, clock: clockid_t, time: *mut timespec) -> SyscallResult {
    // Time must not appear to go backwards from one thread to another.
    sim.await_turn();
    let busy = |is_own| sim.nanoseconds(total(sim, is_own, |t| t.timed.busy()));
    let ns = match clock {
        libc::CLOCK_THREAD_CPUTIME_ID => busy(true),
        libc::CLOCK_PROCESS_CPUTIME_ID => busy(false),
        _ => origin(clock) + sim.nanoseconds(sim.current.timed.clock),
    };
    // SAFETY: the caller vouches for the pointer.
    unsafe { time.write(timespec_of(ns)) };
    Ok(0)
}

/// Converts a time on `clock`, or a duration from now if there is no clock. Returns `None` for a
/// time so late that no run could reach it.
pub(super) fn deadline(sim: &Guard, clock: Option<clockid_t>, time: &timespec) -> Option<Time> {
    let ns = nanoseconds(time)?;
    let deadline = match clock {
        Some(clock) => sim.time(ns.saturating_sub(origin(clock)) + 1),
        None => sim.current.timed.clock + sim.time(ns),
    };
    (deadline < Time::NEVER).then_some(deadline)
}

pub(super) unsafe fn sleep(
    sim: &mut Guard,
    clock: Option<clockid_t>,
    time: *const timespec,
) -> SyscallResult {
    // SAFETY: the caller vouches for the pointer.
    let deadline = deadline(sim, clock, unsafe { &*time });
    sim.wait(NOBODY, "sleep", deadline);
    Ok(0)
}

pub(super) unsafe fn usage(sim: &Guard, who: c_int, usage: *mut libc::rusage) -> SyscallResult {
    // SAFETY: the caller vouches for the pointer, and zeros are a valid `rusage`.
    let usage = unsafe {
        usage.write_bytes(0, 1);
        &mut *usage
    };
    if who != libc::RUSAGE_CHILDREN {
        let is_own = who == libc::RUSAGE_THREAD;
        let ns = sim.nanoseconds(total(sim, is_own, |thread| thread.timed.busy()));
        usage.ru_utime = to_timeval(timespec_of(ns));
        usage.ru_minflt = total(sim, is_own, |t| t.timed.counts.page_faults) as i64;
        usage.ru_nvcsw = total(sim, is_own, |thread| thread.waits) as i64;
    }
    Ok(0)
}

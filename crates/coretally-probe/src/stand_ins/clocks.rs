//! Clocks and sleeps, in virtual time.

use std::ffi::c_int;

use coretally_model::timing::Time;
use libc::{clockid_t, timespec};

use super::Answer;
use crate::carrier::Inside;
use crate::world::Thread;

const SECOND: u64 = 1_000_000_000;
/// The machine has been up for a day, so that a program can look back from now.
const UPTIME: u64 = 86_400 * SECOND;
/// Every run starts as the year 2026 does.
const DATE: u64 = 1_767_225_600 * SECOND;
/// Nobody wakes those who wait for this.
const NOBODY: u64 = u64::MAX;

fn origin(clock: clockid_t) -> u64 {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => DATE,
        _ => UPTIME,
    }
}

fn total<T: std::ops::Add<Output = T> + Default>(
    inside: &Inside,
    is_own: bool,
    of: impl Fn(&Thread) -> T,
) -> T {
    match is_own {
        true => of(&inside.me),
        false => inside.threads().map(of).fold(T::default(), T::add),
    }
}

pub(super) unsafe fn read(inside: &mut Inside, clock: clockid_t, time: *mut timespec) -> Answer {
    // What one thread reads after another must not be earlier.
    inside.await_turn();
    let busy = |is_own| inside.nanoseconds(total(inside, is_own, |t| t.runner.busy()));
    let ns = match clock {
        libc::CLOCK_THREAD_CPUTIME_ID => busy(true),
        libc::CLOCK_PROCESS_CPUTIME_ID => busy(false),
        _ => origin(clock) + inside.nanoseconds(inside.me.runner.clock),
    };
    let (tv_sec, tv_nsec) = ((ns / SECOND) as i64, (ns % SECOND) as i64);
    // SAFETY: the caller vouches for the pointer.
    unsafe { time.write(timespec { tv_sec, tv_nsec }) };
    Ok(0)
}

/// A time on this clock, or else from now. One that no run could reach is no deadline.
pub(super) fn deadline(inside: &Inside, clock: Option<clockid_t>, time: &timespec) -> Option<Time> {
    let ns = (time.tv_sec as u64)
        .checked_mul(SECOND)?
        .checked_add(time.tv_nsec as u64)?;
    let deadline = match clock {
        Some(clock) => inside.time(ns.saturating_sub(origin(clock)) + 1),
        None => inside.me.runner.clock + inside.time(ns),
    };
    (deadline < Time::NEVER).then_some(deadline)
}

pub(super) unsafe fn sleep(
    inside: &mut Inside,
    clock: Option<clockid_t>,
    time: *const timespec,
) -> Answer {
    // SAFETY: the caller vouches for the pointer.
    let deadline = deadline(inside, clock, unsafe { &*time });
    inside.wait(NOBODY, "sleep", deadline);
    Ok(0)
}

pub(super) unsafe fn usage(inside: &Inside, who: c_int, usage: *mut libc::rusage) -> Answer {
    // SAFETY: the caller vouches for the pointer, and zeros are a valid `rusage`.
    let usage = unsafe {
        usage.write_bytes(0, 1);
        &mut *usage
    };
    if who != libc::RUSAGE_CHILDREN {
        let is_own = who == libc::RUSAGE_THREAD;
        let ns = inside.nanoseconds(total(inside, is_own, |thread| thread.runner.busy()));
        usage.ru_utime.tv_sec = (ns / SECOND) as i64;
        usage.ru_utime.tv_usec = (ns % SECOND / 1000) as i64;
        usage.ru_minflt = total(inside, is_own, |t| t.runner.counts.page_faults) as i64;
        usage.ru_nvcsw = total(inside, is_own, |thread| thread.waits) as i64;
    }
    Ok(0)
}

//! `poll`, `select`, `epoll`, timer descriptors and waits for children, in virtual time.

use std::ffi::c_int;
use std::slice;

use coretally_model::timing::Time;
use libc::{POLLIN, POLLOUT, POLLPRI, itimerspec, pollfd, timespec};

use super::kernel::real_call;
use super::{SyscallResult, clocks};
use crate::executor::Guard;
use crate::executor::io::{Awaited, Setting};
use crate::executor::raw::Arguments;

/// `None` if the call is not one of this module's.
pub(super) unsafe fn model(
    sim: &mut Guard,
    number: i64,
    arguments: Arguments,
) -> Option<SyscallResult> {
    let [a, b, c, d, e, f] = arguments;
    let mut zero = clocks::timespec_of(0);
    let at_once = &raw mut zero as u64;
    // SAFETY: the caller vouches for the arguments, and `zero` outlives the calls that are given it.
    unsafe {
        let time = |pointer: u64| (pointer as *const timespec).as_ref().copied();
        let millis = |ms: u64| {
            Some(clocks::timespec_of(
                u64::try_from(ms as c_int).ok()? * 1_000_000,
            ))
        };
        Some(match number {
            libc::SYS_poll => poll(sim, [a, b, at_once, 0, 0, 0], millis(c)),
            libc::SYS_ppoll => poll(sim, [a, b, at_once, d, e, 0], time(c)),
            libc::SYS_epoll_wait => epoll(sim, [a, b, c, 0, 0, 0], millis(d)),
            libc::SYS_epoll_pwait => epoll(sim, [a, b, c, 0, e, f], millis(d)),
            libc::SYS_epoll_pwait2 => epoll(sim, [a, b, c, 0, e, f], time(d)),
            libc::SYS_pselect6 => select(sim, [a, b, c, d, at_once, f], time(e)),
            libc::SYS_select => {
                let (start, left) = (sim.current.timed.clock, (e as *mut libc::timeval).as_mut());
                let timeout = left.as_deref().copied().map(clocks::from_timeval);
                let result = select(sim, [a, b, c, d, at_once, 0], timeout);
                if let Some((left, timeout)) = left.zip(timeout) {
                    let spent = sim.nanoseconds(sim.current.timed.clock - start);
                    let ns = clocks::nanoseconds(&timeout).unwrap_or(u64::MAX);
                    *left = clocks::to_timeval(clocks::timespec_of(ns.saturating_sub(spent)));
                }
                result
            }
            libc::SYS_wait4 | libc::SYS_waitid => wait_for_child(sim, number, arguments)?,
            libc::SYS_timerfd_create => create_timer(sim, a as c_int, b),
            libc::SYS_timerfd_gettime => get_timer(sim, a as c_int, b as _).map(|_| Ok(0))?,
            libc::SYS_timerfd_settime => set_timer(sim, a as c_int, b as c_int, c as _, d as _)?,
            libc::SYS_bind => {
                real_call(number, arguments).inspect(|_| sim.io().loopback.bound(a as c_int))
            }
            libc::SYS_close | libc::SYS_shutdown | libc::SYS_epoll_ctl => {
                sim.await_turn();
                let io = sim.io();
                io.sources.forget();
                if number == libc::SYS_close {
                    io.timers.remove(a as c_int);
                    io.loopback.closed(a as c_int);
                }
                let result = real_call(number, arguments);
                sim.wake_ready();
                result
            }
            _ => return None,
        })
    }
}

/// Repeats `attempt`, which must not block, until it returns anything but 0 or the time is up.
fn retry(
    sim: &mut Guard,
    call: &'static str,
    timeout: Option<timespec>,
    mut attempt: impl FnMut() -> SyscallResult,
    awaited: impl Fn() -> Awaited,
) -> SyscallResult {
    if timeout.is_some_and(|time| time.tv_sec < 0 || !(0..1_000_000_000).contains(&time.tv_nsec)) {
        return Err(libc::EINVAL);
    }
    let deadline = timeout.and_then(|time| clocks::deadline(sim, None, &time));
    let mut may_wait = !timeout.is_some_and(|time| clocks::is_zero(&time));
    sim.await_turn();
    loop {
        match attempt() {
            Ok(0) if may_wait => may_wait = sim.wait_for(awaited(), call, deadline),
            result => return result,
        }
    }
}

unsafe fn poll(sim: &mut Guard, arguments: Arguments, timeout: Option<timespec>) -> SyscallResult {
    let (entries, length) = (arguments[0] as *const pollfd, arguments[1] as usize);
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        let awaited = || Awaited::Descriptors((0..length).map(|at| *entries.add(at)).collect());
        retry(
            sim,
            "poll",
            timeout,
            || real_call(libc::SYS_ppoll, arguments),
            awaited,
        )
    }
}

unsafe fn epoll(sim: &mut Guard, arguments: Arguments, timeout: Option<timespec>) -> SyscallResult {
    // SAFETY: the caller vouches for the arguments.
    let attempt = || unsafe { real_call(libc::SYS_epoll_pwait, arguments) };
    let awaited = || Awaited::descriptor(arguments[0] as c_int, POLLIN);
    retry(sim, "epoll_wait", timeout, attempt, awaited)
}

unsafe fn select(
    sim: &mut Guard,
    arguments: Arguments,
    timeout: Option<timespec>,
) -> SyscallResult {
    let count = arguments[0] as c_int;
    let bytes = (count.max(0) as usize).div_ceil(8);
    let sets = arguments[1..].iter().zip([POLLIN, POLLOUT, POLLPRI]);
    let sets = Vec::from_iter(sets.filter(|(set, _)| **set != 0).map(|(&set, events)| {
        // SAFETY: the caller vouches for a bit for each descriptor.
        let wanted = unsafe { slice::from_raw_parts(set as *const u8, bytes) };
        (set as *mut u8, wanted.to_vec(), events)
    }));
    // SAFETY: as above. The kernel overwrites the sets, so each attempt restores them.
    let attempt = || unsafe {
        sets.iter()
            .for_each(|(set, wanted, _)| set.copy_from(wanted.as_ptr(), bytes));
        real_call(libc::SYS_pselect6, arguments)
    };
    let awaited = || {
        let entries = sets.iter().flat_map(|&(_, ref wanted, events)| {
            let fds = (0..count).filter(|&fd| wanted[fd as usize / 8] >> (fd % 8) & 1 == 1);
            fds.map(move |fd| pollfd {
                fd,
                events,
                revents: 0,
            })
        });
        Awaited::Descriptors(entries.collect())
    };
    retry(sim, "select", timeout, attempt, awaited)
}

/// Waits until the real call would return at once, and then leaves it to the real kernel.
fn wait_for_child(
    sim: &mut Guard,
    number: i64,
    [a, b, c, d, ..]: Arguments,
) -> Option<SyscallResult> {
    let exited = c as c_int | libc::WEXITED;
    let (kind, id, options) = match (number, a as libc::pid_t) {
        (libc::SYS_waitid, _) => (a as libc::idtype_t, b as libc::id_t, d as c_int),
        (_, -1) => (libc::P_ALL, 0, exited),
        (_, group @ ..=0) => (libc::P_PGID, group.unsigned_abs(), exited),
        (_, child) => (libc::P_PID, child.unsigned_abs(), exited),
    };
    sim.await_turn();
    let child = || Awaited::Child(kind, id, options);
    while options & libc::WNOHANG == 0 && !child().is_ready() {
        sim.wait_for(child(), "waitpid", None);
    }
    None
}

fn create_timer(sim: &mut Guard, clock: libc::clockid_t, flags: u64) -> SyscallResult {
    // SAFETY: it has no preconditions. The two calls have the same flags.
    let fd = unsafe { real_call(libc::SYS_eventfd2, [0, flags, 0, 0, 0, 0]) }?;
    let unarmed = Setting {
        clock,
        ..Setting::default()
    };
    sim.io().timers.set(fd as c_int, unarmed);
    Ok(fd)
}

/// `None` if it is no modelled timer. `value` may be null.
unsafe fn get_timer(sim: &mut Guard, fd: c_int, value: *mut itimerspec) -> Option<Setting> {
    sim.await_turn();
    let now = sim.current.timed.clock;
    let setting = sim.io().timers.get(fd, now)?;
    let convert =
        |time: Option<Time>| clocks::timespec_of(time.map_or(0, |time| sim.nanoseconds(time)));
    // SAFETY: the caller vouches for the pointer.
    if let Some(value) = unsafe { value.as_mut() } {
        value.it_interval = convert(setting.interval);
        value.it_value = convert(setting.expiry.map(|expiry| expiry - now));
    }
    Some(setting)
}

unsafe fn set_timer(
    sim: &mut Guard,
    fd: c_int,
    flags: c_int,
    new: *const itimerspec,
    old: *mut itimerspec,
) -> Option<SyscallResult> {
    // SAFETY: the caller vouches for both pointers.
    let (new, Setting { clock, .. }) = unsafe { (*new, get_timer(sim, fd, old)?) };
    let given = |time: timespec| Some(time).filter(|time| !clocks::is_zero(time));
    let origin = (flags & libc::TFD_TIMER_ABSTIME != 0).then_some(clock);
    let interval = given(new.it_interval).and_then(|time| clocks::nanoseconds(&time));
    let setting = Setting {
        clock,
        expiry: given(new.it_value).and_then(|time| clocks::deadline(sim, origin, &time)),
        interval: interval.map(|ns| sim.time(ns)),
    };
    let now = sim.current.timed.clock;
    sim.io().timers.set(fd, setting);
    // A time in the past expires at once.
    sim.io().timers.get(fd, now);
    sim.wake_ready();
    Some(Ok(0))
}

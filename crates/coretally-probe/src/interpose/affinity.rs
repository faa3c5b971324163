//! Which modelled CPUs a thread may run on, and which it is on.

use std::ffi::c_int;
use std::sync::LazyLock;
use std::{process, slice};

use super::SyscallResult;
use crate::executor::Guard;
use crate::scheduler::{Pause, Tid};

static PROCESS: LazyLock<i64> = LazyLock::new(|| process::id().into());

/// No real thread has an id above this (`include/linux/threads.h` in Linux). Modelled threads get
/// higher ids, so if one is passed to the real kernel, it can't refer to another process.
const PID_MAX_LIMIT: i64 = 1 << 22;

/// What `gettid` returns. The main thread has the process's id.
pub(super) fn os_number(thread: Tid) -> i64 {
    match thread.0 {
        0 => *PROCESS,
        later => PID_MAX_LIMIT + later as i64,
    }
}

/// The live modelled thread with this id, if there is one. 0 means the calling thread.
fn target(sim: &Guard, number: c_int) -> Option<Tid> {
    let thread = match i64::from(number) {
        0 => sim.current.id,
        main if main == *PROCESS => Tid(0),
        later => Tid((later - PID_MAX_LIMIT).try_into().ok()?),
    };
    sim.scheduler.is_live(thread).then_some(thread)
}

pub(super) unsafe fn get(
    sim: &mut Guard,
    thread: c_int,
    bytes: usize,
    mask: *mut u8,
) -> Option<SyscallResult> {
    sim.facts.has_counted_cpus = true;
    let allowed = sim.scheduler.allowed(target(sim, thread)?);
    let cpus = &sim.setup.cpus;
    if cpus.iter().any(|cpu| cpu.0 >= bytes * 8) {
        return Some(Err(libc::EINVAL));
    }
    // SAFETY: the caller vouches for the mask and its length.
    let mask = unsafe {
        mask.write_bytes(0, bytes);
        slice::from_raw_parts_mut(mask, bytes)
    };
    for (cpu, _) in cpus.iter().zip(allowed).filter(|(_, allowed)| **allowed) {
        mask[cpu.0 / 8] |= 1 << (cpu.0 % 8);
    }
    Some(Ok(bytes as i64))
}

pub(super) unsafe fn set(
    sim: &mut Guard,
    thread: c_int,
    bytes: usize,
    mask: *const u8,
) -> Option<SyscallResult> {
    let thread = target(sim, thread)?;
    // SAFETY: the caller vouches for the mask and its length.
    let mask = unsafe { slice::from_raw_parts(mask, bytes) };
    let is_set = |cpu: usize| mask.get(cpu / 8).is_some_and(|b| b >> (cpu % 8) & 1 == 1);
    let cpus = sim.setup.cpus.iter().zip(sim.scheduler.usable());
    let allowed = Vec::from_iter(cpus.map(|(cpu, is_usable)| is_usable && is_set(cpu.0)));
    if !allowed.contains(&true) {
        return Some(Err(libc::EINVAL));
    }
    let now = sim.current.timed.clock;
    sim.scheduler.allow(thread, allowed, now);
    sim.pause(Pause::Turn);
    Some(Ok(0))
}

pub(super) unsafe fn get_cpu(sim: &Guard, cpu: *mut u32, node: *mut u32) -> SyscallResult {
    let place = sim.current.timed.place();
    for (to, value) in [
        (cpu, sim.setup.cpus[place.core.index()].0),
        (node, place.node.0),
    ] {
        if !to.is_null() {
            // SAFETY: the caller vouches for the pointer.
            unsafe { to.write(value as u32) };
        }
    }
    Ok(0)
}

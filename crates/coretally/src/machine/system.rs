//! System calls about the calling thread's CPU and the homes of pages.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_ulong};
use std::{io, ptr};

use super::{CpuId, NodeId};

/// The CPUs that the calling thread may run on, however many the machine has.
pub(crate) fn affinity() -> io::Result<BTreeSet<CpuId>> {
    const BITS: usize = c_ulong::BITS as usize;
    let mut mask: Vec<c_ulong> = vec![0; 1024 / BITS];
    // SAFETY: the kernel writes no more than the length given, which is the mask's.
    while unsafe { libc::sched_getaffinity(0, size_of_val(&*mask), mask.as_mut_ptr().cast()) } != 0
    {
        let error = io::Error::last_os_error();
        // EINVAL means that the kernel's mask is longer.
        if error.raw_os_error() != Some(libc::EINVAL) || mask.len() * BITS >= 1 << 20 {
            return Err(error);
        }
        mask.resize(mask.len() * 2, 0);
    }
    let is_set = |cpu: &usize| mask[cpu / BITS] >> (cpu % BITS) & 1 == 1;
    Ok((0..mask.len() * BITS).filter(is_set).map(CpuId).collect())
}

/// The CPU that the calling thread is on now.
pub(crate) fn current_cpu() -> Option<CpuId> {
    // SAFETY: it has no preconditions.
    usize::try_from(unsafe { libc::sched_getcpu() })
        .ok()
        .map(CpuId)
}

/// Puts the calling thread just below the real-time priority that it inherited, if any. Among
/// equals such a thread keeps its CPU until it sleeps.
pub(crate) fn give_way_to_parent() {
    // SAFETY: zeroes are valid parameters, and the calls touch nothing else.
    unsafe {
        let policy = libc::sched_getscheduler(0);
        let mut parameters: libc::sched_param = std::mem::zeroed();
        if matches!(policy, libc::SCHED_FIFO | libc::SCHED_RR)
            && libc::sched_getparam(0, &mut parameters) == 0
        {
            parameters.sched_priority -= 1;
            let is_real_time = parameters.sched_priority > 0;
            let policy = if is_real_time {
                policy
            } else {
                libc::SCHED_OTHER
            };
            libc::sched_setscheduler(0, policy, &parameters);
        }
    }
}

/// The size of an ordinary page.
pub(crate) fn page_bytes() -> usize {
    // SAFETY: it has no preconditions.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// The node of the page at each address; `None` for a page that was never written.
pub(crate) fn page_homes(addresses: &[usize]) -> io::Result<Vec<Option<NodeId>>> {
    let mut status: Vec<c_int> = vec![-1; addresses.len()];
    let (this_process, no_targets, no_flags) = (0 as c_ulong, ptr::null::<c_int>(), 0 as c_ulong);
    // SAFETY: both arrays have the length given. Without targets nothing moves, and the kernel
    // only looks the addresses up.
    let result = unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            this_process,
            addresses.len(),
            addresses.as_ptr(),
            no_targets,
            status.as_mut_ptr(),
            no_flags,
        )
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    let home = |status| usize::try_from(status).ok().map(NodeId);
    Ok(status.into_iter().map(home).collect())
}

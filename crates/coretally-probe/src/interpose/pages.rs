//! NUMA memory policies, and queries about which node holds a page.
//!
//! The constants are from `include/uapi/linux/mempolicy.h` in Linux.

use std::ffi::c_int;
use std::ops::Range;
use std::slice;

use coretally_core::NodeId;
use coretally_model::cache::PAGE_SIZE;
use coretally_model::timing::Policy;

use super::SyscallResult;
use crate::executor::raw::real;
use crate::executor::{Guard, enter};
use crate::simulator::Simulator;

declared_as_in_libc!(malloc_trim);

/// The bits of a mode that name the policy. The others are flags.
const MODE: c_int = 0xff;
const MPOL_WEIGHTED_INTERLEAVE: c_int = 6;
/// The two flags of `mbind` that move pages.
const MPOL_MF_MOVES: u64 = 2 | 4;
// The flags of `get_mempolicy`.
const MPOL_F_NODE: u64 = 1;
const MPOL_F_ADDR: u64 = 2;
const MPOL_F_MEMS_ALLOWED: u64 = 4;

fn nodes(sim: &Guard) -> impl Iterator<Item = NodeId> {
    sim.setup.machine.distances[0].keys().copied()
}

fn whole_pages(range: Range<u64>) -> Range<u64> {
    range.start
        ..range
            .end
            .checked_next_multiple_of(PAGE_SIZE)
            .unwrap_or(range.end)
}

/// Parses a policy; `None` is the default one. A modelled node never fills up, so preferring a node
/// is the same as binding to it.
unsafe fn policy(
    sim: &Guard,
    mode: c_int,
    mask: *const u64,
    bits: u64,
) -> Result<Option<Policy>, c_int> {
    // SAFETY: the caller vouches for that many bits.
    let is_set = |bit: usize| unsafe { *mask.add(bit / 64) } >> (bit % 64) & 1 == 1;
    // As in Linux, the last bit does not count.
    let is_named = |node: &NodeId| !mask.is_null() && node.0 + 1 < bits as usize && is_set(node.0);
    let named: Vec<_> = nodes(sim).filter(is_named).collect();
    Ok(match mode & MODE {
        libc::MPOL_DEFAULT => None,
        libc::MPOL_LOCAL | libc::MPOL_PREFERRED if named.is_empty() => Some(Policy::Local),
        _ if named.is_empty() => return Err(libc::EINVAL),
        libc::MPOL_INTERLEAVE | MPOL_WEIGHTED_INTERLEAVE => Some(Policy::Interleave(named)),
        _ => Some(Policy::Bind(named)),
    })
}

pub(super) unsafe fn set_policy(
    sim: &mut Guard,
    mode: c_int,
    mask: *const u64,
    bits: u64,
) -> SyscallResult {
    // SAFETY: the caller vouches for the mask.
    let own = unsafe { policy(sim, mode, mask, bits) }?;
    sim.set_policy(own);
    Ok(0)
}

pub(super) unsafe fn bind(
    sim: &mut Guard,
    range: Range<u64>,
    mode: c_int,
    mask: *const u64,
    bits: u64,
    flags: u64,
) -> SyscallResult {
    // SAFETY: the caller vouches for the mask.
    let policy = unsafe { policy(sim, mode, mask, bits) }?;
    let Simulator {
        machine, current, ..
    } = &mut **sim;
    machine.bind(whole_pages(range.clone()), policy);
    if flags & MPOL_MF_MOVES != 0 {
        machine.migrate(&current.timed, whole_pages(range));
    }
    Ok(0)
}

/// The real kernel has written these bytes for the running thread, and so touched their pages.
pub(super) fn filled(sim: &mut Guard, bytes: Range<u64>) {
    let Simulator {
        machine, current, ..
    } = &mut **sim;
    for page in bytes.start / PAGE_SIZE..bytes.end.div_ceil(PAGE_SIZE) {
        machine.place_page(&mut current.timed, page * PAGE_SIZE);
    }
}

/// Returns the thread's policy, the allowed nodes, or the node that holds an address.
pub(super) unsafe fn get_policy(
    sim: &Guard,
    mode: *mut c_int,
    mask: *mut u64,
    bits: u64,
    address: u64,
    flags: u64,
) -> SyscallResult {
    let (answer, named) = match &sim.current.timed.policy {
        _ if flags & MPOL_F_MEMS_ALLOWED != 0 => (libc::MPOL_DEFAULT, nodes(sim).collect()),
        _ if flags == MPOL_F_NODE | MPOL_F_ADDR => {
            let home = sim.machine.hierarchy().home(address);
            (home.ok_or(libc::EFAULT)?.0 as c_int, Vec::new())
        }
        _ if !sim.current.has_own_policy => (libc::MPOL_DEFAULT, Vec::new()),
        Policy::Local => (libc::MPOL_DEFAULT, Vec::new()),
        Policy::Bind(nodes) => (libc::MPOL_BIND, nodes.clone()),
        Policy::Interleave(nodes) => (libc::MPOL_INTERLEAVE, nodes.clone()),
    };
    if !mask.is_null() {
        let words = bits.saturating_sub(1).div_ceil(64) as usize;
        if nodes(sim).any(|node| node.0 >= words * 64) {
            return Err(libc::EINVAL);
        }
        // SAFETY: the caller vouches for that many words, and every node has a bit in them.
        unsafe {
            mask.write_bytes(0, words);
            named
                .iter()
                .for_each(|node| *mask.add(node.0 / 64) |= 1 << (node.0 % 64));
        }
    }
    if !mode.is_null() {
        // SAFETY: the caller vouches for the pointer.
        unsafe { mode.write(answer) };
    }
    Ok(0)
}

/// `move_pages` with no target nodes, which only asks where each page is.
pub(super) unsafe fn homes(
    sim: &Guard,
    count: usize,
    pages: *const u64,
    status: *mut c_int,
) -> SyscallResult {
    if count > 0 {
        // SAFETY: the caller vouches for two arrays of this length.
        let pages = unsafe { slice::from_raw_parts(pages, count) };
        for (index, &page) in pages.iter().enumerate() {
            let home = sim.machine.hierarchy().home(page);
            // SAFETY: as above.
            unsafe { *status.add(index) = home.map_or(-libc::ENOENT, |node| node.0 as c_int) };
        }
    }
    Ok(0)
}

/// Forgets a mapping's placement and policy, and leaves the unmapping to the real kernel.
pub(super) fn unmap(sim: &mut Guard, range: Range<u64>) -> Option<SyscallResult> {
    sim.machine.unmap(whole_pages(range));
    None
}

/// glibc releases pages with system calls that the probe can't see, so this asks the real kernel
/// which are gone. The library trims the heap between the rounds of a comparison, so that each
/// round places its pages afresh.
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_trim(spare: usize) -> c_int {
    // SAFETY: it has no preconditions.
    let trimmed = unsafe { real!(c"malloc_trim" as extern "C" fn(usize) -> c_int)(spare) };
    let is_resident = |page: u64| {
        let mut status = 0;
        // SAFETY: it writes one byte for one page, and fails for one that is not mapped.
        unsafe { libc::mincore(page as _, PAGE_SIZE as usize, &mut status) };
        status & 1 == 1
    };
    if let Some(mut sim) = enter() {
        sim.machine.retain_pages(is_resident);
    }
    trimmed
}

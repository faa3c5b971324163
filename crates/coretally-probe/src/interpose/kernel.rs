//! The modelled kernel. It trusts the pointers in the program's system calls: a bad one crashes the
//! program, where the real kernel would return `EFAULT`.

use std::ffi::c_int;
use std::slice;

use coretally_model::AccessKind;

use super::{SyscallResult, affinity, clocks, locks, pages, transfers, waits};
use crate::executor::raw::{Arguments, system_call};
use crate::executor::{Guard, enter};
use crate::scheduler::Pause;

/// The bytes that `std` asks for to seed its hash tables.
const HASH_SEED_BYTES: u64 = 16;

/// Makes a system call: on the modelled machine if the model covers it, and otherwise on the real
/// one. Like libc's wrappers, it returns -1 and sets `errno` on failure.
pub(super) unsafe fn call(number: i64, arguments: Arguments) -> i64 {
    // SAFETY: the caller vouches for the arguments.
    let answer = unsafe {
        let modelled = enter().and_then(|mut sim| model(&mut sim, number, arguments));
        modelled.unwrap_or_else(|| real_call(number, arguments))
    };
    if let (libc::SYS_read | libc::SYS_pread64 | libc::SYS_recvfrom, Ok(length @ 1..)) =
        (number, answer)
        && let Some(mut sim) = enter()
    {
        sim.facts.has_read_input |= arguments[0] == libc::STDIN_FILENO as u64;
        let length = arguments[2].min(length as u64);
        pages::filled(&mut sim, arguments[1]..arguments[1] + length);
    }
    answer.unwrap_or_else(fail)
}

pub(super) unsafe fn real_call(number: i64, arguments: Arguments) -> SyscallResult {
    // SAFETY: the caller vouches for the arguments.
    match unsafe { system_call(number, arguments) } {
        error @ -4095..0 => Err(-error as c_int),
        result => Ok(result),
    }
}

pub(super) fn fail(error: c_int) -> i64 {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = error };
    -1
}

/// `None` leaves the call to the real kernel.
unsafe fn model(sim: &mut Guard, number: i64, arguments: Arguments) -> Option<SyscallResult> {
    let [a, b, c, d, e, f] = arguments;
    let delay = match number {
        libc::SYS_clock_gettime | libc::SYS_getcpu | libc::SYS_gettid => sim.delays.library_call,
        _ => sim.system_call_time(),
    };
    sim.work(delay);
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        Some(match number {
            libc::SYS_futex => futex(sim, a as _, b as c_int, c as u32, d as _)?,
            libc::SYS_sched_yield => {
                sim.pause(Pause::Yield);
                Ok(0)
            }
            libc::SYS_clock_gettime => clocks::read(sim, a as c_int, b as _),
            libc::SYS_nanosleep => clocks::sleep(sim, None, a as _),
            libc::SYS_clock_nanosleep => {
                let is_absolute = b as c_int & libc::TIMER_ABSTIME != 0;
                clocks::sleep(sim, is_absolute.then_some(a as c_int), c as _)
            }
            libc::SYS_getrusage => clocks::usage(sim, a as c_int, b as _),
            libc::SYS_gettid => Ok(affinity::os_number(sim.current.id)),
            libc::SYS_getcpu => affinity::get_cpu(sim, a as _, b as _),
            libc::SYS_sched_getaffinity => affinity::get(sim, a as c_int, b as usize, c as _)?,
            libc::SYS_sched_setaffinity => affinity::set(sim, a as c_int, b as usize, c as _)?,
            libc::SYS_set_mempolicy => pages::set_policy(sim, a as c_int, b as _, c),
            libc::SYS_get_mempolicy => pages::get_policy(sim, a as _, b as _, c, d, e),
            libc::SYS_mbind => pages::bind(sim, a..a.saturating_add(b), c as _, d as _, e, f),
            libc::SYS_move_pages if d == 0 => pages::homes(sim, b as usize, c as _, e as _),
            libc::SYS_munmap => return pages::unmap(sim, a..a.saturating_add(b)),
            libc::SYS_madvise if c as c_int == libc::MADV_DONTNEED => {
                sim.machine.release(a..a.saturating_add(b));
                return None;
            }
            // Only hash tables ask for insecure bytes. Cryptographic keys stay really random.
            libc::SYS_getrandom if c as u32 == libc::GRND_INSECURE && b == HASH_SEED_BYTES => {
                let seed = u128::from(sim.setup.seed) << 64 | sim.current.id.0 as u128;
                slice::from_raw_parts_mut(a as *mut u8, b as usize)
                    .copy_from_slice(&seed.to_le_bytes());
                Ok(b as i64)
            }
            // These would act on the real machine.
            libc::SYS_perf_event_open | libc::SYS_move_pages | libc::SYS_migrate_pages => {
                Err(libc::ENOSYS)
            }
            _ => transfers::model(sim, number, arguments)
                .or_else(|| waits::model(sim, number, arguments))?,
        })
    }
}

unsafe fn futex(
    sim: &mut Guard,
    word: *const u32,
    operation: c_int,
    value: u32,
    timeout: *const libc::timespec,
) -> Option<SyscallResult> {
    sim.await_turn();
    let clock = match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            return Some(Ok(sim.wake(word as u64, value as usize) as i64));
        }
        libc::FUTEX_WAIT => None,
        libc::FUTEX_WAIT_BITSET if operation & libc::FUTEX_CLOCK_REALTIME != 0 => {
            Some(libc::CLOCK_REALTIME)
        }
        libc::FUTEX_WAIT_BITSET => Some(libc::CLOCK_MONOTONIC),
        _ => return None,
    };
    let pc = sim.current.pc;
    locks::touch(sim, pc, word as _, AccessKind::Load);
    // SAFETY: the caller vouches for both pointers; the timeout may be null.
    let (found, timeout) = unsafe { (word.read_volatile(), timeout.as_ref()) };
    let deadline = timeout.and_then(|timeout| clocks::deadline(sim, clock, timeout));
    Some(if found != value {
        Err(libc::EAGAIN)
    } else if sim.wait(word as u64, "futex", deadline) {
        Ok(0)
    } else {
        Err(libc::ETIMEDOUT)
    })
}

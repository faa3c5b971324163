//! libc's wrappers of the modelled system calls. libc's own would go straight to the real kernel.

use std::ffi::{c_int, c_long};
use std::io;

use super::kernel;
use crate::carrier::enter;
use crate::carrier::raw::real;

/// Exports functions that take a system call's arguments as they are. Registers that a caller does
/// not set hold rubbish that the call does not look at.
macro_rules! wrappers {
    ($($name:ident => $number:ident),* $(,)?) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: u64, b: u64, c: u64, d: u64) -> i64 {
            // SAFETY: the program vouches for its arguments.
            unsafe { kernel::call(libc::$number, [a, b, c, d, 0, 0]) }
        }
    )*};
}

wrappers! {
    clock_gettime => SYS_clock_gettime,
    getcpu => SYS_getcpu,
    getrandom => SYS_getrandom,
    getrusage => SYS_getrusage,
    gettid => SYS_gettid,
    madvise => SYS_madvise,
    munmap => SYS_munmap,
    nanosleep => SYS_nanosleep,
    pread64 => SYS_pread64,
    read => SYS_read,
    sched_setaffinity => SYS_sched_setaffinity,
    sched_yield => SYS_sched_yield,
}

/// On x86-64, variadic arguments are passed as fixed ones are.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(number: i64, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> i64 {
    // SAFETY: the program vouches for its arguments.
    unsafe { kernel::call(number, [a, b, c, d, e, f]) }
}

/// It returns its error.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(clock: u64, flags: u64, time: u64, left: u64) -> c_int {
    // SAFETY: the program vouches for its arguments.
    error_of(unsafe { kernel::call(libc::SYS_clock_nanosleep, [clock, flags, time, left, 0, 0]) })
}

#[unsafe(no_mangle)]
extern "C" fn usleep(microseconds: u32) -> c_int {
    let time = libc::timespec {
        tv_sec: (microseconds / 1_000_000).into(),
        tv_nsec: (microseconds % 1_000_000 * 1000).into(),
    };
    // SAFETY: the time is valid to read, and what is left of it is not asked for.
    unsafe { nanosleep(&raw const time as u64, 0, 0, 0) as c_int }
}

/// It clears what the kernel leaves unwritten, and returns 0.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn sched_getaffinity(
    thread: c_int,
    bytes: usize,
    mask: *mut u8,
) -> c_int {
    // SAFETY: the program vouches for the mask and its length.
    unsafe {
        mask.write_bytes(0, bytes);
        let arguments = [thread as u64, bytes as u64, mask as u64, 0, 0, 0];
        kernel::call(libc::SYS_sched_getaffinity, arguments).min(0) as c_int
    }
}

#[unsafe(no_mangle)]
extern "C" fn sched_getcpu() -> c_int {
    let mut cpu: c_int = -1;
    // SAFETY: `cpu` is valid to write, and the node is not asked for.
    unsafe { getcpu(&raw mut cpu as u64, 0, 0, 0) };
    cpu
}

#[unsafe(no_mangle)]
extern "C" fn sysconf(name: c_int) -> c_long {
    let counts_cpus = [libc::_SC_NPROCESSORS_ONLN, libc::_SC_NPROCESSORS_CONF].contains(&name);
    match enter().filter(|_| counts_cpus) {
        Some(inside) => inside.setup.cpus.len() as c_long,
        // SAFETY: it has no preconditions.
        None => unsafe { real!(c"sysconf" as extern "C" fn(c_int) -> c_long)(name) },
    }
}

/// The error of a call that has just given this result, or 0.
pub(super) fn error_of(result: i64) -> c_int {
    match result {
        -1 => io::Error::last_os_error().raw_os_error().unwrap_or(0),
        _ => 0,
    }
}

//! libc's wrappers of the modelled system calls. libc's own would go straight to the real kernel.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::{io, ptr};

use libc::{clockid_t, cpu_set_t, off64_t, pid_t, rusage, size_t, ssize_t, timespec};

use super::{clocks, kernel};
use crate::executor::enter;
use crate::executor::raw::{Arguments, real};

/// Exports functions that pass their arguments to a system call as they are, and then zeros.
macro_rules! wrappers {
    ($($number:ident: fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(clippy::unnecessary_cast, reason = "the types differ from call to call")]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: the program vouches for its arguments.
            unsafe { kernel::call(libc::$number, padded([$($parameter as u64),*])) as $result }
        }
    )*};
}
pub(super) use wrappers;

wrappers! {
    SYS_clock_gettime: fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int;
    SYS_getcpu: fn getcpu(cpu: *mut c_uint, node: *mut c_uint) -> c_int;
    SYS_getrandom: fn getrandom(buffer: *mut c_void, bytes: size_t, flags: c_uint) -> ssize_t;
    SYS_getrusage: fn getrusage(who: c_int, usage: *mut rusage) -> c_int;
    SYS_gettid: fn gettid() -> pid_t;
    SYS_madvise: fn madvise(start: *mut c_void, bytes: size_t, advice: c_int) -> c_int;
    SYS_munmap: fn munmap(start: *mut c_void, bytes: size_t) -> c_int;
    SYS_nanosleep: fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int;
    SYS_pread64: fn pread64(file: c_int, buffer: *mut c_void, bytes: size_t, at: off64_t) -> ssize_t;
    SYS_sched_setaffinity: fn sched_setaffinity(thread: pid_t, bytes: size_t, mask: *const cpu_set_t) -> c_int;
    SYS_sched_yield: fn sched_yield() -> c_int;
}

// The libc crate does not declare `getcpu`.
declared_as_in_libc! {
    clock_gettime, clock_nanosleep, getrandom, getrusage, gettid, madvise, munmap, nanosleep, pread64,
    sched_getaffinity, sched_getcpu, sched_setaffinity, sched_yield, sleep, sysconf, time, usleep
}

pub(super) fn padded<const N: usize>(arguments: [u64; N]) -> Arguments {
    std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0))
}

/// libc's is variadic after the number, which Rust 1.94 can't define. On x86-64, variadic arguments
/// are passed as fixed ones are.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
) -> c_long {
    // SAFETY: the program vouches for its arguments.
    unsafe { kernel::call(number, [a, b, c, d, e, f]) }
}

/// Unlike the other wrappers, it returns the error number and not -1.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(
    clock: clockid_t,
    flags: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    let arguments = padded([clock as u64, flags as u64, time as u64, left as u64]);
    // SAFETY: the program vouches for its arguments.
    error_of(unsafe { kernel::call(libc::SYS_clock_nanosleep, arguments) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn usleep(microseconds: c_uint) -> c_int {
    let time = timespec {
        tv_sec: (microseconds / 1_000_000).into(),
        tv_nsec: (microseconds % 1_000_000 * 1000).into(),
    };
    // SAFETY: the time is valid to read, and what is left of it is not asked for.
    unsafe { nanosleep(&time, ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sleep(seconds: c_uint) -> c_uint {
    let mut left = clocks::timespec_of(0);
    // SAFETY: both times are valid.
    unsafe {
        nanosleep(
            &clocks::timespec_of(u64::from(seconds) * 1_000_000_000),
            &mut left,
        )
    };
    left.tv_sec as c_uint
}

/// C code computes the deadlines of its timed waits from this, or from `time`.
#[unsafe(no_mangle)]
unsafe extern "C" fn gettimeofday(
    time: Option<&mut libc::timeval>,
    zone: Option<&mut [c_int; 2]>,
) -> c_int {
    time.into_iter()
        .for_each(|time| *time = clocks::to_timeval(date()));
    zone.into_iter().for_each(|zone| *zone = [0; 2]);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn time(copy: *mut libc::time_t) -> libc::time_t {
    let seconds = date().tv_sec;
    // SAFETY: the program vouches for the pointer, which may be null.
    unsafe { copy.as_mut() }
        .into_iter()
        .for_each(|copy| *copy = seconds);
    seconds
}

fn date() -> timespec {
    let mut now = clocks::timespec_of(0);
    // SAFETY: the time is valid to write.
    unsafe { clock_gettime(libc::CLOCK_REALTIME, &mut now) };
    now
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sched_getaffinity(
    thread: pid_t,
    bytes: size_t,
    mask: *mut cpu_set_t,
) -> c_int {
    // SAFETY: the program vouches for the mask and its length.
    unsafe { get_affinity(thread, bytes, mask) }
}

/// As libc does, it clears what the kernel leaves unwritten, and returns 0. The probe calls it by
/// this name, because the program may define a `sched_getaffinity` of its own.
pub(super) unsafe fn get_affinity(thread: pid_t, bytes: size_t, mask: *mut cpu_set_t) -> c_int {
    let arguments = padded([thread as u64, bytes as u64, mask as u64]);
    // SAFETY: the caller vouches for the mask and its length.
    unsafe {
        mask.cast::<u8>().write_bytes(0, bytes);
        kernel::call(libc::SYS_sched_getaffinity, arguments).min(0) as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sched_getcpu() -> c_int {
    let mut cpu = c_uint::MAX;
    // SAFETY: `cpu` is valid to write, and the node is not asked for.
    unsafe { getcpu(&mut cpu, ptr::null_mut()) };
    cpu as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sysconf(name: c_int) -> c_long {
    match enter() {
        // The other CPUs are as if offline. Arrays that are indexed by CPU still need room for them.
        Some(sim) if name == libc::_SC_NPROCESSORS_CONF => sim.setup.cpus.len() as c_long,
        Some(mut sim) if name == libc::_SC_NPROCESSORS_ONLN => {
            sim.facts.has_counted_cpus = true;
            sim.setup.spread.len() as c_long
        }
        // SAFETY: it has no preconditions.
        _ => unsafe { real!(c"sysconf" as extern "C" fn(c_int) -> c_long)(name) },
    }
}

/// What C++'s `hardware_concurrency` calls.
#[unsafe(no_mangle)]
extern "C" fn get_nprocs() -> c_int {
    // SAFETY: it has no preconditions.
    unsafe { sysconf(libc::_SC_NPROCESSORS_ONLN) as c_int }
}

/// `errno` if a call has just returned -1, and otherwise 0.
pub(super) fn error_of(result: i64) -> c_int {
    match result {
        -1 => io::Error::last_os_error().raw_os_error().unwrap_or(0),
        _ => 0,
    }
}

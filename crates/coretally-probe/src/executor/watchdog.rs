//! Reports a hang. If one thread blocks in a call that the model does not cover, such as locking a
//! file, the executor blocks too, and no other modelled thread can run.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::{io, process, ptr, thread};

use super::fiber::start_real_thread;
use super::raw::system_call;
use super::{exit, guard};
use crate::protocol::Stop;
use crate::simulator::fast_path;
use crate::timeouts::{Activity, HangDetector, INTERVAL, Verdict};

/// Used as the system call's number when the executor is not in a system call.
const RUNNING: i64 = -1;

/// The calls that are likely to wait.
const NAMES: &[(i64, &str)] = &[
    (libc::SYS_read, "read"),
    (libc::SYS_readv, "readv"),
    (libc::SYS_write, "write"),
    (libc::SYS_writev, "writev"),
    (libc::SYS_openat, "openat"),
    (libc::SYS_poll, "poll"),
    (libc::SYS_ppoll, "ppoll"),
    (libc::SYS_select, "select"),
    (libc::SYS_pselect6, "pselect"),
    (libc::SYS_epoll_wait, "epoll_wait"),
    (libc::SYS_epoll_pwait, "epoll_pwait"),
    (libc::SYS_accept, "accept"),
    (libc::SYS_accept4, "accept4"),
    (libc::SYS_connect, "connect"),
    (libc::SYS_recvfrom, "recvfrom"),
    (libc::SYS_recvmsg, "recvmsg"),
    (libc::SYS_sendto, "sendto"),
    (libc::SYS_sendmsg, "sendmsg"),
    (libc::SYS_wait4, "wait4"),
    (libc::SYS_waitid, "waitid"),
    (libc::SYS_flock, "flock"),
    (libc::SYS_pause, "pause"),
    (libc::SYS_rt_sigtimedwait, "sigwait"),
    (libc::SYS_io_uring_enter, "io_uring_enter"),
    (libc::SYS_futex, "futex, called by a C library"),
    (RUNNING, "a loop in a C library, such as a spin lock"),
];

/// The file in `/proc` that says which system call the executor is in.
static STATUS: OnceLock<File> = OnceLock::new();
/// The system call that the executor is stuck in.
static STUCK_IN: AtomicI64 = AtomicI64::new(RUNNING);
/// Whether the executor waits on purpose.
static IS_EXCUSED: AtomicBool = AtomicBool::new(false);

/// Runs a wait that is no hang, however long it takes.
pub(super) fn excuse(wait: impl FnOnce()) {
    IS_EXCUSED.store(true, Ordering::SeqCst);
    wait();
    IS_EXCUSED.store(false, Ordering::SeqCst);
}

/// Prints a note for the user while the program runs.
pub(super) fn tell(note: &str) {
    let _ = io::stderr().write_all(format!("note: {note}\n").as_bytes());
}

/// Starts the watchdog's thread. It must not use the program's heap or file descriptors at
/// unpredictable moments, so it is not a `std` thread, and it allocates and opens nothing.
pub(super) fn start() -> io::Result<()> {
    if let Ok(file) = File::open(format!("/proc/self/task/{}/syscall", process::id())) {
        STATUS.get_or_init(|| file);
    }
    // SAFETY: there are no attributes, and `watch` ignores its argument.
    unsafe { start_real_thread(ptr::null(), watch, ptr::null_mut()) }
        .map_err(io::Error::from_raw_os_error)
}

extern "C" fn watch(_: *mut c_void) -> *mut c_void {
    let mut detector = HangDetector::default();
    loop {
        thread::sleep(INTERVAL);
        let Some(call) = current_system_call().filter(|_| !IS_EXCUSED.load(Ordering::SeqCst))
        else {
            detector = HangDetector::default();
            continue;
        };
        let activity = match call {
            RUNNING => Activity::Running,
            _ => Activity::Waiting(call),
        };
        match detector.poll(activity, fast_path::progress()) {
            Some(Verdict::Stuck) => interrupt(call),
            Some(Verdict::IgnoresSignal) => exit::fail(&format!(
                "a thread is blocked in {}, and a signal did not interrupt it",
                name(call)
            )),
            None => {}
        }
    }
}

/// Signals the executor to end the program, since no other real thread may enter the simulator.
fn interrupt(call: i64) {
    STUCK_IN.store(call, Ordering::SeqCst);
    let (executor, signal) = (process::id().into(), libc::SIGRTMAX());
    // SAFETY: the handler is a function of this library, and the executor is the main thread.
    unsafe {
        libc::signal(signal, stop as *const () as libc::sighandler_t);
        system_call(
            libc::SYS_tgkill,
            [executor, executor, signal as u64, 0, 0, 0],
        );
    }
}

/// The signal handler. If it gets a guard, it did not interrupt the probe, and may use all of it.
extern "C" fn stop(_: c_int) {
    let call = STUCK_IN.load(Ordering::SeqCst);
    if let Some(mut sim) = guard::enter()
        && (call != RUNNING || sim.live_threads() > 1)
    {
        let waiter = sim.current.waiter(&name(call));
        exit::stop(&mut sim, Stop::Blocked(waiter));
    }
}

/// The executor's current system call. `None` if that is unknown, or is a write to standard output
/// or error: waiting for a slow reader is not a hang.
fn current_system_call() -> Option<i64> {
    let mut bytes = [0; 256];
    let length = STATUS.get()?.read_at(&mut bytes, 0).ok()?;
    let mut words = str::from_utf8(&bytes[..length]).ok()?.split_whitespace();
    let call = words.next()?.parse().unwrap_or(RUNNING);
    let writes = [libc::SYS_write, libc::SYS_writev].contains(&call);
    (!writes || !matches!(words.next(), Some("0x1" | "0x2"))).then_some(call)
}

fn name(call: i64) -> String {
    match NAMES.iter().find(|(known, _)| *known == call) {
        Some((_, name)) => (*name).into(),
        None => format!("system call {call}"),
    }
}

//! Turns a wait in the real kernel, which holds up every modelled thread, into a message.

use std::ffi::c_void;
use std::time::Duration;
use std::{fs, io, process, ptr, thread};

use super::fiber::start_real_thread;
use super::{gate, life};
use crate::protocol::Stop;

const INTERVAL: Duration = Duration::from_millis(50);
/// The carrier must be found asleep this many times in a row.
const PATIENCE: u32 = 100;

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
    (libc::SYS_futex, "futex, under a lock of a C library"),
];

/// It is a bare thread, because one of `std` would use the program's heap at no fixed moment.
pub(super) fn start() -> io::Result<()> {
    // SAFETY: there are no attributes, and `watch` ignores its argument.
    unsafe { start_real_thread(ptr::null(), watch, ptr::null_mut()) }
        .map_err(io::Error::from_raw_os_error)
}

extern "C" fn watch(_: *mut c_void) -> *mut c_void {
    let path = format!("/proc/self/task/{}/syscall", process::id());
    let mut asleep = 0;
    loop {
        thread::sleep(INTERVAL);
        let call = fs::read_to_string(&path).ok().and_then(|t| waits_in(&t));
        asleep = if call.is_some() { asleep + 1 } else { 0 };
        if let Some(call) = call.filter(|_| asleep >= PATIENCE)
            // SAFETY: the carrier has slept for seconds, and `stop` does not return.
            && let Some(mut inside) = unsafe { gate::seize() }
        {
            let waiter = inside.me.waiter(&call);
            life::stop(&mut inside, Stop::Blocked(waiter));
        }
    }
}

/// The call that a thread's `syscall` file shows. A slow reader of its output is no fault.
fn waits_in(status: &str) -> Option<String> {
    let mut words = status.split_whitespace();
    let number: i64 = words.next()?.parse().ok().filter(|&number| number >= 0)?;
    let writes = [libc::SYS_write, libc::SYS_writev].contains(&number);
    if writes && matches!(words.next(), Some("0x1" | "0x2")) {
        return None;
    }
    let name = NAMES.iter().find(|(known, _)| *known == number);
    Some(name.map_or(format!("system call {number}"), |(_, name)| (*name).into()))
}

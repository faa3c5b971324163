//! libc's wrappers of the system calls that wait for descriptors and for child processes.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

use libc::{
    clockid_t, epoll_event, fd_set, id_t, idtype_t, iovec, itimerspec, loff_t, msghdr, nfds_t,
    off64_t, pid_t, pollfd, rusage, siginfo_t, sigset_t, size_t, sockaddr, socklen_t, ssize_t,
    timespec, timeval,
};

use super::kernel;
use super::libc_calls::{padded, wrappers};

/// The size of the kernel's signal mask, which is less than libc's.
const MASK_BYTES: u64 = 8;

wrappers! {
    SYS_accept: fn accept(fd: c_int, address: *mut sockaddr, bytes: *mut socklen_t) -> c_int;
    SYS_accept4: fn accept4(fd: c_int, address: *mut sockaddr, bytes: *mut socklen_t, flags: c_int) -> c_int;
    SYS_bind: fn bind(fd: c_int, address: *const sockaddr, bytes: socklen_t) -> c_int;
    SYS_close: fn close(fd: c_int) -> c_int;
    SYS_connect: fn connect(fd: c_int, address: *const sockaddr, bytes: socklen_t) -> c_int;
    SYS_epoll_ctl: fn epoll_ctl(set: c_int, operation: c_int, fd: c_int, event: *mut epoll_event) -> c_int;
    SYS_epoll_wait: fn epoll_wait(set: c_int, events: *mut epoll_event, most: c_int, ms: c_int) -> c_int;
    SYS_poll: fn poll(entries: *mut pollfd, count: nfds_t, ms: c_int) -> c_int;
    SYS_read: fn read(fd: c_int, buffer: *mut c_void, bytes: size_t) -> ssize_t;
    SYS_readv: fn readv(fd: c_int, buffers: *const iovec, count: c_int) -> ssize_t;
    SYS_recvfrom: fn recv(fd: c_int, buffer: *mut c_void, bytes: size_t, flags: c_int) -> ssize_t;
    SYS_recvfrom: fn recvfrom(fd: c_int, buffer: *mut c_void, bytes: size_t, flags: c_int, address: *mut sockaddr, length: *mut socklen_t) -> ssize_t;
    SYS_recvmsg: fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> ssize_t;
    SYS_select: fn select(count: c_int, reads: *mut fd_set, writes: *mut fd_set, errors: *mut fd_set, time: *mut timeval) -> c_int;
    SYS_sendfile: fn sendfile(to: c_int, from: c_int, at: *mut off64_t, bytes: size_t) -> ssize_t;
    SYS_sendfile: fn sendfile64(to: c_int, from: c_int, at: *mut off64_t, bytes: size_t) -> ssize_t;
    SYS_sendmsg: fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> ssize_t;
    SYS_sendto: fn send(fd: c_int, buffer: *const c_void, bytes: size_t, flags: c_int) -> ssize_t;
    SYS_sendto: fn sendto(fd: c_int, buffer: *const c_void, bytes: size_t, flags: c_int, address: *const sockaddr, length: socklen_t) -> ssize_t;
    SYS_shutdown: fn shutdown(fd: c_int, how: c_int) -> c_int;
    SYS_splice: fn splice(from: c_int, from_at: *mut loff_t, to: c_int, to_at: *mut loff_t, bytes: size_t, flags: c_uint) -> ssize_t;
    SYS_timerfd_create: fn timerfd_create(clock: clockid_t, flags: c_int) -> c_int;
    SYS_timerfd_gettime: fn timerfd_gettime(fd: c_int, value: *mut itimerspec) -> c_int;
    SYS_timerfd_settime: fn timerfd_settime(fd: c_int, flags: c_int, new: *const itimerspec, old: *mut itimerspec) -> c_int;
    SYS_wait4: fn wait4(child: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t;
    SYS_wait4: fn waitpid(child: pid_t, status: *mut c_int, options: c_int) -> pid_t;
    SYS_waitid: fn waitid(kind: idtype_t, id: id_t, child: *mut siginfo_t, options: c_int) -> c_int;
    SYS_write: fn write(fd: c_int, buffer: *const c_void, bytes: size_t) -> ssize_t;
    SYS_writev: fn writev(fd: c_int, buffers: *const iovec, count: c_int) -> ssize_t;
}

declared_as_in_libc! {
    accept, accept4, bind, close, connect, epoll_ctl, epoll_pwait, epoll_wait, eventfd_read,
    eventfd_write, poll, ppoll, pselect, read, readv, recv, recvfrom, recvmsg, select, send,
    sendfile, sendfile64, sendmsg, sendto, shutdown, splice, timerfd_create,
    timerfd_gettime, timerfd_settime, wait, wait4, waitid, waitpid, write, writev
}

#[unsafe(no_mangle)]
unsafe extern "C" fn epoll_pwait(
    set: c_int,
    events: *mut epoll_event,
    most: c_int,
    ms: c_int,
    mask: *const sigset_t,
) -> c_int {
    let arguments = [
        set as u64,
        events as u64,
        most as u64,
        ms as u64,
        mask as u64,
        MASK_BYTES,
    ];
    // SAFETY: the program vouches for its arguments.
    unsafe { kernel::call(libc::SYS_epoll_pwait, arguments) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn epoll_pwait2(
    set: c_int,
    events: *mut epoll_event,
    most: c_int,
    time: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    let arguments = [
        set as u64,
        events as u64,
        most as u64,
        time as u64,
        mask as u64,
        MASK_BYTES,
    ];
    // SAFETY: the program vouches for its arguments.
    unsafe { kernel::call(libc::SYS_epoll_pwait2, arguments) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ppoll(
    entries: *mut pollfd,
    count: nfds_t,
    time: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    // SAFETY: the program vouches for its arguments.
    unsafe {
        with_copy(time, |time| {
            let arguments = padded([entries as u64, count, time, mask as u64, MASK_BYTES]);
            kernel::call(libc::SYS_ppoll, arguments)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pselect(
    count: c_int,
    reads: *mut fd_set,
    writes: *mut fd_set,
    errors: *mut fd_set,
    time: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    let mask = [mask as u64, MASK_BYTES];
    let [reads, writes, errors] = [reads, writes, errors].map(|set| set as u64);
    // SAFETY: the program vouches for its arguments.
    unsafe {
        with_copy(time, |time| {
            let arguments = [
                count as u64,
                reads,
                writes,
                errors,
                time,
                mask.as_ptr() as u64,
            ];
            kernel::call(libc::SYS_pselect6, arguments)
        })
    }
}

/// The real kernel overwrites a timeout that libc promises to leave alone. It may be null.
unsafe fn with_copy(time: *const timespec, call: impl FnOnce(u64) -> i64) -> c_int {
    // SAFETY: the caller vouches for the pointer.
    let mut copy = unsafe { time.as_ref() }.copied();
    call(copy.as_mut().map_or(0, |copy| ptr::from_mut(copy) as u64)) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn eventfd_read(fd: c_int, value: *mut u64) -> c_int {
    // SAFETY: the program vouches for the pointer.
    unsafe { read(fd, value.cast(), size_of::<u64>()).min(0) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn eventfd_write(fd: c_int, value: u64) -> c_int {
    // SAFETY: the value has that many bytes.
    unsafe { write(fd, (&raw const value).cast(), size_of::<u64>()).min(0) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wait(status: *mut c_int) -> pid_t {
    // SAFETY: the program vouches for the pointer.
    unsafe { waitpid(-1, status, 0) }
}

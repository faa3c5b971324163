//! Reading, writing, accepting and connecting. A call that would block waits in virtual time.

use std::ffi::{c_int, c_short};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::slice;

use coretally_model::timing::Time;
use libc::{POLLIN, POLLOUT, iovec, msghdr, sockaddr};

use super::kernel::real_call;
use super::{SyscallResult, clocks};
use crate::executor::Guard;
use crate::executor::io::{Awaited, is_ready, socket_option};
use crate::executor::raw::Arguments;

/// How long a connection waits before it tries a full Unix socket again. No event says when to.
const RETRY_NS: u64 = 100_000;

/// `None` if the call is not one of this module's.
pub(super) unsafe fn model(
    sim: &mut Guard,
    number: i64,
    arguments: Arguments,
) -> Option<SyscallResult> {
    let [a, b, c, d, e, _] = arguments;
    let (first, second, third) = (a as c_int, b as c_int, c as c_int);
    let (input, output) = (&[(first, POLLIN)][..], &[(first, POLLOUT)][..]);
    let (name, ends, flags) = match number {
        libc::SYS_read => ("read", input, 0),
        libc::SYS_readv => ("readv", input, 0),
        libc::SYS_recvfrom => ("recv", input, d),
        libc::SYS_recvmsg => ("recvmsg", input, c),
        libc::SYS_accept | libc::SYS_accept4 => ("accept", input, 0),
        libc::SYS_write => ("write", output, 0),
        libc::SYS_writev => ("writev", output, 0),
        libc::SYS_sendto => ("send", output, d),
        libc::SYS_sendmsg => ("sendmsg", output, c),
        libc::SYS_connect => ("connect", output, 0),
        libc::SYS_sendfile => ("sendfile", &[(first, POLLOUT), (second, POLLIN)][..], 0),
        libc::SYS_splice => ("splice", &[(third, POLLOUT), (first, POLLIN)][..], 0),
        _ => return None,
    };
    // The speed of whoever reads the program's output must not change the results.
    if ends == output && is_output(first) {
        return None;
    }
    sim.await_turn();
    let flags = flags as c_int;
    let declines = flags & libc::MSG_DONTWAIT != 0
        || number == libc::SYS_splice && arguments[5] as u32 & libc::SPLICE_F_NONBLOCK != 0;
    let mut call = Call {
        name,
        ends,
        blocks: !declines && ends.iter().all(|&(fd, _)| blocking_flags(fd).is_some()),
        deadline: None,
    };
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        let mut result = match number {
            libc::SYS_connect => call.connect(sim, arguments),
            _ => call.make(sim, number, arguments),
        };
        match (number, result) {
            (libc::SYS_accept | libc::SYS_accept4, Ok(fd)) => {
                sim.io().loopback.accepted(fd as c_int);
                sim.io().sources.forget();
            }
            (libc::SYS_sendto, Ok(_)) => note_callee(sim, first, e as _),
            _ => {}
        }
        let wants_all = flags & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL
            && socket_option(first, libc::SO_TYPE) == Some(libc::SOCK_STREAM);
        if let Ok(done @ 1..) = result
            && call.blocks
            && (ends == output || wants_all)
        {
            result = Ok(call.finish(sim, number, arguments, flags, done as usize) as i64);
        }
        Some(result)
    }
}

struct Call<'a> {
    name: &'static str,
    /// Its descriptors, and what each must be ready for.
    ends: &'a [(c_int, c_short)],
    blocks: bool,
    /// From the socket's timeout, once the call has had to wait.
    deadline: Option<Time>,
}

impl Call<'_> {
    /// Makes the call, and waits until it does anything.
    unsafe fn make(&mut self, sim: &mut Guard, number: i64, arguments: Arguments) -> SyscallResult {
        loop {
            // SAFETY: the caller vouches for the arguments.
            let result = unsafe { self.attempt(sim, number, arguments) };
            if result != Err(libc::EAGAIN) || !self.blocks || !self.wait(sim) {
                return result;
            }
        }
    }

    /// Makes the call without blocking.
    unsafe fn attempt(&self, sim: &mut Guard, number: i64, arguments: Arguments) -> SyscallResult {
        let (fd, events) = self.ends[0];
        if events == POLLIN {
            let now = sim.current.timed.clock;
            sim.io().timers.prepare_read(fd, now);
        }
        // Other processes share the flags of the standard streams, so those are left alone.
        let input = (libc::STDIN_FILENO, POLLIN);
        if self.ends.contains(&input) && !is_ready(input.0, input.1) {
            return Err(libc::EAGAIN);
        }
        let own = self
            .ends
            .iter()
            .filter(|&&end| end != input && !is_output(end.0));
        let changed = Vec::from_iter(own.filter_map(|&(fd, _)| Some((fd, blocking_flags(fd)?))));
        let set_flags = |extra: c_int| {
            for &(fd, flags) in &changed {
                // SAFETY: it changes only the descriptor's flags.
                unsafe { libc::fcntl(fd, libc::F_SETFL, flags | extra) };
            }
        };
        set_flags(libc::O_NONBLOCK);
        // SAFETY: the caller vouches for the arguments.
        let result = unsafe { real_call(number, arguments) };
        set_flags(0);
        if result != Err(libc::EAGAIN) {
            self.ends
                .iter()
                .for_each(|&(fd, _)| sim.io().loopback.acknowledge(fd));
        }
        sim.wake_ready();
        result
    }

    /// Waits for the descriptor that is not ready, and returns false if its timeout came first.
    fn wait(&mut self, sim: &mut Guard) -> bool {
        let unready = self
            .ends
            .iter()
            .find(|&&(fd, events)| !is_ready(fd, events));
        let &(fd, events) = unready.unwrap_or(&self.ends[0]);
        self.deadline = self.deadline.or_else(|| {
            let option = if events == POLLIN {
                libc::SO_RCVTIMEO
            } else {
                libc::SO_SNDTIMEO
            };
            let timeout = clocks::from_timeval(socket_option(fd, option)?);
            clocks::deadline(sim, None, &timeout).filter(|_| !clocks::is_zero(&timeout))
        });
        sim.wait_for(Awaited::descriptor(fd, events), self.name, self.deadline)
    }

    /// Moves the bytes after the first `done`, as a blocking call does. Returns how many it has moved.
    unsafe fn finish(
        &mut self,
        sim: &mut Guard,
        number: i64,
        [fd, start, length, ..]: Arguments,
        flags: c_int,
        mut done: usize,
    ) -> usize {
        let whole = [iovec {
            iov_base: start as _,
            iov_len: length as usize,
        }];
        // SAFETY: the call has succeeded, so its list of buffers is valid and not empty.
        let buffers = unsafe {
            match number {
                libc::SYS_writev => slice::from_raw_parts(start as *const iovec, length as usize),
                libc::SYS_sendmsg | libc::SYS_recvmsg => {
                    let message = &*(start as *const msghdr);
                    slice::from_raw_parts(message.msg_iov, message.msg_iovlen)
                }
                _ => &whole,
            }
        };
        let number = match number {
            libc::SYS_write | libc::SYS_writev => libc::SYS_write,
            libc::SYS_sendto | libc::SYS_sendmsg => libc::SYS_sendto,
            _ => libc::SYS_recvfrom,
        };
        let mut end = 0;
        for buffer in buffers {
            end += buffer.iov_len;
            while done < end {
                let left = (end - done) as u64;
                let start = buffer.iov_base as u64 + buffer.iov_len as u64 - left;
                // SAFETY: these bytes are the end of one of the caller's buffers.
                match unsafe { self.make(sim, number, [fd, start, left, flags as u64, 0, 0]) } {
                    Ok(more @ 1..) => done += more as usize,
                    _ => return done,
                }
            }
        }
        done
    }

    unsafe fn connect(&mut self, sim: &mut Guard, arguments: Arguments) -> SyscallResult {
        let fd = self.ends[0].0;
        // SAFETY: the caller vouches for the arguments.
        let mut result = unsafe { self.attempt(sim, libc::SYS_connect, arguments) };
        while self.blocks && result == Err(libc::EAGAIN) {
            let retry = sim.current.timed.clock + sim.time(RETRY_NS);
            sim.wait_for(Awaited::Descriptors(Vec::new()), self.name, Some(retry));
            // SAFETY: as above.
            result = unsafe { self.attempt(sim, libc::SYS_connect, arguments) };
        }
        if matches!(result, Ok(_) | Err(libc::EINPROGRESS)) {
            // SAFETY: the kernel has accepted the address.
            unsafe { note_callee(sim, fd, arguments[1] as _) };
            sim.io().sources.forget();
        }
        if self.blocks
            && result == Err(libc::EINPROGRESS)
            && (is_ready(fd, POLLOUT) || self.wait(sim))
        {
            let error = socket_option(fd, libc::SO_ERROR).filter(|&error| error != 0);
            return error.map_or(Ok(0), Err);
        }
        result
    }
}

fn is_output(fd: c_int) -> bool {
    [libc::STDOUT_FILENO, libc::STDERR_FILENO].contains(&fd)
}

/// A descriptor's flags, if it is open and blocks.
fn blocking_flags(fd: c_int) -> Option<c_int> {
    // SAFETY: it only reads the flags.
    let flags = unsafe {
        real_call(
            libc::SYS_fcntl,
            [fd as u64, libc::F_GETFL as u64, 0, 0, 0, 0],
        )
    };
    Some(flags.ok()? as c_int).filter(|flags| flags & libc::O_NONBLOCK == 0)
}

/// Notes the port that the program calls, if it is on this machine. The address may be null.
unsafe fn note_callee(sim: &mut Guard, fd: c_int, address: *const sockaddr) {
    // SAFETY: the caller vouches for the address, whose family says what type it has.
    let (host, port): (IpAddr, _) = unsafe {
        match address.as_ref().map(|address| address.sa_family.into()) {
            Some(libc::AF_INET) => {
                let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                (
                    Ipv4Addr::from(u32::from_be(address.sin_addr.s_addr)).into(),
                    address.sin_port,
                )
            }
            Some(libc::AF_INET6) => {
                let address = address.cast::<libc::sockaddr_in6>().read_unaligned();
                (
                    Ipv6Addr::from(address.sin6_addr.s6_addr).into(),
                    address.sin6_port,
                )
            }
            _ => return,
        }
    };
    if host.to_canonical().is_loopback() || host.is_unspecified() {
        sim.io().loopback.called(fd, u16::from_be(port));
        sim.io().sources.forget();
    }
}

//! Whether anything outside the program can end a wait.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::{fs, process};

use super::awaited::{Awaited, peek_child};
use super::loopback::{Loopback, addresses, option};

/// Linux chooses ports from here up: the default of `ip_local_port_range`.
const FIRST_CHOSEN_PORT: u16 = 32_768;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outside {
    /// Only the program's threads and timers can. If none does, that is a deadlock.
    Impossible,
    /// It can, but the program seems to wait for itself, so timers are not held up.
    Unlikely,
    /// It may, so timers are held up for a little.
    Possible,
    /// Only it can, so timers follow real time.
    Expected,
}

/// What has been found out about the program's descriptors.
#[derive(Default)]
pub(crate) struct Sources {
    known: BTreeMap<c_int, Outside>,
    /// Each pipe that the program has open, with the mode of each of its ends.
    pipe_ends: Option<BTreeSet<(String, c_int)>>,
}

impl Sources {
    /// Call it when a descriptor is closed, connected or added to an epoll set.
    pub(crate) fn forget(&mut self) {
        *self = Self::default();
    }

    pub(super) fn of_all<'a>(
        &mut self,
        all: impl Iterator<Item = &'a Awaited>,
        loopback: &Loopback,
    ) -> Outside {
        // A child may have a copy of any descriptor, and signals the program when it ends.
        let children = match peek_child(libc::P_ALL, 0, libc::WEXITED) {
            Some(false) => return Outside::Expected,
            Some(true) => Outside::Unlikely,
            None => Outside::Impossible,
        };
        let each = all.map(|awaited| match awaited {
            Awaited::Child(..) => Outside::Expected,
            _ => self.of_any(awaited.descriptors().iter().map(|entry| entry.fd), loopback),
        });
        each.fold(children, Outside::max)
    }

    fn of_any(&mut self, fds: impl Iterator<Item = c_int>, loopback: &Loopback) -> Outside {
        let each = fds.filter(|&fd| fd >= 0).map(|fd| {
            let known = self.known.get(&fd).copied();
            let outside = known.unwrap_or_else(|| self.of(fd, loopback));
            self.known.insert(fd, outside);
            outside
        });
        each.fold(Outside::Impossible, Outside::max)
    }

    fn of(&mut self, fd: c_int, loopback: &Loopback) -> Outside {
        match &*name(fd) {
            "anon_inode:[eventfd]" => Outside::Impossible,
            "anon_inode:[signalfd]" => Outside::Unlikely,
            "anon_inode:[eventpoll]" => {
                // The set may list a number that has been closed, and reused for the set itself.
                self.known.insert(fd, Outside::Impossible);
                let set = fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).unwrap_or_default();
                self.of_any(values(&set, "tfd:").flat_map(str::parse), loopback)
            }
            name if name.starts_with("pipe:") && self.has_both_ends(name) => Outside::Impossible,
            name if name.starts_with("socket:") => of_socket(fd, loopback),
            _ => Outside::Expected,
        }
    }

    fn has_both_ends(&mut self, pipe: &str) -> bool {
        let ends = self.pipe_ends.get_or_insert_with(|| {
            let fds = 0..status("FDSize:").parse().unwrap_or(0);
            // SAFETY: it only reads the descriptor's flags.
            let flags = fds.map(|fd| (fd, unsafe { libc::fcntl(fd, libc::F_GETFL) }));
            let open = flags.filter(|&(_, flags)| flags >= 0);
            open.map(|(fd, flags)| (name(fd), flags & libc::O_ACCMODE))
                .collect()
        });
        let has = |mode: &c_int| ends.contains(&(pipe.into(), *mode));
        [libc::O_RDONLY, libc::O_WRONLY].iter().all(has)
    }
}

fn of_socket(fd: c_int, loopback: &Loopback) -> Outside {
    let listens = option::<c_int>(fd, libc::SO_ACCEPTCONN) == Some(1);
    let is_own = |peer: libc::ucred| peer.pid as u32 == process::id();
    match addresses(fd) {
        (Some(own), Some(peer)) if loopback.has_both_ends(own, peer) => Outside::Impossible,
        (_, Some(peer)) if loopback.has_bound(peer) => Outside::Unlikely,
        (Some(own), None) if loopback.has_called(own.port()) => Outside::Unlikely,
        (Some(own), None) if own.port() >= FIRST_CHOSEN_PORT => Outside::Possible,
        (None, _) if listens => Outside::Possible,
        (None, _) if option(fd, libc::SO_PEERCRED).is_some_and(is_own) => Outside::Impossible,
        _ => Outside::Expected,
    }
}

/// Whether the program has a handler for a signal that another process may send.
pub(super) fn handles_signals() -> bool {
    let caught = u64::from_str_radix(&status("SigCgt:"), 16).unwrap_or(0);
    // `std` catches the first two, and libc and the watchdog the others.
    let is_internal = |signal| {
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGRTMAX()].contains(&signal)
            || (libc::SIGSYS + 1..libc::SIGRTMIN()).contains(&signal)
    };
    (1..=64).any(|signal| caught >> (signal - 1) & 1 == 1 && !is_internal(signal))
}

/// What a descriptor refers to, such as `pipe:[1234]`.
fn name(fd: c_int) -> String {
    let target = fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default();
    target.to_string_lossy().into()
}

fn status(key: &str) -> String {
    let text = fs::read_to_string("/proc/self/status").unwrap_or_default();
    values(&text, key).next().unwrap_or_default().into()
}

/// The word after `key`, in each line that starts with it.
fn values<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = text.lines();
    lines.filter_map(move |line| line.strip_prefix(key)?.split_whitespace().next())
}

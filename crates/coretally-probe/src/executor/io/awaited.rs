//! What a thread waits for, and asking the real kernel whether it has happened.

use std::ffi::{c_int, c_short};
use std::mem::MaybeUninit;
use std::time::Duration;

use libc::{pollfd, timespec};

use crate::executor::raw::system_call;

/// How often to look at what `poll` can't wait for.
const RETRY: Duration = Duration::from_millis(1);
/// A key to wait on that no futex has.
const NO_KEY: u64 = u64::MAX - 1;

pub(crate) enum Awaited {
    /// Any of these events.
    Descriptors(Vec<pollfd>),
    /// A child that `waitid` would report, given this kind of id, this id and these options.
    Child(libc::idtype_t, libc::id_t, c_int),
    /// A semaphore, which a signal handler or another process may post to as well as a thread.
    Semaphore(*mut libc::sem_t),
}

impl Awaited {
    pub(crate) fn descriptor(fd: c_int, events: c_short) -> Self {
        Self::Descriptors(vec![entry(fd, events)])
    }

    pub(crate) fn is_ready(&self) -> bool {
        which_are_ready([self].into_iter())[0]
    }

    pub(super) fn key(&self) -> u64 {
        match *self {
            Self::Semaphore(semaphore) => semaphore as u64,
            _ => NO_KEY,
        }
    }

    pub(super) fn descriptors(&self) -> &[pollfd] {
        match self {
            Self::Descriptors(entries) => entries,
            _ => &[],
        }
    }

    /// `polled` is its descriptors, with their results.
    fn has_happened(&self, polled: &[pollfd]) -> bool {
        match *self {
            Self::Descriptors(_) => polled.iter().any(|entry| entry.revents != 0),
            Self::Child(kind, id, options) => peek_child(kind, id, options) != Some(false),
            Self::Semaphore(semaphore) => {
                let mut value = 0;
                // SAFETY: a thread waits for the semaphore, so it is live.
                unsafe { libc::sem_getvalue(semaphore, &mut value) };
                value > 0
            }
        }
    }
}

fn entry(fd: c_int, events: c_short) -> pollfd {
    pollfd {
        fd,
        events,
        revents: 0,
    }
}

pub(crate) fn is_ready(fd: c_int, events: c_short) -> bool {
    poll(&mut [entry(fd, events)], Duration::ZERO) != 0
}

pub(super) fn which_are_ready<'a>(all: impl Iterator<Item = &'a Awaited> + Clone) -> Vec<bool> {
    let mut entries = Vec::from_iter(all.clone().flat_map(Awaited::descriptors).copied());
    if !entries.is_empty() {
        poll(&mut entries, Duration::ZERO);
    }
    let mut rest = &entries[..];
    Vec::from_iter(all.map(|awaited| {
        let own = rest.split_off(..awaited.descriptors().len());
        awaited.has_happened(own.unwrap_or_default())
    }))
}

/// Really waits, until one of them may be ready or the time is up.
pub(super) fn block<'a>(all: impl Iterator<Item = &'a Awaited> + Clone, most: Duration) {
    let can_poll = |awaited: &Awaited| matches!(awaited, Awaited::Descriptors(_));
    let mut entries = Vec::from_iter(all.clone().flat_map(Awaited::descriptors).copied());
    match all.into_iter().all(can_poll) {
        true => poll(&mut entries, most),
        false => poll(&mut entries, most.min(RETRY)),
    };
}

/// Whether `waitid` would report such a child, or `None` if there is no such child.
pub(super) fn peek_child(kind: libc::idtype_t, id: libc::id_t, options: c_int) -> Option<bool> {
    let mut child = MaybeUninit::<libc::siginfo_t>::zeroed();
    let options = (options | libc::WNOHANG | libc::WNOWAIT) as u64;
    let arguments = [
        kind.into(),
        id.into(),
        child.as_mut_ptr() as u64,
        options,
        0,
        0,
    ];
    // SAFETY: the kernel writes one `siginfo_t`, and zeros are a valid one.
    unsafe {
        (system_call(libc::SYS_waitid, arguments) == 0)
            .then(|| child.assume_init_ref().si_pid() != 0)
    }
}

fn poll(entries: &mut [pollfd], most: Duration) -> i64 {
    let mut time = timespec {
        tv_sec: most.as_secs() as i64,
        tv_nsec: most.subsec_nanos().into(),
    };
    let (start, length) = (entries.as_mut_ptr() as u64, entries.len() as u64);
    // SAFETY: the entries and the time are valid to read and to write.
    unsafe {
        system_call(
            libc::SYS_ppoll,
            [start, length, &raw mut time as u64, 0, 0, 0],
        )
    }
}

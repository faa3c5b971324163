//! Timer descriptors in virtual time. Each is really an eventfd, which is read and polled in the
//! same way. The executor adds the expirations to it.

use std::collections::BTreeMap;
use std::ffi::c_int;

use coretally_model::timing::Time;
use libc::clockid_t;

use super::is_ready;

#[derive(Clone, Copy, Default)]
pub(crate) struct Setting {
    pub(crate) clock: clockid_t,
    pub(crate) expiry: Option<Time>,
    pub(crate) interval: Option<Time>,
}

#[derive(Default)]
struct Timer {
    setting: Setting,
    /// As in Linux, a periodic timer causes no further event until it has been read.
    is_unread: bool,
}

#[derive(Default)]
pub(crate) struct Timers(BTreeMap<c_int, Timer>);

impl Timers {
    /// Adds or resets a timer, and drops its unread expirations.
    pub(crate) fn set(&mut self, fd: c_int, setting: Setting) {
        if is_ready(fd, libc::POLLIN) {
            // SAFETY: it writes one number.
            unsafe { libc::eventfd_read(fd, &mut 0) };
        }
        let is_unread = false;
        self.0.insert(fd, Timer { setting, is_unread });
    }

    /// The setting as of `now`, if the descriptor is a timer.
    pub(crate) fn get(&mut self, fd: c_int, now: Time) -> Option<Setting> {
        let timer = self.0.get_mut(&fd)?;
        timer.expire(fd, now);
        Some(timer.setting)
    }

    /// Call it just before a descriptor is read.
    pub(crate) fn prepare_read(&mut self, fd: c_int, now: Time) {
        if let Some(timer) = self.0.get_mut(&fd) {
            timer.expire(fd, now);
            timer.is_unread = false;
        }
    }

    pub(crate) fn remove(&mut self, fd: c_int) {
        self.0.remove(&fd);
    }

    pub(super) fn next_expiry(&self) -> Option<Time> {
        let read = self.0.values().filter(|timer| !timer.is_unread);
        read.filter_map(|timer| timer.setting.expiry).min()
    }

    pub(super) fn expire(&mut self, now: Time) {
        let read = self.0.iter_mut().filter(|(_, timer)| !timer.is_unread);
        read.for_each(|(&fd, timer)| timer.expire(fd, now));
    }
}

impl Timer {
    fn expire(&mut self, fd: c_int, now: Time) {
        let Setting {
            expiry, interval, ..
        } = &mut self.setting;
        if let Some(first) = expiry.filter(|&due| due <= now) {
            let later = interval.map_or(0, |each| (now - first).cycles() / each.cycles().max(1));
            *expiry = interval.map(|each| first + each * (1 + later));
            self.is_unread = true;
            // SAFETY: it has no preconditions.
            unsafe { libc::eventfd_write(fd, 1 + later) };
        }
    }
}

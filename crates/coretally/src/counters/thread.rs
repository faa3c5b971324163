//! The calling thread's perf events.

use std::io;

use perf_event::events::Event as Kind;
use perf_event::{Builder, Counter};

use super::events::{Event, Events};
use super::reading::{EventReading, Raw};
use super::usage::Usage;
use crate::figure::Source;

/// One thread's open events, each with its values at both ends of the latest window.
pub(crate) struct ThreadCounters(Vec<Tracked>);

struct Tracked {
    reader: Result<Reader, String>,
    source: Source,
    ends: [Raw; 2],
}

enum Reader {
    Perf { counter: Counter, user_only: bool },
    Usage(Usage),
}

impl ThreadCounters {
    /// Opens the events on the calling thread, which is already pinned.
    pub(crate) fn open(events: &Events) -> Self {
        let track = |event: &Event| Tracked {
            reader: open(event).map_err(|error| explain(&error)),
            source: match event.kind {
                Kind::Software(_) => Source::Software,
                _ => Source::Hardware,
            },
            ends: Default::default(),
        };
        Self(events.0.iter().map(track).collect())
    }

    /// Reads the start of a window, cycles last. Does not allocate.
    pub(crate) fn read_start(&mut self) {
        self.0.iter_mut().rev().for_each(|event| event.read(0));
    }

    /// Reads the end of a window, cycles first. Does not allocate.
    pub(crate) fn read_end(&mut self) {
        self.0.iter_mut().for_each(|event| event.read(1));
    }

    /// The latest window, in the order of the events.
    pub(crate) fn readings(&self) -> Vec<EventReading> {
        let reading = |event: &Tracked| match &event.reader {
            Ok(reader) => EventReading::Counted {
                source: event.source,
                user_only: matches!(
                    reader,
                    Reader::Perf {
                        user_only: true,
                        ..
                    }
                ),
                start: event.ends[0],
                end: event.ends[1],
            },
            Err(reason) => EventReading::Unavailable(reason.clone()),
        };
        self.0.iter().map(reading).collect()
    }
}

impl Tracked {
    fn read(&mut self, end: usize) {
        match &mut self.reader {
            Ok(Reader::Perf { counter, .. }) => match counter.read_count_and_time() {
                Ok(read) => {
                    self.ends[end] = Raw {
                        value: read.count,
                        enabled_ns: read.time_enabled,
                        running_ns: read.time_running,
                    }
                }
                Err(error) => self.reader = Err(format!("reading it failed: {error}")),
            },
            Ok(Reader::Usage(usage)) => self.ends[end].value = usage.read(),
            Err(_) => {}
        }
    }
}

fn open(event: &Event) -> io::Result<Reader> {
    let attempt = |user_only| {
        let mut builder = Builder::new().kind(event.kind.clone());
        builder.enabled(true).exclude_kernel(user_only);
        Ok(Reader::Perf {
            counter: builder.build()?,
            user_only,
        })
    };
    attempt(false).or_else(|error: io::Error| match event.usage {
        Some(usage) => Ok(Reader::Usage(usage)),
        None if error.raw_os_error() == Some(libc::EACCES) => attempt(true),
        None => Err(error),
    })
}

fn explain(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOENT) => "this machine has no PMU that counts it, as in most VMs".into(),
        Some(libc::EACCES) => "it needs `sysctl kernel.perf_event_paranoid=2` or lower".into(),
        Some(libc::EPERM) => "a container forbids perf_event_open; add CAP_PERFMON".into(),
        Some(libc::EMFILE) => "there are too many open files; raise `ulimit -n`".into(),
        _ => format!("perf_event_open failed: {error}"),
    }
}

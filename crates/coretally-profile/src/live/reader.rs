//! The thread that empties the ring buffers, puts all records in order of time, and collects them.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::RawFd;
use std::sync::mpsc::{Receiver, TryRecvError};

use coretally_trace::{Record, Timed};

use super::asleep::Sleepers;
use super::events::Source;
use super::sys::{now_ns, wait_for_any};
use crate::collector::Collector;
use crate::phases::Mark;
use crate::running::Stopped;
use crate::sample::Purpose;

/// The longest sleep. It is prime, so that the looks at sleeping threads follow no program's timer.
const PAUSE_MS: i32 = 19;
/// A record may arrive this much later than one with a later time.
const DELAY_NS: u64 = 20_000_000;

pub(super) enum Message {
    Sources(Vec<Source>),
    Records(Vec<Timed>),
    /// A thread that ptrace has sampled, and the time of its round.
    Stopped(u64, Stopped),
    Started {
        process: u32,
        thread: u32,
    },
    Ended(u32),
}

enum Item {
    Record(Record, Purpose),
    Stopped(Stopped),
    Mark(u32, Mark),
}

pub(super) struct Reader {
    pub(super) collector: Collector,
    pub(super) sleepers: Sleepers,
    stack_bytes: usize,
    sources: Vec<Source>,
    awaited: Vec<RawFd>,
    /// The library's marks, and the part of a line that has been read so far.
    marks: Option<(BufReader<File>, String)>,
    pending: Vec<(u64, Item)>,
}

impl Reader {
    pub(super) fn new(collector: Collector, stack_bytes: usize, marks: Option<File>) -> Self {
        Self {
            collector,
            sleepers: Sleepers::default(),
            stack_bytes,
            sources: Vec::new(),
            awaited: Vec::new(),
            marks: marks.map(|file| (BufReader::new(file), String::new())),
            pending: Vec::new(),
        }
    }

    /// Runs until the sender is dropped.
    pub(super) fn run(mut self, messages: &Receiver<Message>) -> Self {
        let mut looked_ns = 0;
        loop {
            let now = now_ns();
            if now - looked_ns >= PAUSE_MS as u64 * 1_000_000 {
                looked_ns = now;
                for (sample, ns) in self.sleepers.look(now, self.stack_bytes) {
                    let record = Record::Sample(sample.into());
                    self.pending
                        .push((now, Item::Record(record, Purpose::Asleep(ns))));
                }
            }
            let is_over = self.take_messages(messages, now);
            self.take_marks();
            for Source {
                ring,
                parser,
                purpose,
                ..
            } in &mut self.sources
            {
                ring.drain(|bytes| {
                    let timed = parser.parse(bytes);
                    self.pending
                        .extend(timed.map(|(time, record)| (time, Item::Record(record, *purpose))));
                });
            }
            self.collect(if is_over {
                u64::MAX
            } else {
                now.saturating_sub(DELAY_NS)
            });
            if is_over {
                self.sources.clear();
                return self;
            }
            wait_for_any(&mut self.awaited, PAUSE_MS);
        }
    }

    /// Returns whether no more will come.
    fn take_messages(&mut self, messages: &Receiver<Message>, now: u64) -> bool {
        loop {
            match messages.try_recv() {
                Ok(Message::Sources(sources)) => {
                    self.awaited
                        .extend(sources.iter().map(|source| source.descriptor));
                    self.sources.extend(sources);
                }
                Ok(Message::Records(records)) => {
                    let item = |(time, record)| (time, Item::Record(record, Purpose::Both));
                    self.pending.extend(records.into_iter().map(item));
                }
                Ok(Message::Stopped(time, stopped)) => {
                    self.pending.push((time, Item::Stopped(stopped)))
                }
                Ok(Message::Started { process, thread }) => self.sleepers.add(process, thread, now),
                Ok(Message::Ended(thread)) => self.sleepers.remove(thread),
                Err(reason) => return reason == TryRecvError::Disconnected,
            }
        }
    }

    fn take_marks(&mut self) {
        while let Some((file, line)) = &mut self.marks
            && file.read_line(line).is_ok()
            && let Some(whole) = line.strip_suffix('\n')
        {
            let mark = Mark::parse(whole);
            self.pending
                .extend(mark.map(|(time, process, mark)| (time, Item::Mark(process, mark))));
            line.clear();
        }
    }

    fn collect(&mut self, until_ns: u64) {
        self.pending.sort_by_key(|&(time, _)| time);
        let ready = self.pending.partition_point(|&(time, _)| time <= until_ns);
        for (time, item) in self.pending.drain(..ready) {
            match item {
                Item::Record(record, purpose) => self.collector.add(time, record, purpose),
                Item::Stopped(stopped) => self.collector.running.stop(time, stopped),
                Item::Mark(process, mark) => self.collector.mark(process, mark),
            }
        }
    }
}

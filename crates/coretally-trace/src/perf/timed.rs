//! The records that a profile is made from: samples of code, and changes to address spaces. They
//! come from an ordinary perf.data file, or straight from the kernel's ring buffer.

use super::BUFFER_SIZE;
use super::header::{self, Header};
use super::processes::Processes;
use super::reader::Reader;
use super::records::{FORK, LOST, MMAP, MMAP2, Records, SAMPLE};
use crate::{Error, InputFile, Mapping, Position, Registers, Result};
use coretally_core::CpuId;
use std::io::BufReader;

const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const SWITCH: u32 = 14;
const FINISHED_ROUND: u32 = 68;
const MISC_MODE: u16 = 7;
const MISC_USER: u16 = 2;
const MISC_EXEC: u16 = 1 << 13;
const MISC_SWITCH_OUT: u16 = 1 << 13;
/// A file that does not mark its rounds is still sorted, in parts of this many records.
const MAX_ROUND: usize = 8192;

/// Where a thread was at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeSample {
    /// The process.
    pub process: u32,
    /// The thread.
    pub thread: u32,
    /// The CPU, if it was recorded.
    pub cpu: Option<CpuId>,
    /// Whether the thread was in the kernel. The other fields then say where it entered.
    pub in_kernel: bool,
    /// The next instruction to run.
    pub pc: u64,
    /// The registers that were recorded.
    pub registers: Registers,
    /// The top of the stack, from the stack pointer up, if it was recorded.
    pub stack: Vec<u8>,
    /// `pc` and the return addresses, if the kernel followed frame pointers.
    pub chain: Vec<u64>,
}

/// Something that happened in a profiled program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Record {
    /// A thread was sampled.
    Sample(Box<CodeSample>),
    /// Code was mapped.
    Map(Mapping),
    /// A process was started, with a copy of its parent's address space.
    Fork { child: u32, parent: u32 },
    /// This process loaded a new program.
    Exec(u32),
    /// A thread ended.
    Exit { process: u32, thread: u32 },
    /// A thread was put on a CPU.
    SwitchIn { process: u32, thread: u32 },
    /// This thread left its CPU.
    SwitchOut(u32),
    /// This many records did not fit into the buffer.
    Lost(u64),
    /// The kernel paused the sampling, because it took too long.
    Throttled,
}

/// A record and its time in nanoseconds.
pub type Timed = (u64, Record);

/// Parses the records of one event's ring buffer.
pub struct RecordParser(Header);

impl RecordParser {
    /// `attribute` is the event's `perf_event_attr`.
    pub fn new(attribute: &[u8]) -> Self {
        let mut header = Header::default();
        header.events.add(attribute, Reader(&[]));
        Self(header)
    }

    /// Parses a record, with its header. `None` if it is damaged, or of no use to a profile.
    pub fn parse(&self, record: &[u8]) -> Option<Timed> {
        let mut record = Reader(record);
        let (kind, misc, _size) = (record.u32()?, record.u16()?, record.u16()?);
        parse(&self.0, kind, misc, record)
    }
}

fn parse(header: &Header, kind: u32, misc: u16, mut body: Reader) -> Option<Timed> {
    if kind == SAMPLE {
        let (time, mut sample) = header.events.parse_code(body)?;
        sample.in_kernel = misc & MISC_MODE != MISC_USER;
        return Some((time, Record::Sample(sample.into())));
    }
    let time = header.events.time_of(body).unwrap_or(0);
    let record = match kind {
        MMAP | MMAP2 => {
            let mut mapping = Processes::parse_map(misc, body, kind == MMAP2)??;
            mapping.build_id = header.processes.build_id_of(&mapping);
            Record::Map(mapping)
        }
        FORK => {
            let (child, parent) = (body.u32()?, body.u32()?);
            (child != parent).then_some(Record::Fork { child, parent })?
        }
        COMM if misc & MISC_EXEC != 0 => Record::Exec(body.u32()?),
        EXIT => {
            let (process, _parent, thread) = (body.u32()?, body.u32()?, body.u32()?);
            Record::Exit { process, thread }
        }
        // It has only the fields that end every record, and the thread is the first of those.
        SWITCH => match (body.u32()?, body.u32()?) {
            (_, thread) if misc & MISC_SWITCH_OUT != 0 => Record::SwitchOut(thread),
            (process, thread) => Record::SwitchIn { process, thread },
        },
        LOST => Record::Lost(body.u64().and(body.u64())?),
        THROTTLE => Record::Throttled,
        _ => return None,
    };
    Some((time, record))
}

/// Calls `each` for the records of a perf.data file, in order of time. Only the samples of its
/// first event are included. Returns that event's type and number, and any warnings.
pub fn read_perf_records(
    input: InputFile,
    mut progress: impl FnMut(u64, Option<u64>),
    mut each: impl FnMut(Timed),
) -> Result<((u32, u32), Vec<Error>)> {
    let (path, length) = (input.path, input.length());
    // perf empties each CPU's buffer in turn. So a record can be older than those of its own round
    // and of the round before, but no others.
    let (mut pending, mut settled) = (Vec::<Timed>::new(), 0);
    let (mut used, mut unused, mut in_round) = (0, 0, 0);
    let mut listener = |header: &Header, kind, misc, body: Reader| {
        let record = parse(header, kind, misc, body);
        *(if record.is_some() {
            &mut used
        } else {
            &mut unused
        }) += u64::from(kind == SAMPLE);
        pending.extend(record);
        in_round += 1;
        if kind == FINISHED_ROUND || in_round == MAX_ROUND {
            pending.sort_by_key(|record| record.0);
            let newest = pending.last().map_or(settled, |record| record.0);
            let ready = pending.partition_point(|record| record.0 <= settled);
            pending.drain(..ready).for_each(&mut each);
            (settled, in_round) = (newest, 0);
        }
    };
    let mut records = Records::default();
    records.listener = Some(&mut listener);
    let (extent, input) = header::read(input, &mut records.header)?;
    let input = BufReader::with_capacity(BUFFER_SIZE, input);
    let outcome = records.read(
        input,
        &extent,
        &mut |done| progress(done, length),
        &mut |_| {},
    );
    let (at, event) = (
        Position::Byte(records.at),
        records.header.events.first_event(),
    );
    let mut warnings = records.header.warnings;
    pending.sort_by_key(|record| record.0);
    pending.into_iter().for_each(each);

    match (outcome, used) {
        (Err(stop), 0) => return Err(Error::at(path, at, stop)),
        (Ok(()), 0) => {
            let message = "it holds no samples of its first event; record a longer run with `perf \
                           record -- PROGRAM`";
            return Err(Error::new(path, message));
        }
        (Err(stop), _) => {
            let message = format!("{stop}; only the {used} samples before that are counted");
            warnings.push(Error::at(path, at, message));
        }
        (Ok(()), _) => {}
    }
    if unused > 0 {
        let message = format!("{unused} samples of other events than the first are left out");
        warnings.push(Error::new(path, message));
    }
    Ok((event.unwrap_or_default(), warnings))
}

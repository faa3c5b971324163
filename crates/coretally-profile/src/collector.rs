//! Takes records in order of time, and resolves each sample while its address space is known.

use coretally_core::Cpu;
use coretally_trace::{CodeSample, Record};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::function::Stall;
use crate::phases::{Mark, Phases};
use crate::running::Running;
use crate::sample::{Accesses, Page, Purpose, Sample};
use crate::spaces::{Code, Opener, Place, Spaces};
use crate::stacks::{Frame, Stacks};
use crate::tally::Tally;
use crate::unwind;

/// Finds the page at an address of a process.
pub(crate) type PageFinder = Box<dyn FnMut(u32, u64) -> Option<Page> + Send>;

/// A process's mappings are kept for this long after its main thread has ended, and for longer if
/// it still has samples.
const LINGER_NS: u64 = 10_000_000_000;

pub(crate) struct Collector {
    pub(crate) spaces: Spaces,
    pub(crate) stacks: Stacks,
    pub(crate) phases: Phases,
    pub(crate) running: Running,
    pub(crate) tally: Tally,
    pub(crate) find_page: Option<PageFinder>,
    pub(crate) lost: u64,
    pub(crate) is_throttled: bool,
    /// The modules that processes mapped first, which are their programs.
    pub(crate) programs: FxHashSet<u32>,
    awaiting_program: FxHashSet<u32>,
    /// When each process whose main thread has ended was last seen.
    ending: FxHashMap<u32, u64>,
    swept_ns: u64,
    cache: unwind::Cache,
}

impl Collector {
    pub(crate) fn new(cpus: Vec<Cpu>, period_ns: u64, open: Opener) -> Self {
        Self {
            spaces: Spaces::new(open),
            stacks: Stacks::default(),
            phases: Phases::default(),
            running: Running::new(period_ns),
            tally: Tally::new(cpus, period_ns),
            find_page: None,
            lost: 0,
            is_throttled: false,
            programs: FxHashSet::default(),
            awaiting_program: FxHashSet::default(),
            ending: FxHashMap::default(),
            swept_ns: 0,
            cache: unwind::Cache::new(),
        }
    }

    /// `purpose` matters only for a sample.
    pub(crate) fn add(&mut self, time: u64, record: Record, purpose: Purpose) {
        match record {
            Record::Sample(raw) => {
                self.ending
                    .entry(raw.process)
                    .and_modify(|seen| *seen = time);
                let sample = self.resolve(time, &raw, purpose);
                let keep = |sample, phase| self.tally.add(sample, phase, &self.stacks);
                self.phases.add(sample, keep);
            }
            Record::Map(mapping) => {
                self.spaces.map(&mapping, time);
                if let Some(process) = mapping
                    .process
                    .filter(|id| self.awaiting_program.remove(id))
                    && let Some(Code::InFile(place)) =
                        self.spaces.code(process, mapping.range.start)
                {
                    self.programs.insert(place.module);
                }
            }
            Record::Fork { child, parent } => {
                self.ending.remove(&child);
                self.spaces.fork(child, parent);
            }
            Record::Exec(process) => {
                self.ending.remove(&process);
                self.running.forget_process(process);
                self.spaces.clear(process);
                self.awaiting_program.insert(process);
            }
            Record::Exit { process, thread } => {
                self.running.switch_out(thread);
                if process == thread {
                    self.end(process, time);
                }
            }
            Record::SwitchIn { process, thread } => self.running.switch_in(time, process, thread),
            Record::SwitchOut(thread) => self.running.switch_out(thread),
            Record::Lost(records) => {
                self.lost = self.lost.saturating_add(records);
                // Switches may be among them.
                self.running.forget_all();
            }
            Record::Throttled => self.is_throttled = true,
        }
    }

    pub(crate) fn mark(&mut self, process: u32, mark: Mark) {
        if mark == Mark::Start && !self.phases.is_cutting {
            self.phases.left_out = self.tally.code_samples;
            self.tally.clear();
        }
        let keep = |sample, phase| self.tally.add(sample, phase, &self.stacks);
        self.phases.mark(process, mark, keep);
    }

    pub(crate) fn flush(&mut self) {
        self.phases
            .finish(|sample, phase| self.tally.add(sample, phase, &self.stacks));
    }

    fn end(&mut self, process: u32, time: u64) {
        self.ending.insert(process, time);
        if time.saturating_sub(self.swept_ns) > LINGER_NS {
            self.swept_ns = time;
            let ended = self
                .ending
                .extract_if(|_, seen| time.saturating_sub(*seen) > LINGER_NS);
            ended.for_each(|(process, _)| self.spaces.clear(process));
        }
    }

    fn resolve(&mut self, time: u64, raw: &CodeSample, purpose: Purpose) -> Sample {
        let mut callers = unwind::callers(&self.spaces, &mut self.cache, raw);
        let mut innermost = Frame::from(self.spaces.code(raw.process, raw.pc));
        let mut sample = Sample {
            time,
            process: raw.process,
            thread: raw.thread,
            cpu: raw.cpu,
            beside: Box::default(),
            stack: 0,
            purpose,
            accesses: None,
            has_lost_address: false,
            is_decoded: false,
        };
        if sample.counts_for_data() {
            sample.beside = self.running.sample(time, raw.process, raw.thread);
        }
        if raw.in_kernel {
            callers.splice(
                ..0,
                Some(innermost).filter(|&frame| frame != Frame::Unmapped),
            );
            innermost = Frame::Kernel;
        } else if let Frame::At(place) = &mut innermost {
            place.address = self
                .decode(*place, raw, &mut sample)
                .unwrap_or(place.address);
        }
        sample.stack = self.stacks.add(innermost, &callers);
        sample
    }

    /// Fills in a sample's accesses, and returns the instruction that it is charged to.
    fn decode(&mut self, place: Place, raw: &CodeSample, sample: &mut Sample) -> Option<u64> {
        let function = self.spaces.modules[place.module as usize].function(place.address)?;
        let at = function.position(place.address)?;
        let charged = function.instructions[function.previous(at).unwrap_or(at)].address;
        sample.is_decoded = true;
        if !sample.counts_for_data() {
            return Some(charged);
        }
        let bias = raw.pc.wrapping_sub(place.address);
        let list = function.nearby(at, &raw.registers, bias);
        let stall = function.stall(at, &raw.registers, bias);
        sample.has_lost_address = stall == Stall::AddressLost;
        let is_stalled =
            |instruction| matches!(stall, Stall::On(on) if on.instruction == instruction);
        let stalled = list
            .iter()
            .position(|access| is_stalled(access.instruction));
        let finder = stalled.zip(self.find_page.as_mut());
        let page = finder.and_then(|(stalled, find)| find(raw.process, list[stalled].address));
        sample.accesses = (!list.is_empty()).then(|| {
            let placed = list
                .iter()
                .map(|&access| (access, self.spaces.data(raw.process, access.address)));
            Box::new(Accesses {
                module: place.module,
                registers: raw.registers,
                list: placed.collect(),
                stalled,
                page,
            })
        });
        Some(charged)
    }
}

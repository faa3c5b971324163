//! Opens the kernel's sampling events. Each CPU has its own, which new threads inherit.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use coretally_core::CpuId;
use coretally_trace::RecordParser;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use super::ring::{self, Ring};
use crate::sample::Purpose;

/// The general registers and the program counter, from `arch/*/include/uapi/asm/perf_regs.h`.
const REGISTERS: u64 = if cfg!(target_arch = "aarch64") {
    (1 << 33) - 1
} else {
    0xff_01ff
};
/// The sizes of a ring buffer, from the one that is tried first to the smallest that is of use.
const RING_BYTES: [usize; 6] = [4 << 20, 2 << 20, 1 << 20, 512 << 10, 256 << 10, 128 << 10];
/// The PMU's period is set for a core of this speed, so that its rate is near the timer's.
const CYCLES_PER_NS: u64 = 3;
/// The CPUs' periods are spread over this share of the period. With equal ones, two threads' samples
/// would keep their distance, and might never make a close pair.
const PERIOD_SPREAD: f64 = 0.01;

/// The events that this machine allows.
pub(super) struct Events {
    kinds: Vec<(perf_event_attr, Purpose)>,
    cpus: Vec<CpuId>,
    pub(super) user_only: bool,
    period_ns: u64,
    pub(super) period_cycles: Option<u64>,
    /// For each kind and then each CPU, the event that has the ring buffer.
    owners: Vec<RawFd>,
    open: Vec<OwnedFd>,
}

/// A ring buffer, and how to read it.
pub(super) struct Source {
    pub(super) descriptor: RawFd,
    pub(super) ring: Ring,
    pub(super) parser: RecordParser,
    pub(super) purpose: Purpose,
}

impl Events {
    /// Tries the events on the calling thread.
    pub(super) fn choose(cpus: Vec<CpuId>, period_ns: u64, stack_bytes: u32) -> io::Result<Self> {
        let works = |attribute| {
            cpus.iter()
                .try_for_each(|&cpu| ring::open(attribute, 0, cpu).map(drop))
        };
        let mut timer = timer(period_ns, stack_bytes);
        let user_only = works(timer).is_err();
        timer.set_exclude_kernel(user_only.into());
        works(timer)?;

        // A PMU's interrupt comes some instructions late, so only the timer gives addresses.
        let mut cycles = timer;
        (cycles.type_, cycles.config) = (
            perf::PERF_TYPE_HARDWARE,
            perf::PERF_COUNT_HW_CPU_CYCLES.into(),
        );
        cycles.__bindgen_anon_1.sample_period = period_ns * CYCLES_PER_NS;
        let has_pmu = works(cycles).is_ok();
        timer.set_mmap(1);
        timer.set_mmap2(1);
        timer.set_comm(1);
        timer.set_comm_exec(1);
        timer.set_task(1);
        timer.set_context_switch(1);
        Ok(Self {
            kinds: match has_pmu {
                true => vec![(timer, Purpose::Data), (cycles, Purpose::Code)],
                false => vec![(timer, Purpose::Both)],
            },
            cpus,
            user_only,
            period_ns,
            period_cycles: has_pmu.then_some(period_ns * CYCLES_PER_NS),
            owners: Vec::new(),
            open: Vec::new(),
        })
    }

    /// Samples a thread, and all that it starts later. The first call returns the ring buffers.
    pub(super) fn attach(&mut self, thread: u32, from_exec: bool) -> io::Result<Vec<Source>> {
        let mut events = Vec::new();
        for &(mut attribute, purpose) in &self.kinds {
            attribute.set_disabled(from_exec.into());
            attribute.set_enable_on_exec(from_exec.into());
            let cycles = self.period_cycles.filter(|_| purpose == Purpose::Code);
            let period = cycles.unwrap_or(self.period_ns) as f64;
            for (&cpu, number) in self.cpus.iter().zip(1_u32..) {
                // Multiples of the golden ratio stay well apart, however many there are.
                let place = (f64::from(number) * std::f64::consts::GOLDEN_RATIO).fract();
                let factor = 1.0 + PERIOD_SPREAD * (place - 0.5);
                attribute.__bindgen_anon_1.sample_period = (period * factor) as u64;
                events.push((ring::open(attribute, thread, cpu)?, attribute, purpose));
            }
        }
        let mut sources = Vec::new();
        if self.owners.is_empty() {
            for ((event, attribute, purpose), ring) in events.iter().zip(map_all(&events)?) {
                let parser = RecordParser::new(ring::bytes_of(attribute));
                sources.push(Source {
                    descriptor: event.as_raw_fd(),
                    ring,
                    parser,
                    purpose: *purpose,
                });
                self.owners.push(event.as_raw_fd());
            }
        } else {
            for ((event, ..), &owner) in events.iter().zip(&self.owners) {
                ring::redirect(event, owner)?;
            }
        }
        self.open
            .extend(events.into_iter().map(|(event, ..)| event));
        Ok(sources)
    }
}

/// The largest buffers that the limit on locked memory allows.
fn map_all(events: &[(OwnedFd, perf_event_attr, Purpose)]) -> io::Result<Vec<Ring>> {
    let map = |bytes| {
        events
            .iter()
            .map(|(event, ..)| Ring::map(event, bytes))
            .collect()
    };
    let mapped: Option<_> = RING_BYTES
        .into_iter()
        .find_map(|bytes| io::Result::ok(map(bytes)));
    mapped.ok_or_else(|| {
        io::Error::other("no memory can be locked for the samples; raise `ulimit -l`")
    })
}

fn timer(period_ns: u64, stack_bytes: u32) -> perf_event_attr {
    let fields = [
        perf::PERF_SAMPLE_IP,
        perf::PERF_SAMPLE_TID,
        perf::PERF_SAMPLE_TIME,
        perf::PERF_SAMPLE_CPU,
        perf::PERF_SAMPLE_REGS_USER,
        perf::PERF_SAMPLE_STACK_USER,
    ];
    let mut timer = perf_event_attr::default();
    timer.size = size_of_val(&timer) as u32;
    (timer.type_, timer.config) = (
        perf::PERF_TYPE_SOFTWARE,
        perf::PERF_COUNT_SW_CPU_CLOCK.into(),
    );
    timer.sample_type = fields.into_iter().map(u64::from).sum();
    timer.sample_regs_user = REGISTERS;
    timer.sample_stack_user = stack_bytes;
    timer.clockid = libc::CLOCK_MONOTONIC;
    timer.__bindgen_anon_1.sample_period = period_ns;
    timer.set_use_clockid(1);
    timer.set_sample_id_all(1);
    timer.set_inherit(1);
    timer.set_exclude_hv(1);
    timer.set_disabled(1);
    timer
}

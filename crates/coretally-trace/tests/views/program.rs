//! Made-up programs, and a way to run them.

use coretally_model::cache::{RunSpec, Simulation, TwoLevel};
use coretally_model::{Event, InstructionKind, MAX_ENCODING, Observer, ThreadId};
use proptest::prelude::*;

/// A four-byte instruction.
pub(crate) fn at(pc: u64, kind: InstructionKind) -> Event {
    Event::Instruction {
        pc,
        length: 4,
        kind,
    }
}

pub(crate) fn thread(tid: u32) -> Event {
    Event::Thread(ThreadId { pid: 1, tid })
}

pub(crate) fn encoded(pc: u64, bytes: &[u8], kind: InstructionKind) -> [Event; 2] {
    let mut padded = [0; MAX_ENCODING];
    padded[..bytes.len()].copy_from_slice(bytes);
    let length = bytes.len() as u8;
    [
        Event::Encoding(padded),
        Event::Instruction { pc, length, kind },
    ]
}

/// Runs the events on drcachesim's default hierarchy.
pub(crate) fn run(events: &[Event], spec: RunSpec, view: &mut impl Observer) {
    let mut simulation = Simulation::new(TwoLevel::default().spec().unwrap(), spec).unwrap();
    let _ = simulation.run(events, view);
}

/// Control flow that makes no sense, and its number of instructions.
pub(crate) fn nonsense() -> impl Strategy<Value = (Vec<Event>, u64)> {
    use InstructionKind::*;
    let kind =
        prop::sample::select(&[Plain, Plain, Jump, IndirectJump, Conditional, Call, Return][..]);
    let event = prop_oneof![
        12 => (0..24u64, kind).prop_map(|(slot, kind)| at((slot * 4).wrapping_sub(8), kind)),
        1 => (0..3u32).prop_map(thread),
        2 => prop::sample::select(&[Event::SignalEnter, Event::SignalReturn, Event::ThreadExit][..]),
    ];
    prop::collection::vec(event, 0..200).prop_map(|events| {
        let instructions = events
            .iter()
            .filter(|e| matches!(e, Event::Instruction { .. }));
        let count = instructions.count() as u64;
        (events, count)
    })
}

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

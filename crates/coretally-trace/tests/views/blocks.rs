//! The blocks view on made-up programs.

use crate::program::{at, encoded, nonsense, run, seeded, thread};
use coretally_model::InstructionKind::{Conditional, Jump, Plain, Return};
use coretally_model::cache::RunSpec;
use coretally_model::views::blocks::{BlockOrder, Blocks, BlocksReport};
use coretally_model::{Event, Isa};
use coretally_trace::DECODER;
use proptest::prelude::*;

fn report(events: &[Event]) -> BlocksReport {
    let mut blocks = Blocks::new(DECODER);
    run(events, RunSpec::default(), &mut blocks);
    blocks.finish()
}

/// Instructions executed in the listed blocks.
pub(crate) fn executed(report: &BlocksReport) -> u64 {
    report
        .blocks
        .iter()
        .map(|b| b.executions * b.instructions.unwrap())
        .sum()
}

#[test]
fn coverage_is_the_share_of_instructions() {
    let mut events: Vec<_> = (0..8).map(|n| at(0x100 + 4 * n, Plain)).collect();
    events.extend([at(0x120, Conditional), at(0x124, Jump)]);
    let blocks = report(&events.repeat(3)).blocks;
    let rows: Vec<_> = blocks
        .iter()
        .map(|b| (b.address.0, b.executions, b.bytes, b.coverage))
        .collect();
    assert_eq!(rows, [(0x100, 3, Some(36), 0.9), (0x124, 3, Some(4), 0.1)]);
    let block = &blocks[0];
    assert_eq!(
        [block.spills, block.atomic_executions, block.replaced],
        [None; 3]
    );
    assert_eq!(block.disassembly, None);
}

#[test]
fn signals_and_other_threads_do_not_split_a_block() {
    let events = [
        &[
            thread(1),
            at(0x100, Plain),
            thread(2),
            at(0x200, Jump),
            thread(1),
            at(0x104, Plain),
        ][..],
        &[
            Event::SignalEnter,
            at(0x200, Jump),
            Event::SignalReturn,
            at(0x108, Return),
        ],
    ];
    let blocks = report(&events.concat()).blocks;
    let rows: Vec<_> = blocks
        .iter()
        .map(|b| (b.address.0, b.executions, b.instructions))
        .collect();
    assert_eq!(rows, [(0x100, 1, Some(3)), (0x200, 2, Some(1))]);
}

#[test]
fn encodings_give_atomics_spills_and_replacements() {
    let (lock_inc, store, ret) = ([0xf0, 0xff, 0x07], [0x48, 0x89, 0x07], [0xc3]);
    let events = [
        [
            encoded(0x100, &lock_inc, Plain),
            encoded(0x103, &ret, Return),
        ],
        [
            encoded(0x100, &lock_inc, Plain),
            encoded(0x103, &ret, Return),
        ],
        [encoded(0x100, &store, Plain), encoded(0x103, &ret, Return)],
        [encoded(0x200, &[0x53], Plain), encoded(0x201, &ret, Return)],
        [
            encoded(0x300, &store, Plain),
            encoded(0x303, &[0xeb, 0], Jump),
        ],
    ];
    let mut report = report(
        &[
            &[Event::Isa(Isa::X86_64)],
            events.as_flattened().as_flattened(),
        ]
        .concat(),
    );
    let block = &report.blocks[0];
    assert_eq!(
        (block.executions, block.atomic_executions, block.replaced),
        (3, Some(2), Some(1))
    );
    let text: Vec<_> = block
        .disassembly
        .iter()
        .flatten()
        .map(|line| &line.text)
        .collect();
    assert_eq!(text, ["mov [rdi], rax", "ret"]);
    report.rank(BlockOrder::Spills);
    assert_eq!(
        (report.blocks[0].address.0, report.blocks[0].spills),
        (0x200, Some(1))
    );
    report.rank(BlockOrder::BytesPerInstruction);
    assert_eq!(report.blocks[0].bytes_per_instruction(), Some(2.5));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_instruction_is_in_one_block((events, count) in nonsense()) {
        let report = report(&events);
        prop_assert_eq!((executed(&report), report.instructions), (count, Some(count)));
    }
}

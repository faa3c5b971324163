//! The routines view on made-up programs. Each function takes 0x100 bytes.

use crate::program::{at, encoded, nonsense, run, seeded, thread};
use coretally_model::InstructionKind::{Call, IndirectJump, Jump, Plain, Return};
use coretally_model::cache::RunSpec;
use coretally_model::views::routines::{MAX_DEPTH, MAX_STACKS, Routines, Stack};
use coretally_model::{AccessKind, Event, Isa};
use coretally_trace::DECODER;
use proptest::prelude::*;

fn stacks(events: &[Event], symbols: bool, spec: RunSpec) -> Vec<Stack> {
    let functions = (1..8)
        .filter(|_| symbols)
        .map(|n| n * 0x100..(n + 1) * 0x100);
    let mut routines = Routines::new(64, functions.collect(), DECODER);
    run(events, spec, &mut routines);
    routines.finish().stacks
}

/// `caller>callee calls instructions` for each stack.
fn outline(stacks: &[Stack]) -> Vec<String> {
    let mut paths = Vec::<String>::new();
    for stack in stacks {
        let name = stack
            .function
            .map_or("overflow".into(), |f| format!("{:x}", f.0));
        paths.push(
            stack
                .parent
                .map_or(name.clone(), |parent| format!("{}>{name}", paths[parent])),
        );
    }
    let row = |(path, s): (_, &Stack)| format!("{path} {} {}", s.calls, s.instructions.unwrap());
    paths.into_iter().zip(stacks).map(row).collect()
}

fn outline_of(events: &[Event], symbols: bool) -> Vec<String> {
    outline(&stacks(events, symbols, RunSpec::default()))
}

#[test]
fn a_tail_call_takes_its_callers_place() {
    let events = [
        &[at(0x100, Call), at(0x300, Return)][..],
        &[
            at(0x104, Call),
            at(0x200, Jump),
            at(0x300, Return),
            at(0x108, Plain),
        ],
    ];
    assert_eq!(
        outline_of(&events.concat(), true),
        ["100 1 3", "100>300 2 2", "100>200 1 1"]
    );
    assert_eq!(
        outline_of(&events.concat(), false),
        ["100 0 3", "100>300 2 2", "100>200 1 1"]
    );
}

#[test]
fn a_linkers_stub_leads_to_its_function() {
    let events = [
        at(0x100, Call),
        at(0x200, IndirectJump),
        at(0x300, Return),
        at(0x104, Plain),
    ];
    assert_eq!(
        outline_of(&events, false),
        ["100 0 2", "100>200 1 1", "100>300 1 1"]
    );
}

#[test]
fn a_signal_between_a_call_and_its_target_loses_neither() {
    let events = [
        &[at(0x100, Call), Event::SignalEnter, at(0x500, Return)][..],
        &[
            at(0x600, Plain),
            Event::SignalReturn,
            at(0x200, Return),
            at(0x104, Plain),
        ],
    ];
    let expected = ["100 1 2", "100>500 1 1", "100>600 0 1", "100>200 1 1"];
    assert_eq!(outline_of(&events.concat(), true), expected);
}

#[test]
fn a_long_jump_unwinds_even_out_of_a_handler() {
    let events = [
        &[
            at(0x100, Call),
            at(0x200, Return),
            at(0x104, Call),
            at(0x300, Plain),
        ][..],
        &[
            Event::SignalEnter,
            at(0x500, Call),
            at(0x400, Jump),
            at(0x410, IndirectJump),
        ],
        &[at(0x104, Plain), at(0x108, Plain)],
    ];
    for symbols in [true, false] {
        let outline = outline_of(&events.concat(), symbols);
        assert_eq!(outline[0], format!("100 {} 4", u8::from(symbols)));
        assert_eq!(outline[4..], ["100>300>500>400 1 2"]);
    }
}

#[test]
fn a_start_in_mid_stack_gives_roots_that_were_not_called() {
    let events = [
        at(0x310, Return),
        at(0x220, Call),
        at(0x300, Return),
        at(0x224, Plain),
    ];
    assert_eq!(
        outline_of(&events, true),
        ["300 0 1", "200 0 2", "200>300 1 1"]
    );
    assert_eq!(
        outline_of(&events, false),
        ["310 0 1", "220 0 2", "220>300 1 1"]
    );
}

#[test]
fn threads_keep_their_own_stacks() {
    let events = [
        thread(1),
        at(0x100, Call),
        thread(2),
        at(0x300, Plain),
        thread(1),
        at(0x200, Plain),
    ];
    assert_eq!(
        outline_of(&events, true),
        ["100 1 1", "300 1 1", "100>200 1 1"]
    );
}

#[test]
fn skipped_instructions_build_the_stack_but_cost_nothing() {
    let events = [
        at(0x100, Call),
        at(0x300, Return),
        at(0x104, Call),
        at(0x200, Plain),
        at(0x204, Plain),
    ];
    let spec = RunSpec {
        skip: 4,
        ..RunSpec::default()
    };
    assert_eq!(
        outline(&stacks(&events, true, spec)),
        ["100 0 0", "100>200 0 1"]
    );
}

#[test]
fn deep_recursion_overflows_and_comes_back() {
    let mut events = vec![at(0x100, Call)];
    events.extend([at(0x200, Call); 999]);
    events.push(at(0x200, Return));
    events.extend([at(0x204, Return); 999]);
    events.push(at(0x104, Plain));
    let outline = outline_of(&events, true);
    let beyond = 1001 - MAX_DEPTH;
    assert_eq!(outline[..2], ["overflow 0 0", "100 1 2"]);
    assert_eq!(
        outline[MAX_DEPTH + 1..],
        [format!("overflow>200 {beyond} {}", 2 * beyond - 1)]
    );
}

#[test]
fn too_many_stacks_overflow_and_keep_their_functions_totals() {
    let mut events = vec![at(0x100, Plain)];
    let functions = || (1..=600).map(|n| n * 0x1000);
    for outer in functions() {
        events.push(at(0x104, Call));
        for inner in functions() {
            events.extend([
                at(outer, Call),
                at(inner + 0x800, Return),
                at(outer + 4, Jump),
            ]);
        }
        events.extend([at(outer + 8, Return), at(0x108, Jump)]);
    }
    let stacks = stacks(&events, false, RunSpec::default());
    assert_eq!(stacks[0].function, None);
    assert!((MAX_STACKS..MAX_STACKS + 1200).contains(&stacks.len()));
    let of_one = stacks
        .iter()
        .filter(|s| s.function.is_some_and(|f| f.0 == 0x1800));
    assert_eq!(of_one.map(|stack| stack.calls).sum::<u64>(), 600);
}

#[test]
fn costs_go_to_the_function_that_pays() {
    let load = |address, size| Event::Access {
        address,
        size,
        kind: AccessKind::Load,
    };
    let mulpd = [0x66, 0x0f, 0x59, 0xc1];
    let events = [
        &[Event::Isa(Isa::X86_64)][..],
        &encoded(0x100, &mulpd, Plain),
        &[load(0x8000, 8)],
        &encoded(0x104, &[0xff, 0xd0], Call),
        &[at(0x200, Plain), load(0x8004, 16)],
    ];
    let [caller, callee] = &stacks(&events.concat(), true, RunSpec::default())[..] else {
        panic!()
    };
    // The prefetcher brings a second line, of which nothing is used.
    assert_eq!(
        (
            caller.words_fetched,
            caller.words_used,
            callee.words_fetched
        ),
        (16, 3, 0)
    );
    assert_eq!(
        (&caller.misses[..], &callee.misses[..]),
        (&[2, 2][..], &[1, 1][..])
    );
    assert_eq!(
        (caller.cycles(), callee.cycles()),
        (2 + 2 * 400, 1 + 400 + 4)
    );
    assert_eq!((caller.flops, callee.flops), (Some(2), None));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_instruction_is_in_one_stack((events, count) in nonsense(), symbols in 0..4u64) {
        let functions = (0..symbols).map(|n| n * 24..n * 24 + 16).collect();
        let mut routines = Routines::new(64, functions, DECODER);
        run(&events, RunSpec::default(), &mut routines);
        let stacks = routines.finish().stacks;
        prop_assert_eq!(stacks.iter().flat_map(|stack| stack.instructions).sum::<u64>(), count);
        prop_assert!(stacks.iter().enumerate().all(|(index, stack)| stack.parent < Some(index)));
    }
}

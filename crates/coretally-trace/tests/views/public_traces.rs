//! The three views on the public drmemtrace recordings.

use crate::blocks::executed;
use crate::data;
use coretally_model::Event;
use coretally_model::cache::{RunSpec, Simulation, TwoLevel};
use coretally_model::views::blocks::{Blocks, BlocksReport};
use coretally_model::views::lines::{LineOrder, Lines, LinesReport, Sharing};
use coretally_model::views::routines::{Routines, Stack};
use coretally_trace::{DECODER, Names, Recording};

struct Views {
    instructions: u64,
    lines: LinesReport,
    stacks: Vec<Stack>,
    blocks: BlocksReport,
}

impl Views {
    /// Also checks that routines and blocks account for every instruction, and routines for every miss.
    fn of(trace: &str, names: &mut Names) -> Self {
        let hierarchy = TwoLevel {
            coherence: true,
            ..TwoLevel::default()
        };
        let mut simulation =
            Simulation::new(hierarchy.spec().unwrap(), RunSpec::default()).unwrap();
        let routines = Routines::new(64, names.functions(), DECODER);
        let mut views = (Lines::new(64), (routines, Blocks::new(DECODER)));
        let mut instructions = 0;
        let consume = |events: &[Event]| {
            instructions += events
                .iter()
                .filter(|e| matches!(e, Event::Instruction { .. }))
                .count() as u64;
            simulation.run(events, &mut views)
        };
        let recording = Recording::open(&data("drmemtrace").join(trace)).unwrap();
        recording.read(consume, |_| {}).unwrap();
        let (lines, (routines, blocks)) = views;
        let (stacks, blocks) = (routines.finish().stacks, blocks.finish());

        assert_eq!(
            stacks.iter().flat_map(|s| s.instructions).sum::<u64>(),
            instructions,
            "{trace}"
        );
        assert_eq!(executed(&blocks), instructions, "{trace}");
        assert!(
            stacks
                .iter()
                .all(|s| s.function.is_some() && s.words_used <= s.words_fetched)
        );
        let last_level = simulation.report().caches.pop().unwrap().counters;
        assert_eq!(
            stacks.iter().map(|s| s.misses[1]).sum::<u64>(),
            last_level.misses,
            "{trace}"
        );
        let mut lines = lines.finish(LineOrder::Total, false);
        lines.complete_homes(|address| simulation.hierarchy().home(address));
        assert!(lines.lines.iter().all(|line| line.home.is_some()));
        Self {
            instructions,
            lines,
            stacks,
            blocks,
        }
    }

    fn unnamed(trace: &str) -> Self {
        Self::of(trace, &mut Names::new(vec![]))
    }

    fn calls(&self, function: u64) -> u64 {
        let stacks = self
            .stacks
            .iter()
            .filter(|s| s.function.is_some_and(|f| f.0 == function));
        stacks.map(|stack| stack.calls).sum()
    }
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn every_instruction_of_the_small_traces_is_accounted_for() {
    for (trace, published) in [
        ("drmemtrace.chase-snappy.x64.tracedir", Some(2_299_781)),
        ("drmemtrace.threadsig.x64.tracedir", Some(650_576)),
        ("drmemtrace.small.x64.trace", Some(173)),
        ("drmemtrace.simple_app.trace.zip", None),
        ("drmemtrace.allasm_x86_64.trace.zip", None),
        ("offline-legacy-trace.gz", None),
    ] {
        let instructions = Views::unnamed(trace).instructions;
        assert_eq!(
            instructions,
            published.unwrap_or(instructions.max(1)),
            "{trace}"
        );
    }
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn calls_match_the_function_markers() {
    let views = Views::unnamed("offline-func-trace/trace");
    let [fib, noret_func, noargs] = [0x7f3ac9a2a95a, 0x7f3ac9a2a92f, 0x7f3ac9a2a924];
    assert_eq!(
        [fib, noret_func, noargs].map(|function| views.calls(function)),
        [30, 28, 14]
    );
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn the_x86_sample_has_its_known_calls_and_contended_line() {
    let mut names = Names::new(vec![]);
    names
        .add_symbols(&data("drmemtrace/samples/threadsig.x86_64.symbols.txt"))
        .unwrap();
    let views = Views::of("samples/threadsig.x86_64", &mut names);
    assert_eq!([views.calls(0x4025a4), views.calls(0x40257d)], [20, 72]);
    let line = views
        .lines
        .lines
        .iter()
        .find(|line| line.address.0 == 0x4e34c0)
        .unwrap();
    assert_eq!(line.sharing, Sharing::Both, "{:?}", line.reloads);
    assert_eq!((line.counts.loads, line.counts.stores), (400_294, 198));
    assert_eq!(
        names.name(line.process, line.address).to_string(),
        "pi_lock"
    );
    let alarm_count = line.bytes.iter().find(|span| span.offset == 0x34).unwrap();
    assert_eq!(
        (alarm_count.size, alarm_count.loads, alarm_count.stores),
        (4, 73, 72)
    );
    assert!(
        views
            .blocks
            .blocks
            .iter()
            .any(|block| block.atomic_executions > Some(0))
    );
    assert!(views.stacks.iter().all(|stack| stack.flops.is_some()));
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn the_arm_sample_decodes() {
    let views = Views::unnamed("samples/threadsig.aarch64");
    assert!(
        views
            .blocks
            .blocks
            .iter()
            .all(|block| block.disassembly.is_some())
    );
    assert!(
        views
            .blocks
            .blocks
            .iter()
            .any(|block| block.atomic_executions > Some(0))
    );
    assert!(views.stacks.iter().any(|stack| stack.flops > Some(0)));
}

//! What regions, latency sampling and snapshots cost.

#![allow(unsafe_code)]

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use coretally::{Counter, Runtime, Stats, region, snapshot};
use coretally_benches::{Goal, interleave, row, show};
use tracing_subscriber::Registry;

const CALLS: u32 = 20_000;

fn main() {
    // SAFETY: there is no other thread yet. Without it, hotpath starts an HTTP server.
    unsafe { std::env::set_var("HOTPATH_METRICS_SERVER_OFF", "1") };
    let runtime = Runtime::pinned().threads(1);
    runtime.place(regions).unwrap();
    sampling(&runtime);
    snapshots(&runtime);
}

/// The limit: a region has to read the clock twice.
#[inline(always)]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has `rdtsc`.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: Linux lets user space read the virtual counter.
    unsafe {
        let ticks;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks);
        ticks
    }
}

#[inline(always)]
fn ns_per_call(mut call: impl FnMut()) -> f64 {
    let start = Instant::now();
    for _ in 0..CALLS {
        call();
    }
    start.elapsed().as_nanos() as f64 / f64::from(CALLS)
}

fn at_depth(depth: u32, work: &mut dyn FnMut() -> f64) -> f64 {
    match depth {
        0 => work(),
        _ => region("level", || at_depth(depth - 1, work)),
    }
}

fn regions() {
    // The names lie side by side, as a program's literals do, and are drawn before the clock runs.
    let text = String::from_iter((0..1000).map(|number| format!("region {number}\n")));
    let names = Vec::from_iter(text.lines());
    let mut random = fastrand::Rng::with_seed(48);
    let mut any_name = || {
        let drawn = Vec::from_iter((0..CALLS).map(|_| names[random.usize(..names.len())]));
        let mut drawn = drawn.iter();
        ns_per_call(|| region(drawn.next().unwrap(), || ()))
    };
    let mut in_turn = names.iter().cycle();
    let mut many_names = || ns_per_call(|| region(in_turn.next().unwrap(), || ()));
    fn one_name() -> f64 {
        ns_per_call(|| region("inner", || ()))
    }
    let _hotpath = hotpath::HotpathGuardBuilder::new("regions")
        .output_path("/dev/null")
        .build();
    let _tracing = tracing::subscriber::set_default(Registry::default());

    let [
        bare,
        nested,
        many,
        shuffled,
        deep,
        firestorm,
        hotpath,
        tracing,
    ] = interleave(
        101,
        [
            &mut || ns_per_call(|| _ = black_box(ticks().wrapping_sub(ticks()))),
            &mut || at_depth(1, &mut one_name),
            &mut || at_depth(1, &mut many_names),
            &mut || at_depth(1, &mut any_name),
            &mut || at_depth(99, &mut one_name),
            &mut || {
                firestorm::clear();
                firestorm::profile_section!(outer);
                ns_per_call(|| {
                    firestorm::profile_section!(inner);
                })
            },
            &mut || ns_per_call(|| hotpath::measure_block!("inner", black_box(()))),
            &mut || {
                let _outer = tracing::info_span!("outer").entered();
                ns_per_call(|| drop(tracing::info_span!("inner").entered()))
            },
        ],
    );
    show("two bare tick reads", bare.median(), "ns");
    for (what, ns, goal) in [
        ("a nested region", &nested, Goal::AtMost(1.25)),
        ("firestorm's section", &firestorm, Goal::None),
        ("hotpath's block", &hotpath, Goal::None),
        ("tracing's span, with no layer", &tracing, Goal::None),
    ] {
        row(what, "two bare tick reads", ns.over(&bare), "x", goal);
    }
    for (what, ns) in [
        ("a region among 1,000 names in turn", many),
        ("a region among 1,000 names in random order", shuffled),
        ("a region at depth 100", deep),
    ] {
        let ratio = ns.over(&nested);
        row(what, "a nested region", ratio, "x", Goal::AtMost(1.5));
    }
}

fn ns_per_op(runtime: &Runtime, op: impl Fn(u64) -> u64 + Sync) -> f64 {
    let report = runtime.run(|worker| {
        let mut state = 1;
        worker.measure("op", || state = op(state));
        black_box(state);
    });
    report.unwrap().phases()[0]
        .figure("ns_per_op")
        .value()
        .unwrap()
}

fn sampling(runtime: &Runtime) {
    let plain = runtime.clone().duration(Duration::from_millis(10));
    let sampled = plain.clone().sample_latency();
    let op = |state: u64| (0..32).fold(state, |x, _| x.wrapping_mul(x).rotate_left(7) ^ 5);
    let [plain, sampled] = interleave(
        151,
        [&mut || ns_per_op(&plain, op), &mut || {
            ns_per_op(&sampled, op)
        }],
    );
    let against = format!("a plain op of {:.0} ns", plain.median());
    let lost = 100.0 * (1.0 - plain.over(&sampled));
    let what = "throughput lost to latency sampling";
    row(what, &against, lost, "%", Goal::AtMost(2.0));
}

#[derive(Stats)]
struct Writes {
    count: Counter,
}

/// The reader wakes every 10 ms either way, so only its snapshots differ.
fn snapshots(runtime: &Runtime) {
    let runtime = runtime.clone().duration(Duration::from_millis(40));
    let writing = |reads: bool| {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    black_box(reads.then(snapshot));
                    std::thread::sleep(Duration::from_millis(10));
                }
            });
            let write = |amount| region("write", || Writes::with(|stats| stats.count.add(amount)));
            let ns = ns_per_op(&runtime, |amount| (write(amount), amount).1);
            is_done.store(true, Relaxed);
            ns
        })
    };
    let [alone, read] = interleave(101, [&mut || writing(false), &mut || writing(true)]);
    let slower = 100.0 * (read.over(&alone) - 1.0);
    let what = "a writer's slowdown by a snapshot every 10 ms";
    row(what, "no snapshots", slower, "%", Goal::AtMost(1.0));
}

//! `coretally model`: its speed beside cachegrind, its rankings beside this machine's, and `kv` on
//! 48 cores. Arguments choose among `speed`, `pairs` and `kv`. It builds what it runs.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use coretally::system::CacheKind;
use coretally_benches::{Goal, coretally, interleave, output_of, row, run_parts, show};
use serde_json::Value;

const ROUNDS: usize = 3;
const PROGRAMS: [&str; 4] = ["hash-table", "b-tree", "sum", "matrix"];
/// The same first and last levels, in hwloc's words and in cachegrind's.
const SMALL_MACHINE: &str = "l2:1(size=8388608) l1d:1(size=32768) core:1 pu:1";
const CACHEGRIND: &str = "--tool=cachegrind --cache-sim=yes --D1=32768,8,64 --LL=8388608,16,64 \
                          --cachegrind-out-file=/dev/stdout --quiet";

fn main() {
    run_parts(&[("speed", &speed), ("pairs", &pairs), ("kv", &kv)]);
}

fn native() -> PathBuf {
    output_of(
        Command::new("cargo").args("build --release -p coretally-scenarios -F pairs".split(' ')),
    );
    PathBuf::from(coretally().get_program()).with_file_name("scenarios")
}

fn modelled(machine: &str, flags: &[&str], arguments: &[&str]) -> Value {
    let mut command = coretally();
    command.args([
        "model",
        "--format=json",
        "-p",
        "coretally-scenarios",
        "--features=pairs",
        "--machine",
        machine,
    ]);
    serde_json::from_str(&output_of(command.args(flags).arg("--").args(arguments))).expect("JSON")
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

/// The model's times are those of the whole command, with nothing left to build.
fn speed() {
    let native = native();
    modelled(SMALL_MACHINE, &[], &["echo"]);
    for program in PROGRAMS {
        let arguments = ["single", program];
        let (mut run, mut profile) = (Value::Null, String::new());
        let mut valgrind = Command::new("valgrind");
        valgrind
            .args(CACHEGRIND.split_whitespace())
            .arg(&native)
            .args(arguments);
        let [model, peer] = interleave(
            ROUNDS,
            [
                &mut || seconds(|| run = modelled(SMALL_MACHINE, &[], &arguments)),
                &mut || seconds(|| profile = output_of(&mut valgrind)),
            ],
        );
        show(&format!("{program}: cachegrind"), peer.median(), "s");
        row(
            &format!("speed of the model on one thread: {program}"),
            "cachegrind",
            peer.over(&model),
            "x",
            Goal::AtLeast(3.0),
        );
        let saving = seconds(|| _ = modelled(SMALL_MACHINE, &["--save=/dev/null"], &arguments));
        show("  one round with --save", peer.median() / saving, "x");
        // cachegrind counts one miss for an access that misses two lines.
        let counts = &run["threads"][0]["counts"];
        let misses = number(&counts["l1_misses"]) - number(&counts["split_misses"]);
        let error = (misses / first_level_misses(&profile) - 1.0).abs() * 100.0;
        row(
            &format!("error of its first-level misses: {program}"),
            "cachegrind",
            error,
            "%",
            Goal::AtMost(2.0),
        );
    }
}

fn first_level_misses(profile: &str) -> f64 {
    let row = |key| {
        profile
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .expect(key)
    };
    let totals = row("events:")
        .split_whitespace()
        .zip(row("summary:").split_whitespace());
    let misses = totals.filter(|(event, _)| ["D1mr", "D1mw"].contains(event));
    misses
        .map(|(_, count)| count.parse::<f64>().expect("a count"))
        .sum()
}

/// Two cores with this machine's caches.
fn like_this_machine() -> String {
    let machine = coretally::system::this_machine().expect("this machine");
    let size = |level, otherwise| {
        let mut caches = machine
            .caches
            .iter()
            .filter(|cache| cache.kind != CacheKind::Instruction);
        caches
            .find(|cache| cache.level == level)
            .and_then(|cache| cache.bytes)
            .unwrap_or(otherwise)
    };
    let [l1, l2, l3] = [size(1, 32 << 10), size(2, 1 << 20), size(3, 32 << 20)];
    format!("l3:1(size={l3}) l2:2(size={l2}) l1d:1(size={l1}) core:1 pu:1")
}

/// A decided pair is wrong unless the real machine gives the same verdict.
fn pairs() {
    let (native, machine) = (native(), like_this_machine());
    let (mut all, mut decided, mut wrong) = (0.0, 0.0, 0.0);
    for pair in output_of(Command::new(&native).arg("pairs")).lines() {
        let arguments = ["pair", pair.split(' ').next().expect("a name")];
        let real = output_of(Command::new(&native).args(arguments));
        let real: Value = serde_json::from_str(&real).expect("JSON");
        let model = modelled(&machine, &[], &arguments);
        let (real, model) = (&real["arms"][1], &model["reports"][0]["arms"][1]);
        let [speedup, low, high] = [&real["speedup"], &model["low"], &model["high"]].map(number);
        println!(
            "{pair:<40} real {speedup:>7.2} {:<10} modelled {low:>7.2} to {high:>7.2} {}",
            real["verdict"].to_string(),
            model["verdict"]
        );
        let is_decided = model["verdict"] != "unclear";
        all += 1.0;
        decided += f64::from(is_decided);
        wrong += f64::from(is_decided && model["verdict"] != real["verdict"]);
    }
    row(
        "pairs of programs that the model ranks wrongly",
        "this machine",
        wrong,
        "",
        Goal::AtMost(0.0),
    );
    row(
        "pairs that it decides",
        "this machine",
        decided / all * 10.0,
        " in 10",
        Goal::AtLeast(8.0),
    );
}

fn kv() {
    let run = |flags: &str| {
        let mut command = Command::new("time");
        command.args(["--format=%M", "--output=/dev/stdout", "--append"]);
        command.arg(coretally().get_program());
        command.args("model --machine=opteron-48 --format=json bench kv".split(' '));
        let mut output = String::new();
        let seconds = seconds(|| output = output_of(command.args(flags.split_whitespace())));
        let (run, kibibytes) = output.trim().rsplit_once('\n').expect("two parts");
        let run: Value = serde_json::from_str(run).expect("JSON");
        let bytes = kibibytes.parse::<f64>().expect("a size") * 1024.0;
        (seconds, number(&run["lines"]["summary"]["lines"]), bytes)
    };
    // Builds it.
    run("--size=64K --ops=1");
    let seconds = run("").0;
    // A set-up that is skipped adds nothing to the lines touched.
    let (usual, small) = (run("--whole"), run("--whole --size=3200K"));
    row(
        "`kv` on 48 modelled cores",
        "the clock",
        seconds,
        " s",
        Goal::AtMost(60.0),
    );
    for (_, lines, bytes) in [small, usual] {
        show(
            &format!("  peak memory for {lines} lines touched"),
            bytes / 1e6,
            "MB",
        );
    }
    let per_line = (usual.2 - small.2) / (usual.1 - small.1);
    row(
        "its memory for each further line touched",
        "a tenth of the size",
        per_line,
        " B",
        Goal::None,
    );
}

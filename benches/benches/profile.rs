//! `coretally profile` on programs whose sharing is known, and beside perf and samply.
//!
//! Name `planted`, `ptrace`, `fixes`, `shares`, `slowdown`, `summary` or `memory` to run only that
//! part. It needs two free cores. samply is compared only if it is installed, and can record.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};

use coretally_benches::{Goal, Samples, coretally, interleave, output_of, row, run_parts, show};
use serde_json::Value;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs");
const PLANTED: [(&str, &str); 2] = [
    (
        "rs",
        "fields static arc stack allocations mutexes rwlocks stores reader striped elsewhere",
    ),
    ("c", "globals sums spinlocks"),
];
/// Cases with no false sharing, whose threads run at once.
const INNOCENT: &str = "read-only one-counter one-mutex turns quick-turns reused";
/// Cases whose threads never work at once, with the CPUs that they are pinned to.
const APART: [(&str, &str); 3] = [
    ("sleeping-turns", "compact"),
    ("short-turns", "compact"),
    ("fields", "0"),
];
/// Each crate's last release before its fix, a release after that, and the sharing that it removed.
const FIXES: [(&str, [&str; 2], &str); 6] = [
    ("dashmap", ["5.5.3", "6.1.0"], "false"),
    ("left-right", ["0.11.6", "0.11.7"], "false"),
    ("tokio", ["1.29.1", "1.30.0"], "false"),
    ("crossbeam-epoch", ["0.9.15", "0.9.16"], "false"),
    ("crossbeam-utils", ["0.8.17", "0.8.18"], "false"),
    ("regex", ["1.9.4", "1.9.5"], "true"),
];
/// The summary shows sharing from this percentage of the time on.
const SHOWN: f64 = 1.0;
/// With fewer samples, the summary says that a run was too short to tell.
const ENOUGH_SAMPLES: f64 = 200.0;
/// Sharing must be found if its fix gains this much.
const COSTLY: f64 = 1.2;
/// The default of `coretally profile`.
const RATE: &str = "499";

fn main() {
    run_parts(&[
        ("planted", &|| planted("`profile`", "", "1")),
        ("ptrace", &|| planted("`profile --ptrace`", "--ptrace", "2")),
        ("fixes", &fixes),
        ("shares", &shares),
        ("slowdown", &slowdown),
        ("summary", &summary),
        ("memory", &memory),
    ]);
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("profile-{name}"))
}

fn compile(language: &str, is_padded: bool) -> PathBuf {
    let program = scratch(&format!("{language}-{is_padded}"));
    let (compiler, flags, padding) = match language {
        "c" => ("cc", "-O2 -g -pthread", "-DPADDED"),
        _ => ("rustc", "-O -g --edition=2024", "--cfg=padded"),
    };
    let mut command = Command::new(compiler);
    command.args(flags.split(' ').chain(is_padded.then_some(padding)));
    output_of(
        command
            .arg(format!("{PROGRAMS}/sharing.{language}"))
            .arg("-o")
            .arg(&program),
    );
    program
}

/// The number that a program prints first.
fn ops(command: &mut Command) -> f64 {
    let output = output_of(command);
    output
        .lines()
        .next()
        .and_then(|ops| ops.parse().ok())
        .expect("a count of ops")
}

/// `arguments` are a case and its seconds.
fn profile(flags: &str, program: &Path, arguments: [&str; 2]) -> Value {
    let mut command = coretally();
    command.args(format!("profile --format json {flags}").split_whitespace());
    serde_json::from_str(&output_of(command.arg(program).args(arguments))).unwrap()
}

/// How a profile's samples were judged.
struct Judged(Value);

impl Judged {
    fn of(flags: &str, program: &Path, arguments: [&str; 2]) -> Self {
        let judged = Self(profile(flags, program, arguments)["lines"]["summary"]["samples"].take());
        let name = program.file_name().unwrap().display();
        println!("{name} {} {flags}: {}", arguments[0], judged.0);
        judged
    }

    fn count(&self, kind: &str) -> f64 {
        self.0[kind].as_f64().unwrap()
    }

    fn percent(&self, kind: &str) -> f64 {
        100.0 * self.count(kind) / self.count("all")
    }

    fn has_false_sharing(&self) -> bool {
        self.percent("false_sharing") > SHOWN
    }

    fn is_too_short(&self) -> bool {
        self.count("concurrent") < ENOUGH_SAMPLES || self.percent("undecided") > SHOWN
    }
}

/// How many times as fast the fixed program is, with no profiler.
fn gain([shared, fixed]: &[PathBuf; 2], case: &str) -> f64 {
    let run = |program| ops(Command::new(program).args([case, "0.15"]));
    let [shared, fixed] = interleave(3, [&mut || run(shared), &mut || run(fixed)]);
    show(
        &format!("{case}: gain from the fix"),
        fixed.over(&shared),
        "x",
    );
    fixed.over(&shared)
}

fn planted(command: &str, flags: &str, seconds: &str) {
    let judge = |pin: &str, program: &Path, case: &str| {
        Judged::of(&format!("--pin {pin} {flags}"), program, [case, seconds])
    };
    let (mut costly, mut missed, mut innocent) = (0, 0, Vec::new());
    let programs = PLANTED.map(|(language, _)| [false, true].map(|pads| compile(language, pads)));
    for ((_, cases), programs) in PLANTED.iter().zip(&programs) {
        for case in cases.split(' ') {
            if gain(programs, case) >= COSTLY {
                costly += 1;
                missed += usize::from(!judge("compact", &programs[0], case).has_false_sharing());
            }
            innocent.push(judge("compact", &programs[1], case));
        }
    }
    let rust = &programs[0][0];
    innocent.extend(INNOCENT.split(' ').map(|case| judge("compact", rust, case)));
    let apart = APART.map(|(case, pin)| judge(pin, rust, case));
    let alarms = innocent
        .iter()
        .chain(&apart)
        .filter(|run| run.has_false_sharing());
    let too_short = innocent.iter().filter(|run| run.is_too_short()).count()
        + apart
            .iter()
            .filter(|run| run.count("all") < ENOUGH_SAMPLES)
            .count();

    let none = Goal::AtMost(0.0);
    let cases = "padded twins, reading, true sharing, turns, one CPU, reused blocks";
    for (what, against, count, goal) in [
        (
            "kinds of planted false sharing that cost 1.2x or more",
            "Rust and C",
            costly,
            Goal::AtLeast(12.0),
        ),
        (
            "kinds of planted false sharing that are missed",
            "those kinds",
            missed,
            none,
        ),
        ("false alarms", cases, alarms.count(), none),
        (
            "runs that were too short to tell",
            "those cases",
            too_short,
            none,
        ),
    ] {
        row(
            &format!("{command}: {what}"),
            against,
            count as f64,
            "",
            goal,
        );
    }
}

/// Builds programs/fixes.rs with the releases before their fixes (0), or with those after (1).
fn build_fixes(at: usize) -> PathBuf {
    let folder = scratch(&format!("fixes-{at}"));
    let needs = FIXES.map(|(name, versions, _)| format!("{name}.version = '={}'\n", versions[at]));
    // regex has its pool in regex-automata.
    let (needs, automata) = (needs.concat(), ["0.3.7", "0.3.8"][at]);
    let manifest = format!(
        "package = {{ name = 'fixes-{at}', edition = '2024' }}\n\
         bin = [{{ name = 'fixes-{at}', path = '{PROGRAMS}/fixes.rs' }}]\n\
         workspace = {{}}\nprofile.release.debug = true\n[dependencies]\n{needs}\
         tokio.features = ['sync']\nregex-automata = '={automata}'\n"
    );
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    let build = ["build", "--release", "--target-dir", "target"];
    output_of(Command::new("cargo").args(build).current_dir(&folder));
    folder.join(format!("target/release/fixes-{at}"))
}

fn fixes() {
    let programs = [0, 1].map(build_fixes);
    for (name, versions, kind) in FIXES {
        let gain = gain(&programs, name);
        let (against, goals) = match gain >= COSTLY {
            true => (
                format!("its fix gains {gain:.1}x"),
                [Goal::AtLeast(SHOWN), Goal::AtMost(SHOWN)],
            ),
            false => (
                format!("its fix has no real gain on two cores ({gain:.2}x)"),
                [Goal::None; 2],
            ),
        };
        for (at, when) in ["before", "after"].into_iter().enumerate() {
            let run = Judged::of("--pin compact", &programs[at], [name, "2"]);
            let share = run.percent(&format!("{kind}_sharing"));
            let what = format!(
                "`profile`: {kind} sharing in {name} {}, {when} the fix",
                versions[at]
            );
            match share <= SHOWN && run.is_too_short() {
                true => row(&what, "too short to tell", f64::NAN, "", goals[at]),
                false => row(&what, &against, share, "%", goals[at]),
            }
        }
    }
}

fn perf_record(flags: &str) -> Command {
    let mut perf = Command::new("perf");
    perf.args(format!("record -q -N {flags} -o").split_whitespace())
        .arg(scratch("perf.data"));
    perf
}

fn perf_report() -> Command {
    let mut perf = Command::new("perf");
    perf.args(["report", "--stdio", "-i"])
        .arg(scratch("perf.data"));
    perf
}

/// With 10,000 samples each, the difference of two shares has a standard error of 0.6 points.
fn shares() {
    let (program, work) = (compile("rs", false), ["known-work", "10"]);
    let routines = &profile("", &program, work)["routines"];
    let samples = |name: &str| -> f64 {
        let is_named = |stack: &&Value| {
            let function = &routines["functions"][stack["function"].as_u64().unwrap() as usize];
            // Its closure, which is inlined, has most of its samples.
            function["symbol"].as_str().unwrap().starts_with(name)
        };
        let stacks = routines["stacks"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_named);
        stacks.map(|stack| stack["samples"].as_f64().unwrap()).sum()
    };
    output_of(perf_record(&format!("-F {RATE}")).arg(&program).args(work));
    let report = output_of(&mut perf_report());
    let by_perf = |name: &str| -> f64 {
        let line = report.lines().find(|line| line.contains(name)).unwrap();
        line.split('%').next().unwrap().trim().parse().unwrap()
    };
    let share = |of: &dyn Fn(&str) -> f64| {
        100.0 * of("sharing::major") / (of("sharing::major") + of("sharing::minor"))
    };
    for (against, known) in [("known work", 75.0), ("perf", share(&by_perf))] {
        let error = (share(&samples) - known).abs();
        row(
            "`profile`: error in a routine's share",
            against,
            error,
            " points",
            Goal::AtMost(2.0),
        );
    }
}

fn slowdown() {
    let program = compile("rs", false);
    let under = |mut wrapper: Command| ops(wrapper.arg(&program).arg("known-work"));
    let own = |flags: &[&str]| {
        let mut command = coretally();
        command.arg("profile").args(flags);
        under(command)
    };
    let samply = |flags: &[&str]| {
        let mut samply = Command::new("samply");
        samply
            .args(["record", "--save-only"])
            .args(flags)
            .arg("-o")
            .arg(scratch("samply.json"));
        samply
    };
    let can_samply = samply(&[])
        .arg("true")
        .output()
        .is_ok_and(|output| output.status.success());
    let under_samply = |flags: &[&str]| {
        if can_samply {
            under(samply(flags))
        } else {
            f64::NAN
        }
    };
    let [alone, own, ptrace, perf, perf_alike, samply, samply_alike] = interleave(
        13,
        [
            &mut || under(Command::new("env")),
            &mut || own(&[]),
            &mut || own(&["--ptrace"]),
            &mut || under(perf_record("--call-graph dwarf")),
            &mut || under(perf_record(&format!("--call-graph dwarf -F {RATE}"))),
            &mut || under_samply(&[]),
            &mut || under_samply(&["--rate", RATE]),
        ],
    );
    let (what, percent) = ("`profile`: slowdown of two busy threads", |with| {
        100.0 * (alone.over(with) - 1.0)
    });
    row(what, "no profiler", percent(&own), "%", Goal::AtMost(2.0));
    let with_ptrace = format!("{what}, with ptrace");
    row(
        &with_ptrace,
        "no profiler",
        percent(&ptrace),
        "%",
        Goal::None,
    );
    let what = "`profile`: time of the profiled work";
    let beside = |peer: &str, usual: Samples, alike: Samples| {
        row(
            what,
            &format!("{peer}, at its own default rate"),
            usual.over(&own),
            "x",
            Goal::AtMost(1.0),
        );
        row(
            what,
            &format!("{peer}, at the same rate"),
            alike.over(&own),
            "x",
            Goal::None,
        );
    };
    beside("`perf record --call-graph dwarf`", perf, perf_alike);
    if can_samply {
        beside("samply", samply, samply_alike);
    } else {
        let needs = "needs samply, and `kernel.perf_event_paranoid` of 1 or less";
        row(what, needs, f64::NAN, "", Goal::None);
    }
}

/// Adds a script that keeps a large binary busy, and touches a file when it ends.
fn large_program(mut wrapper: Command, seconds: u32) -> Command {
    let script = format!("\"$0\" bench kv --duration {seconds}s >/dev/null; touch \"$1\"");
    wrapper
        .args(["sh", "-c", &script])
        .arg(coretally().get_program())
        .arg(scratch("ended"));
    wrapper
}

fn summary() {
    let mut own = coretally();
    own.args(["profile", "--whole"]);
    output_of(&mut large_program(own, 10));
    let ended = fs::metadata(scratch("ended")).unwrap().modified().unwrap();
    let own = SystemTime::now()
        .duration_since(ended)
        .unwrap()
        .as_secs_f64();
    let perf = perf_record(&format!("--call-graph dwarf -F {RATE}"));
    output_of(&mut large_program(perf, 10));
    let start = Instant::now();
    output_of(&mut perf_report());
    show("from the program's exit to the summary", own, "s");
    let what = "`profile`: speed from the end of a 10 s run to the summary";
    row(
        what,
        "`perf report`",
        start.elapsed().as_secs_f64() / own,
        "x",
        Goal::AtLeast(3.0),
    );
}

fn memory() {
    let program = compile("rs", false);
    let [short, long] = ["2", "20"].map(|seconds| {
        let mut timed = Command::new("time");
        timed
            .args(["-f", "%M", "-o"])
            .arg(scratch("memory"))
            .arg(coretally().get_program());
        output_of(timed.arg("profile").arg(&program).args(["fields", seconds]));
        fs::read_to_string(scratch("memory"))
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
    });
    show("peak memory of the short run", short / 1024.0, "MiB");
    let what = "`profile`: peak memory at ten times the run's length";
    row(what, "the short run", long / short, "x", Goal::AtMost(1.2));
}

//! `coretally model` against published measurements of real machines. Arguments choose among
//! `transfers`, `memory`, `locks`, `counters` and `host`. All but the last need `CORETALLY_DATA`, and
//! give the same figures on any machine, however busy.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use coretally_benches::{Goal, Samples, coretally, output_of, row, run_parts};
use serde_json::{Value, json};

const PAIRS_OF_CPUS: usize = 100;
/// Two workloads are ranked if the real machine ran one at least this many times as fast.
const CLEAR_GAP: f64 = 1.5;
const THREADS: [usize; 8] = [1, 2, 3, 4, 6, 8, 12, 16];

/// For each workload, its rate at each number of threads.
type Rates = BTreeMap<String, BTreeMap<usize, f64>>;

fn main() {
    let with_data = |part: fn(&Path)| {
        move || match std::env::var_os("CORETALLY_DATA") {
            Some(data) => part(&PathBuf::from(data).join("measured")),
            None => row(
                "the model's errors",
                "set CORETALLY_DATA",
                f64::NAN,
                "",
                Goal::None,
            ),
        }
    };
    run_parts(&[
        ("transfers", &with_data(transfers)),
        ("memory", &with_data(memory)),
        ("locks", &with_data(locks)),
        ("counters", &with_data(counters)),
        ("host", &host),
    ]);
}

struct Machine {
    name: &'static str,
    topology: &'static str,
    costs: Value,
}

fn built_in(name: &'static str) -> Machine {
    let (topology, costs) = (name, json!({}));
    Machine {
        name,
        topology,
        costs,
    }
}

/// Its costs are those of `xeon-2x10.mct`, and were set before its locks were looked at.
fn xeon_2x10() -> Machine {
    Machine {
        name: "xeon-2x10",
        topology: "pack:2 [numa] l3:1(size=26214400) l2:10(size=262144) l1d:1(size=32768) core:1 \
                   pu:2(indexes=2*20:1*2)",
        costs: json!({
            "ghz": 2.8, "sibling_transfer": 28, "local_transfer": 112, "remote_transfer": 308,
            "local_dram": 259, "remote_dram": 505, "controller": 3.9, "link": 7.3,
            "misses_in_flight": 21.5, "l2": 12, "l3": 41, "atomic": 20, "pause": 10, "store_buffer": 36,
        }),
    }
}

/// Its transfer is the median of `graviton2.csv`. The other costs were chosen with its counters in
/// view.
fn graviton2_16() -> Machine {
    Machine {
        name: "graviton2-16",
        topology: "l3:1(size=33554432) l2:16(size=1048576) l1d:1(size=65536) core:1 pu:1",
        costs: json!({
            "ghz": 2.5, "local_transfer": 118, "atomic": 11, "release": 10, "pause": 10, "store_buffer": 20,
            "system_call": 600, "wake_up": 10000, "wake_call": 4500,
        }),
    }
}

/// Its costs are guesses, and were set before its counters were looked at.
fn skylake_4() -> Machine {
    Machine {
        name: "skylake-4",
        topology: "l3:1(size=6291456) l2:4(size=262144) l1d:1(size=32768) core:1 pu:1",
        costs: json!({
            "ghz": 2.6, "local_transfer": 85, "atomic": 17, "pause": 140, "system_call": 1000,
        }),
    }
}

fn model() -> Command {
    let mut command = coretally();
    command.args(["model", "-p", "coretally-scenarios"]);
    command
}

/// The figure of a workload in `scenarios/src/published` for each list of CPUs.
fn modelled(machine: &Machine, workload: &str, lists: &[Vec<usize>]) -> Vec<f64> {
    let costs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("costs.json");
    fs::write(&costs, machine.costs.to_string()).expect("a file of costs");
    let list = |cpus: &Vec<usize>| Vec::from_iter(cpus.iter().map(usize::to_string)).join(",");
    let mut command = model();
    command
        .args(["--machine", machine.topology, "--costs"])
        .arg(costs);
    command
        .args(["--", "published", workload])
        .args(lists.iter().map(list));
    let printed = output_of(&mut command);
    serde_json::from_str(printed.lines().next().expect("a line")).expect("figures")
}

fn read(path: PathBuf) -> String {
    fs::read_to_string(&path).unwrap_or_else(|e| panic!("cannot read {}: {e}", path.display()))
}

fn number<T: std::str::FromStr>(text: &str) -> T {
    text.trim()
        .parse()
        .unwrap_or_else(|_| panic!("{text:?} is no number"))
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole as f64
}

fn report_errors(what: &str, machine: &Machine, modelled: &[f64], real: &[f64]) {
    let errors = modelled
        .iter()
        .zip(real)
        .map(|(m, r)| (m / r - 1.0).abs() * 100.0);
    let errors = Samples(errors.collect());
    let within = errors.0.iter().filter(|&&error| error <= 15.0).count();
    let (name, count) = (machine.name, real.len());
    row(
        &format!("{what}: median error"),
        name,
        errors.median(),
        "%",
        Goal::AtMost(15.0),
    );
    let title = format!("{what}: share of {count} within 15%");
    row(
        &title,
        name,
        percent(within, count),
        "%",
        Goal::AtLeast(100.0),
    );
}

/// The rows of one section of an `.mct` file: from, to, and a figure.
fn section(text: &str, heading: &str) -> BTreeMap<(usize, usize), f64> {
    let section = text
        .split('#')
        .skip(1)
        .find(|section| section.starts_with(heading));
    let entry = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [from, to, figure] => Some(((number(from), number(to)), number(figure))),
        _ => None,
    };
    section
        .expect(heading)
        .lines()
        .skip(1)
        .filter_map(entry)
        .collect()
}

fn transfers(data: &Path) {
    let from_csv = |file: &str| {
        let text = read(data.join(format!("core-to-core/{file}.csv")));
        let row = |(a, line): (usize, &str)| {
            Vec::from_iter(
                line.split(',')
                    .take(a)
                    .enumerate()
                    .map(|(b, ns)| (vec![a, b], number(ns))),
            )
        };
        Vec::from_iter(text.lines().enumerate().flat_map(row))
    };
    let opteron = section(&read(data.join("mctop/opteron-48.mct")), "Nodes").into_iter();
    let opteron = opteron
        .filter(|((a, b), _)| a > b)
        .map(|((a, b), cycles)| (vec![a, b], cycles / 2.1));
    for (name, mut pairs) in [
        ("opteron-48", opteron.collect()),
        ("epyc-7r13", from_csv("epyc-7r13-x2")),
        ("xeon-8375c", from_csv("xeon-8375c-x2")),
        ("graviton3", from_csv("graviton3")),
        ("ryzen-7950x", from_csv("ryzen-7950x")),
    ] {
        fastrand::Rng::with_seed(1).shuffle(&mut pairs);
        let (lists, real): (Vec<_>, Vec<f64>) = pairs.into_iter().take(PAIRS_OF_CPUS).unzip();
        let machine = built_in(name);
        report_errors(
            "a transfer",
            &machine,
            &modelled(&machine, "transfer", &lists),
            &real,
        );
    }
}

fn memory(data: &Path) {
    for (machine, nodes, cores, ghz) in [
        (built_in("opteron-48"), 8, 6, 2.1),
        (xeon_2x10(), 2, 10, 2.8),
    ] {
        let text = read(data.join(format!("mctop/{}.mct", machine.name)));
        let paths =
            Vec::from_iter((0..nodes).flat_map(|from| (0..nodes).map(move |to| (from, to))));
        // Latencies are listed by CPU, and in cycles.
        for (what, heading, workload, readers, row_step, scale) in [
            ("DRAM latency", "Mem_latencies", "latency", 1, cores, ghz),
            ("one core's bandwidth", "Mem_bw1-READ", "read", 1, 1, 1.0),
            ("one chip's bandwidth", "Mem_bw-READ", "read", cores, 1, 1.0),
        ] {
            let figures = section(&text, heading);
            let real = paths
                .iter()
                .map(|&(from, to)| figures[&(from * row_step, to)] / scale);
            let list = |&(from, to): &(usize, usize)| {
                Vec::from_iter(
                    [to * cores]
                        .into_iter()
                        .chain((from * cores..).take(readers)),
                )
            };
            let modelled = modelled(&machine, workload, &Vec::from_iter(paths.iter().map(list)));
            report_errors(what, &machine, &modelled, &Vec::from_iter(real));
        }
    }
}

fn locks(data: &Path) {
    for machine in [built_in("opteron-48"), xeon_2x10()] {
        let (mut real, mut lock) = (Rates::new(), "");
        let text = read(data.join(format!("mctop/{}.locks.txt", machine.name)));
        for line in text.lines() {
            if line.starts_with('=') {
                lock = line.trim_matches(['=', ' ']);
            } else if let Some((threads, runs)) = line
                .strip_prefix("no_backoff -")
                .and_then(|l| l.split_once(':'))
            {
                let median = Samples(runs.split_whitespace().map(number).collect()).median();
                real.entry(lock.into())
                    .or_default()
                    .insert(number(threads), median);
            }
        }
        compare("lock", &machine, &real);
    }
}

fn counters(data: &Path) {
    for machine in [graviton2_16(), skylake_4()] {
        let mut trials = BTreeMap::<(String, usize), Vec<f64>>::new();
        for line in read(data.join(format!("counters/{}.csv", machine.name)))
            .lines()
            .skip(1)
        {
            let fields = Vec::from_iter(line.split(','));
            let (threads, ns): (usize, f64) = (number(fields[1]), number(fields[3]));
            trials
                .entry((fields[2].into(), threads))
                .or_default()
                .push(threads as f64 * 1e9 / ns);
        }
        let mut real = Rates::new();
        for ((name, threads), rates) in trials.into_iter().filter(|((_, n), _)| THREADS.contains(n))
        {
            real.entry(name)
                .or_default()
                .insert(threads, Samples(rates).median());
        }
        compare("counter", &machine, &real);
    }
}

/// Compares each workload's rate over that at the fewest threads, and the order of the workloads.
fn compare(kind: &str, machine: &Machine, real: &Rates) {
    let mut factors = Vec::new();
    let mut points = BTreeMap::<usize, Vec<(&str, f64, f64)>>::new();
    for (name, rates) in real {
        let lists = Vec::from_iter(rates.keys().map(|&threads| Vec::from_iter(0..threads)));
        let modelled = modelled(machine, &format!("{kind}:{name}"), &lists);
        let ratios = Vec::from_iter(modelled.iter().zip(rates.values()).map(|(m, r)| m / r));
        let scaling = Vec::from_iter(ratios[1..].iter().map(|ratio| ratio / ratios[0]));
        println!(
            "{} {name:<16} modelled over real: {:.2} at first, then {scaling:.2?}",
            machine.name, ratios[0]
        );
        factors.extend(scaling);
        for ((&threads, &real), modelled) in rates.iter().zip(modelled) {
            points
                .entry(threads)
                .or_default()
                .push((name, real, modelled));
        }
    }
    let (mut clear, mut wrong) = (0, 0);
    for (threads, points) in &points {
        for (fast, slow) in points
            .iter()
            .flat_map(|a| points.iter().map(move |b| (a, b)))
        {
            clear += usize::from(fast.1 >= slow.1 * CLEAR_GAP);
            if fast.1 >= slow.1 * CLEAR_GAP && fast.2 <= slow.2 {
                println!(
                    "  wrong at {threads} threads: {} beats {} {:.2} times",
                    fast.0,
                    slow.0,
                    fast.1 / slow.1
                );
                wrong += 1;
            }
        }
    }
    let errors = Samples(factors.iter().map(|f| (f - 1.0).abs() * 100.0).collect());
    let off = Vec::from_iter(factors.iter().map(|&factor| factor.max(factor.recip())));
    let (within, all) = (off.iter().filter(|&&off| off <= 1.5).count(), off.len());
    let row = |what: &str, value, unit, goal| {
        row(&format!("{kind}s: {what}"), machine.name, value, unit, goal)
    };
    row(
        "median error of scaling",
        errors.median(),
        "%",
        Goal::AtMost(20.0),
    );
    row(
        "worst error of scaling",
        off.into_iter().fold(1.0, f64::max),
        "x",
        Goal::AtMost(1.5),
    );
    row(
        &format!("share of {all} points within 1.5x"),
        percent(within, all),
        "%",
        Goal::None,
    );
    row(
        &format!("wrongly ranked, of {clear} clear pairs"),
        wrong as f64,
        "",
        Goal::AtMost(0.0),
    );
}

/// Streams whose bytes are known, but not declared.
fn host() {
    let mut command = model();
    command.args([
        "--features=pairs",
        "--machine=host",
        "--real",
        "--format=json",
        "--",
        "streams",
    ]);
    let run: Value = serde_json::from_str(&output_of(&mut command)).expect("JSON");
    for phase in run["real"].as_array().expect("a real run") {
        let name = phase["name"].as_str().expect("a name");
        let (_, known) = name.rsplit_once(' ').expect("the bytes of an op");
        let figure = |key: &str| phase[key]["value"].as_f64().expect("a figure");
        let known = number::<f64>(known) * figure("real_ops_per_second") / f64::from(1 << 30);
        let error = (figure("dram_gib_per_second") / known - 1.0).abs() * 100.0;
        row(
            &format!("estimated DRAM bandwidth: {name} bytes"),
            "known bytes",
            error,
            "%",
            Goal::AtMost(15.0),
        );
        let rate = figure("modelled_ops_per_second") / figure("real_ops_per_second");
        row("  its modelled rate", "this machine", rate, "x", Goal::None);
    }
}

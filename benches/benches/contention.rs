//! `coretally model`: what `--pad` predicts beside really padding, and how steady its gate is.
//! Arguments choose among `pad` and `gate`. It builds what it runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use coretally_benches::{Goal, coretally, interleave, output_of, row, run_parts, show};
use serde_json::Value;

const ROUNDS: usize = 5;
const MODELLED_TURNS: &str = "100000";
const REAL_TURNS: &str = "10000000";
const SEEDS: usize = 6;
/// Each program of two threads, and the field whose type its padded form changes.
const PADDED: [(&str, &str); 4] = [
    ("fields", "Door.left"),
    ("elements", "AtomicU64[_]"),
    ("reader", "Service.requests"),
    ("both", "Service.requests"),
];
const GATED: [&str; 7] = [
    "fields", "elements", "reader", "both", "separate", "spread", "shards",
];

fn main() {
    run_parts(&[("pad", &pad), ("gate", &gate)]);
}

fn modelled(flags: &[&str], name: &str, padding: &str) -> String {
    let mut command = coretally();
    command
        .args(["model", "--format=json", "-p", "coretally-scenarios"])
        .args(flags);
    output_of(command.args(["--", "layout", name, padding, MODELLED_TURNS]))
}

fn number(json: &str, pointer: &str) -> f64 {
    let value: Value = serde_json::from_str(json).expect("JSON");
    value
        .pointer(pointer)
        .and_then(Value::as_f64)
        .expect(pointer)
}

fn pad() {
    output_of(Command::new("cargo").args("build --release -p coretally-scenarios".split(' ')));
    let native = PathBuf::from(coretally().get_program()).with_file_name("scenarios");
    let (mut in_model, mut on_machine) = (1.0_f64, 1.0_f64);
    for (name, field) in PADDED {
        let prediction = modelled(&["--machine=host", "--pad", field], name, "plain");
        let before = number(&prediction, "/padded/before/elapsed_cycles");
        let predicted = before / number(&prediction, "/padded/after/elapsed_cycles");
        let padded = modelled(&["--machine=host"], name, "padded");
        let rebuilt = before / number(&padded, "/trials/0/elapsed_cycles");
        let seconds = |padding| {
            let start = Instant::now();
            output_of(Command::new(&native).args(["layout", name, padding, REAL_TURNS]));
            start.elapsed().as_secs_f64()
        };
        let [plain, padded] = interleave(
            ROUNDS,
            [&mut || seconds("plain"), &mut || seconds("padded")],
        );
        let real = plain.over(&padded);
        show(
            &format!("{name}: speed-up that --pad predicts"),
            predicted,
            "x",
        );
        show("  really padded, in the model", rebuilt, "x");
        show("  really padded, on this machine", real, "x");
        let error = |actual: f64| (predicted / actual).max(actual / predicted);
        (in_model, on_machine) = (in_model.max(error(rebuilt)), on_machine.max(error(real)));
    }
    let what = "worst error of the speed-up that `--pad` predicts";
    row(
        what,
        "really padding, in the model",
        in_model,
        "x",
        Goal::AtMost(1.1),
    );
    row(
        what,
        "really padding, on this machine",
        on_machine,
        "x",
        Goal::None,
    );
}

/// Another seed changes the order of the threads, as an edit or other addresses do.
fn gate() {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    let save = |name, padding, seed: usize| {
        let run = modelled(
            &["--machine=opteron-48", &format!("--seed={seed}")],
            name,
            padding,
        );
        let path = folder.join(format!("contention-{padding}-{seed}.json"));
        std::fs::write(&path, &run).expect("a writable folder");
        let transfers =
            ["local", "remote"].map(|kind| number(&run, &format!("/trials/0/{kind}_transfers")));
        (path, transfers.iter().sum::<f64>())
    };
    let fails = |old: &Path, new: &Path| {
        let output = coretally()
            .arg("diff")
            .args([old, new])
            .output()
            .expect("the command");
        f64::from(!output.status.success())
    };
    let (mut pairs, mut alarms, mut missed, mut rise) = (0, 0.0, 0.0, 0.0_f64);
    for name in GATED {
        let runs = Vec::from_iter((0..SEEDS).map(|seed| save(name, "plain", seed)));
        for (old, before) in &runs {
            for (new, now) in runs.iter().filter(|(new, _)| new != old) {
                (pairs, alarms) = (pairs + 1, alarms + fails(old, new));
                rise = rise.max((now / before - 1.0) * 100.0);
            }
        }
        // The map pads its shards itself.
        if name != "shards" {
            missed += 1.0 - fails(&save(name, "padded", 0).0, &runs[0].0);
        }
    }
    let unchanged = format!("{pairs} pairs of runs of unchanged code");
    row(
        "false alarms of the contention gate",
        &unchanged,
        alarms,
        "",
        Goal::AtMost(0.0),
    );
    row(
        "largest rise in transfers from another seed",
        &unchanged,
        rise,
        "%",
        Goal::None,
    );
    let unpadded = format!("{} programs that lose their padding", GATED.len() - 1);
    row(
        "regressions that the contention gate misses",
        &unpadded,
        missed,
        "",
        Goal::AtMost(0.0),
    );
}

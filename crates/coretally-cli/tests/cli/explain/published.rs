//! Public recordings, against their known answers.

use std::fs;

use serde_json::Value;

use super::recordings::find;
use crate::support::{coretally, data, json, list};

fn run(words: &str) -> Value {
    json(coretally(words).current_dir(data("drmemtrace")))
}

/// Where our JSON has a count that drcachesim prints under this label.
fn pointer(label: &str) -> Option<String> {
    Some(match label {
        "Invalidations" => "/parent_invalidations".into(),
        rate if rate.ends_with("rate") => return None,
        _ => format!("/{}", label.to_lowercase())
            .replace("warmup ", "warmup/")
            .replace(' ', "_"),
    })
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn drcachesims_options_give_its_counts() {
    let read = |name| fs::read_to_string(data("drmemtrace/expected/generated").join(name)).unwrap();
    let index = read("INDEX.tsv");
    // The two long runs are left to the tests of coretally-trace, which are optimised.
    let runs = index.lines().filter(|row| !row.contains("samples/"));
    assert_eq!(runs.clone().count(), 19);
    for (name, options) in runs.map(|row| row.split_once('\t').unwrap()) {
        let report = run(&options.replace("-indir", "cache").replace(" -", " --"));
        let expected = read(name);
        let caches = expected.split("Coherence stats").next().unwrap();
        let (mut cache, mut compared) = (&Value::Null, 0);
        for line in caches.lines().skip(1).map(str::trim) {
            if line.ends_with("stats:") {
                cache = find(&report["caches"], "name", line.split(' ').next().unwrap());
            } else if let Some((label, count)) = line.split_once(':')
                && let Some(pointer) = pointer(label).filter(|_| !label.starts_with("Core"))
            {
                let ours = cache.pointer(&pointer).map(Value::to_string);
                assert_eq!(ours.as_deref(), Some(count.trim()), "{name}: {line}");
                compared += 1;
            }
        }
        assert!(compared > 10, "{name}");
    }
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn routines_and_blocks_account_for_every_instruction() {
    for (view, times) in [("routines", None), ("blocks", Some("executions"))] {
        let report = run(&format!("{view} drmemtrace.threadsig.x64.tracedir"));
        let executed = |row: &Value| {
            let times = times.map_or(1, |key| row[key].as_u64().unwrap());
            times * row["instructions"].as_u64().unwrap()
        };
        assert_eq!(
            list(&report[view]).iter().map(executed).sum::<u64>(),
            650_576
        );
    }
}

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{json, model};
use crate::support::{self, coretally, list, text};

/// The hottest line's verdict, and the data that its stores go to.
fn hottest(scenario: &str) -> (Value, Vec<String>) {
    let run = json("", scenario);
    let line = &run["lines"]["lines"][0];
    assert_eq!(list(&run["lines"]["lines"]).len(), 1);
    assert!(line["remote_transfers"].as_u64() > Some(1000), "{line}");
    let hot = list(&line["sites"])
        .iter()
        .filter(|site| site["stores"].as_u64() > Some(100));
    let names = hot.map(|site| site["data"]["symbol"].as_str().unwrap().into());
    let mut names: Vec<_> = names.collect();
    names.dedup();
    (line["sharing"].clone(), names)
}

#[test]
fn both_fields_are_named_wherever_they_lie() {
    for (place, holder) in [
        ("static", "Turnstile"),
        ("stack", "Turnstile"),
        ("arc", "Turnstile"),
        ("vec", "Turnstile[2]"),
    ] {
        let fields = ["entered", "left"].map(|field| format!("{holder}.{field}"));
        let found = hottest(&format!("sharing {place}"));
        assert_eq!(found, ("false".into(), fields.into()), "{place}");
    }
}

/// The stores to each name, in units of one thread's loop, and how many lines those lie in.
fn loops_by_name(scenario: &str) -> (String, usize) {
    let (run, mut stores) = (json("", scenario), BTreeMap::<_, u64>::new());
    let lines = list(&run["lines"]["lines"]);
    for line in lines {
        let mut seen = BTreeSet::new();
        for site in list(&line["sites"]) {
            let name = site["data"]["symbol"].as_str().unwrap_or("nameless");
            *stores.entry(name).or_default() += site["stores"].as_u64().unwrap();
            let key = [&site["offset"], &site["code"], &site["data"]].map(Value::to_string);
            assert!(seen.insert(key) && site.get("owner").is_none(), "{site}");
        }
    }
    let loops = stores.iter().filter(|(_, stores)| **stores > 1_000);
    let loops = loops.map(|(name, stores)| format!("{name} {}", (stores + 1_000) / 20_000));
    (Vec::from_iter(loops).join(", "), lines.len())
}

#[test]
fn an_access_is_named_after_what_lay_there_at_the_time() {
    let (names, lines) = loops_by_name("sharing depths");
    assert_eq!(names, "Turnstile.entered 4, Turnstile.left 4");
    assert!(lines < 4, "no line was used twice");
    let summary = text(&mut model("", "sharing depths"));
    assert_eq!(
        summary.matches("Move apart: Turnstile.entered").count(),
        1,
        "{summary}"
    );

    for scenario in ["sharing reused-stack", "sharing reused-heap"] {
        let names = "Meter.lost 1, Meter.sent 1, Turnstile.entered 1, Turnstile.left 1";
        assert_eq!(loops_by_name(scenario), (names.into(), 1), "{scenario}");
    }
}

#[test]
fn a_run_that_could_have_no_contention_is_not_passed_as_having_none() {
    for (flags, scenario, reason) in [
        ("", "echo", "The program started no thread"),
        (
            "--machine pu:1",
            "sharing static",
            "All threads ran on one CPU",
        ),
    ] {
        let summary = text(&mut model(flags, scenario));
        assert!(
            summary.contains(reason) && !summary.contains("None stands out"),
            "{summary}"
        );
    }
}

#[test]
fn a_block_of_no_known_type_is_named_by_where_it_was_made() {
    let (_, names) = hottest("sharing untyped");
    assert!(names[0].starts_with("(heap, from sharing.rs:"), "{names:?}");
}

#[test]
fn one_field_is_true_sharing_and_padding_removes_the_line() {
    assert_eq!(hottest("sharing one-field").0, "true");
    let padded = text(&mut model("", "sharing padded"));
    assert!(padded.contains("None stands out"), "{padded}");
}

#[test]
fn a_saved_run_serves_every_view() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.json").display().to_string();
    let live = text(&mut model(&format!("--save {file}"), "sharing arc"));
    assert_eq!(text(&mut coretally(&format!("report {file}"))), live);
    let advice = "Move apart: Turnstile.entered (written by CPU ";
    assert!(
        live.contains(advice) && live.contains("sharing.rs:"),
        "{live}"
    );
    let lines = |flags| text(&mut coretally(&format!("lines {flags} {file}")));
    assert!(
        lines("").contains(advice) && lines("").lines().count() < 30,
        "{}",
        lines("")
    );
    assert!(lines("--top 1").contains("== Line 0x"));

    let shown = text(&mut coretally(&format!("routines {file}")));
    let (_, counts) = shown.split_once("Counts, exclusive").unwrap();
    let (counts, _) = counts.split_once("Call stacks").unwrap();
    assert!(!counts.contains("  n/a  "), "{shown}");

    let view = |name: &str| support::json(&mut coretally(&format!("{name} {file}")));
    assert_eq!(list(&view("lines")["lines"]).len(), 1);
    let caches = view("cache");
    assert_eq!(list(&caches["caches"]).len(), 48 + 48 + 8);
    assert_eq!(caches["caches"][0]["kind"], "data");
    let threads = list(&caches["cores"]).iter().map(|core| &core["threads"]);
    assert_eq!(threads.filter(|&threads| threads == 1).count(), 3);
    let (routines, blocks) = (view("routines"), view("blocks"));
    let count = |row: &&Value| row["name"] == "scenarios::sharing::count";
    let count = list(&routines["routines"]).iter().find(count).unwrap();
    assert_eq!(
        (&count["calls"], &count["instructions"]),
        (&1.into(), &Value::Null)
    );
    let hottest = &routines["routines"][0];
    let spawned = "scenarios::sharing::count::{{closure}}::{{closure}}::{{closure}}";
    assert_eq!(hottest["name"], spawned);
    let top = &blocks["blocks"][0];
    assert!(
        top["instructions"].is_null() && top["coverage"].as_f64() > Some(0.4),
        "{top}"
    );
    assert_eq!(top["atomic_executions"], top["executions"]);
}

/// Docker's default profile forbids that.
fn has_fixed_addresses() -> bool {
    let warnings = json("", "echo")["warnings"].to_string();
    !warnings.contains("does not let addresses be fixed")
}

#[test]
fn the_seed_alone_decides_the_report() {
    let report = |flags, padding: &str| text(model(flags, "answers").env("PADDING", padding));
    let first = report("", "");
    if has_fixed_addresses() {
        assert_eq!(first, report("--seed 0", "moves the stack"));
    }
    assert_ne!(first.replace("seed 0", "seed 1"), report("--seed 1", ""));
}

#[test]
fn a_profile_sees_every_access_and_finds_what_the_tallies_do() {
    let folder = tempfile::tempdir().unwrap();
    let saving = format!("--save {}", folder.path().join("run.json").display());
    let (tallied, seen) = (json("", "answers"), json(&saving, "answers"));
    let keys = match has_fixed_addresses() {
        true => &["/threads", "/trials", "/cache", "/lines/summary"][..],
        false => &["/cache/cores"],
    };
    for key in keys {
        assert_eq!(tallied.pointer(key).unwrap(), seen.pointer(key).unwrap());
    }
}

#[test]
fn a_first_level_has_the_ways_of_a_real_one() {
    for (machine, ways) in [("xeon-64", 12), ("opteron-48", 8)] {
        let run = json(&format!("--machine {machine}"), "echo");
        assert_eq!(run["cache"]["caches"][0]["ways"], ways);
    }
}

#[test]
fn pages_stay_where_the_kernel_filled_them() {
    let run = json("", "pages");
    let read_from = |node: u64| {
        let mut cells = list(&run["cache"]["dram"]).iter();
        let cell = cells.find(|cell| cell["chip"] == 1 && cell["node"] == node);
        cell.unwrap()["read_bytes"].as_u64().unwrap() >> 20
    };
    assert_eq!((read_from(0), read_from(1)), (4, 0));
}

#[test]
fn seeds_give_a_range_and_costs_can_be_set() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("costs.json");
    std::fs::write(&file, "\u{feff}{\"remote_transfer\": 30}\r\n").unwrap();
    let cycles = |flags: &str| {
        let run = json(flags, "sharing static");
        Vec::from_iter(
            list(&run["trials"])
                .iter()
                .map(|t| t["elapsed_cycles"].as_u64().unwrap()),
        )
    };
    let usual = cycles("--seeds 2");
    assert!(usual.len() == 4 && usual[0] != usual[2], "{usual:?}");
    assert!(cycles(&format!("--costs {}", file.display()))[0] < usual[0]);
}

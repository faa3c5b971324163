//! The summary's totals and advice, `--pad`, and the sharing that another run could have.

use serde_json::Value;

use super::{json, model};
use crate::support::{assert_fails, list, text};

const TURNS: u64 = 20_000;

fn layout(name: &str, padding: &str) -> String {
    format!("layout {name} {padding} {TURNS}")
}

/// Without its line breaks.
fn summary(flags: &str, scenario: &str) -> String {
    let summary = text(&mut model(flags, scenario));
    Vec::from_iter(summary.split_whitespace()).join(" ")
}

#[track_caller]
fn assert_says(summary: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(summary.contains(phrase), "no {phrase:?} in: {summary}");
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn sharing_that_is_spread_over_thousands_of_lines_is_one_group() {
    let run = json("", &layout("spread", "plain"));
    let (lines, group) = (&run["lines"], &run["lines"]["by_field"]["groups"][0]);
    assert!(
        number(&group["lines"]) >= 3_900.0 && list(&lines["lines"]).len() < 10,
        "{group}"
    );
    let all = number(&lines["summary"]["reloads"]["false_sharing"]);
    assert!(
        all > 4_000.0 && number(&group["false_sharing"]) > 0.99 * all,
        "{all} {group}"
    );
    assert_eq!(group["parts"][0]["name"], "Door<AtomicU64>[_].entered");
}

#[test]
fn the_summary_says_what_the_sharing_costs() {
    for scenario in ["sharing static", "sharing buffered"] {
        let hot = summary("", scenario);
        let (_, rest) = hot.split_once("waited for such lines for ").unwrap();
        let percent: u32 = rest.split_once('%').unwrap().0.parse().unwrap();
        assert!((50..100).contains(&percent), "{hot}");
    }
    let rare = summary("", "sharing rare");
    assert!(rare.contains("padding would gain little"), "{rare}");
}

#[test]
fn each_layout_gets_its_own_advice() {
    for (name, phrases) in [
        (
            "elements",
            &[
                "elements of an array: AtomicU64[_], made at layouts.rs:",
                "--pad 'AtomicU64[_]'",
            ][..],
        ),
        (
            "separate",
            &[
                "separate allocations",
                "each is Arc<AtomicU64>, made at layouts.rs:",
            ],
        ),
        (
            "reader",
            &[
                "Service<AtomicU64>.limit (only read)",
                "add --pad 'Service<AtomicU64>.requests'.",
            ],
        ),
        (
            "both",
            &[
                "; true: ",
                "Service<AtomicU64>.limit (only read)",
                "true sharing",
            ],
        ),
    ] {
        let summary = summary("", &layout(name, "plain"));
        assert_says(&summary, phrases);
        assert!(!summary.contains("another could"), "{summary}");
    }
}

#[test]
fn a_lock_is_not_to_be_parted_from_its_data() {
    let summary = summary("", &layout("shards", "plain"));
    assert_says(
        &summary,
        &["a lock and its own data", "layouts.rs:", ", via dashmap-6."],
    );
    assert!(
        !summary.contains("== False sharing") && !summary.contains("--pad"),
        "{summary}"
    );
}

#[test]
fn sharing_that_another_run_could_have_is_reported_apart() {
    let (luck, long) = ("their alignment allows: ", "as on Apple's processors: ");
    let lucky = summary("", &layout("lucky", "plain"));
    assert_says(
        &lucky,
        &[
            "None stands out",
            &format!("{luck}neighbouring copies of AtomicU64[_]."),
        ],
    );
    let aligned = summary("", &layout("long-lines", "plain"));
    assert_says(
        &aligned,
        &[
            "None stands out",
            &format!("{long}neighbouring copies of OwnLine[_].0."),
        ],
    );
    assert!(!lucky.contains(long) && !aligned.contains(luck));
    assert!(!summary("", &layout("fields", "padded")).contains("another could"));
}

#[test]
fn the_prediction_is_what_really_padding_gives() {
    let same = |name, field| (layout(name, "plain"), field, layout(name, "padded"));
    let turnstile = |place| {
        (
            format!("sharing {place}"),
            "Turnstile.left",
            "sharing padded".into(),
        )
    };
    for (plain, field, padded) in [
        turnstile("static"),
        turnstile("stack"),
        turnstile("vec"),
        same("elements", "AtomicU64[_]"),
        same("separate", "Arc<AtomicU64>"),
        same("both", "Service.requests"),
    ] {
        let prediction = &json(&format!("--pad {field}"), &plain)["padded"];
        let (before, after, real) = (
            &prediction["before"],
            &prediction["after"],
            json("", &padded),
        );
        let error = number(&after["elapsed_cycles"]) / number(&real["trials"][0]["elapsed_cycles"]);
        assert!(
            (0.8..1.25).contains(&error),
            "{plain}: {error} {prediction}"
        );
        assert!(
            before["falsely_shared"].is_string() && after["falsely_shared"].is_null(),
            "{plain}: {prediction}"
        );
    }
}

#[test]
fn padding_shows_before_and_after_and_does_not_cure_true_sharing() {
    let cured = summary(
        "--pad Turnstile.entered --pad Turnstile.left",
        "sharing arc",
    );
    assert_says(
        &cured,
        &[
            "== With Turnstile.entered and Turnstile.left padded",
            "before after speed-up",
        ],
    );
    let same = &json("--pad Turnstile.entered", "sharing one-field")["padded"];
    let left = number(&same["after"]["true_sharing"]) / number(&same["before"]["true_sharing"]);
    assert!((0.9..1.1).contains(&left), "{same}");
}

#[test]
fn an_unknown_field_is_refused_with_the_nearest_names_and_the_run_is_kept() {
    for (field, place, message) in [
        (
            "turnstile.lefft",
            "static",
            "the nearest names are: Turnstile.left, ",
        ),
        ("Turnstile", "padded", "cannot pad \"Turnstile\""),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let flags = format!("--pad {field} -o {}", file.path().display());
        assert_fails(&mut model(&flags, &format!("sharing {place}")), 2, message);
        assert!(
            std::fs::read_to_string(&file)
                .unwrap()
                .contains("Contended lines")
        );
    }
}

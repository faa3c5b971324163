use serde_json::Value;

use super::{json, model};
use crate::support::{list, text};

#[test]
fn locks_are_named_and_timed_and_other_waits_are_left_out() {
    let run = json("", "locks");
    let cycles_per_second = run["costs"]["ghz"].as_f64().unwrap() * 1e9;
    let row = |lock: &Value| {
        let seconds = lock["cycles"].as_f64().unwrap() / cycles_per_second;
        let is_own = lock["caller"].as_str().unwrap().contains("src/locks.rs:");
        (seconds > 0.01).then(|| format!("{} {seconds:.2} s {is_own}", lock["name"]))
    };
    let expected = [
        r#""Bank.ledger" 4.00 s true"#,
        r#""Bank.rates" 3.00 s true"#,
        r#""Bank.vault" 2.00 s true"#,
        r#""AUDIT" 1.00 s true"#,
    ];
    assert_eq!(
        Vec::from_iter(list(&run["locks"]).iter().filter_map(row)),
        expected
    );

    let summary = text(&mut model("", "locks"));
    let (_, table) = summary.split_once("time waiting").unwrap();
    assert!(
        table.contains("Bank.ledger") && table.contains("locks.rs:"),
        "{summary}"
    );
}

#[test]
fn the_c_librarys_locks_are_listed_and_their_words_are_contended() {
    let run = json("", "c-threads count");
    let names = Vec::from_iter(list(&run["locks"]).iter().map(|lock| &lock["name"]));
    for name in ["MUTEX", "RWLOCK", "SPIN_LOCK"] {
        assert!(names.contains(&&name.into()), "{names:?}");
    }
    assert!(run["lines"].to_string().contains("MUTEX"));
}

use serde_json::Value;

use super::model;
use crate::support::{coretally, json, list, text};

#[test]
fn inlined_functions_are_routines_with_costs_and_callees_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.json").display().to_string();
    text(&mut model(&format!("--save {file}"), "inlined"));
    let view = json(&mut coretally(&format!("routines {file}")));
    let stacks = list(&view["stacks"]);
    let [run, once, thrice, called] = ["run", "once", "thrice", "called"].map(|name| {
        let name = format!("scenarios::inlined::{name}");
        stacks
            .iter()
            .position(|stack| stack["name"] == name)
            .unwrap()
    });
    for (callee, caller) in [(once, run), (thrice, run), (called, thrice)] {
        assert_eq!(stacks[callee]["parent"], caller);
    }
    let cycles = |at: usize| stacks[at]["cycles"].as_f64().unwrap();
    let ratio = cycles(thrice) / cycles(once);
    assert!((2.7..3.3).contains(&ratio), "{ratio}");
    assert_eq!(stacks[called]["calls"], 10_000);
    assert_eq!(
        [&stacks[once]["calls"], &stacks[once]["address"]],
        [&Value::Null; 2]
    );
}

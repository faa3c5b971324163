//! The built-in machines give back their measurements, and contention has its known shapes.

use super::model;
use crate::support::text;

fn figures(machine: &str, scenario: &str) -> Vec<f64> {
    let flags = format!("--machine {machine}");
    let printed = text(&mut model(&flags, &format!("published {scenario}")));
    serde_json::from_str(printed.lines().next().unwrap()).unwrap()
}

fn assert_near(found: &[f64], expected: &[f64]) {
    let is_near = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 0.15;
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_near),
        "{found:?} is not {expected:?}"
    );
}

#[test]
fn a_transfer_costs_what_its_distance_does() {
    // The last pair is on one chip, but the line's home is on the other.
    let epyc = figures("epyc-7r13", "transfer 0,96 0,1 0,8 0,48 48,49 48,56");
    assert_near(&epyc, &[9.8, 22.7, 108.0, 197.0, 22.7, 197.0]);
    let opteron = figures("opteron-48", "transfer 0,1 0,6 0,12 0,18");
    assert_near(&opteron, &[117.0, 197.0, 217.0, 300.0].map(|c| c / 2.1));
}

#[test]
fn a_core_a_link_and_a_node_each_limit_bandwidth() {
    let lists = "0,0 18,0 0,0,1,2,3,4,5 6,0,1,2,3,4,5 18,0,1,2,3,4,5";
    let found = figures("opteron-48", &format!("read {lists}"));
    assert_near(&found, &[3.7, 1.35, 11.0, 5.3, 2.0]);
}

#[test]
fn a_lock_that_all_threads_spin_on_collapses_and_a_queue_lock_does_not() {
    let lists = [6, 48].map(|n| Vec::from_iter((0..n).map(|cpu| cpu.to_string())).join(","));
    let kept = |lock| {
        let rates = figures("opteron-48", &format!("lock:{lock} {}", lists.join(" ")));
        rates[1] / rates[0]
    };
    let [tas, ticket, mcs] = ["TAS", "TICKET", "MCS"].map(kept);
    assert!(
        tas < 0.24 && ticket < 0.36 && mcs > 0.7,
        "{tas} {ticket} {mcs}"
    );
}

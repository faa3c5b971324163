//! Two chips of two nodes, each of two cores with two threads: node N has CPUs 4N to 4N+3.

use crate::guest::*;
use crate::pages::*;
use crate::support::{coretally, json, list};

#[test]
fn pages_lie_where_the_placement_says() {
    assert_placements(
        &[0, 4, 8, 12],
        &[
            ("local", &[&[0], &[1], &[2], &[3]]),
            ("remote", &[&[2], &[3], &[0], &[1]]),
            ("interleave", &[&[0, 1, 2, 3]]),
            ("node2", &[&[2]]),
        ],
    );
}

#[test]
fn a_stat_block_lies_on_its_workers_node() {
    assert_stat_blocks_stay_near("5,14");
}

#[test]
fn scatter_takes_chips_then_nodes_and_smt_takes_siblings() {
    for (pin, cpus) in [("scatter", [0, 8, 4, 12]), ("smt", [0, 1, 2, 3])] {
        let topology = json(coretally("topology --threads 4 --pin").arg(pin));
        assert_eq!(list(&topology["workers"]), cpus);
    }
}

#[test]
fn a_chip_of_two_nodes_has_one_controller_figure() {
    let run = json(with_controllers(READ).args(["--pin", "4"]));
    let cells = list(&run["phases"][0]["dram"]).iter();
    let cells = cells.map(|cell| format!("{} {}", cell["chip"], cell["node"]));
    assert_eq!(Vec::from_iter(cells), ["0 null", "1 null"]);
}

#[test]
fn a_cpuset_of_two_nodes_says_so() {
    let cpuset = [("cpuset.cpus", "4,12"), ("cpuset.mems", "1,3")];
    let run = json(in_group(&cpuset, READ).args(["--memory", "remote"]));
    assert_eq!(homes_in(&run), [(4, vec![3]), (12, vec![1])]);
    assert_eq!(list(&run["context"]["machine"]["withheld_nodes"]), [0, 2]);
}

//! tokio's default runtime. It takes about as long to build as the library.

use crate::model::{json, model};
use crate::support::text;

const TASKS: &str = "--bin tasks --features tokio";

#[test]
fn timers_channels_and_sockets_work_in_virtual_time() {
    let expected =
        "48 workers\nechoed 80000 bytes\nErr(Elapsed(())) after 10800 s\nreceived 4950\n";
    let printed = text(&mut model(TASKS, ""));
    assert!(printed.starts_with(expected), "{printed}");
    let [first, second] = [(); 2].map(|()| json(TASKS, ""));
    assert_eq!(first["threads"], second["threads"]);
}

#[test]
fn a_timeout_does_not_skip_over_a_child_process() {
    let printed = text(&mut model(TASKS, "child"));
    assert!(printed.contains("exit status: 0\n"), "{printed}");
}

//! Waits for descriptors and for the C library's locks.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use super::{json, model};
use crate::support::{assert_fails, list, text};

#[track_caller]
fn assert_prints(flags: &str, scenario: &str, lines: &[impl AsRef<str>]) {
    let printed = text(&mut model(flags, scenario));
    let expected = Vec::from_iter(lines.iter().map(AsRef::as_ref));
    assert_eq!(Vec::from_iter(printed.lines().take(lines.len())), expected);
}

#[test]
fn each_kind_of_poll_times_out_and_is_woken_in_virtual_time() {
    let calls = "poll ppoll select pselect epoll_wait epoll_pwait epoll_pwait2".split(' ');
    let lines = calls.map(|call| format!("{call}: [0, 1] after 3.00 h"));
    assert_prints("", "waits polls", &Vec::from_iter(lines));
}

#[test]
fn a_timer_descriptor_expires_in_virtual_time() {
    let lines = [
        "epoll: [0, 1] after 3.00 h",
        "read: [1, 1] after 1.00 h",
        "late read: 4 after 0.00 h",
        "30 minutes left",
    ];
    assert_prints("", "waits timer", &lines);
}

#[test]
fn pipes_and_sockets_block_in_virtual_time() {
    let lines = [
        "pipe: [12, 12] after 1.00 h",
        "unix: [12, 12] after 1.00 h",
        "tcp: [12, 12] after 1.00 h",
        "timeout: Err(WouldBlock) after 1.00 h",
        "late accept: 0 after 1.00 h",
        "udp: [4, 4] after 1.00 h",
    ];
    assert_prints("", "waits streams", &lines);
}

#[test]
fn tcp_holds_nothing_back_so_its_runs_repeat() {
    assert_prints("", "waits small-writes", &["100 requests"]);
    let [first, second] = [(); 2].map(|()| json("", "waits small-writes"));
    if list(&first["warnings"]).is_empty() {
        assert_eq!(first["threads"], second["threads"]);
    }
    assert!(!first["warnings"].to_string().contains("outside"));
}

#[test]
fn a_wait_for_the_programs_own_silence_is_a_deadlock() {
    for (scenario, waiter) in [
        ("fault pipe", "thread 1 (reader) waits in read"),
        ("waits silent-peer", "thread 0 (main) waits in recv"),
        ("c-threads relock", "waits in pthread_mutex_lock"),
    ] {
        for message in ["deadlock in the program", waiter] {
            assert_fails(&mut model("", scenario), 1, message);
        }
    }
}

#[test]
fn input_and_children_are_waited_for_while_other_threads_run() {
    let template = model("", "waits outside");
    let mut command = Command::new(template.get_program());
    let variables = template
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    command.args(template.get_args()).envs(variables);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let (mut output, mut printed) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    output.read_line(&mut printed).unwrap();
    writeln!(child.stdin.take().unwrap(), "input").unwrap();
    output.read_to_string(&mut printed).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(printed.starts_with("child\ninput\n"), "{printed}");
}

#[test]
fn the_c_librarys_locks_exclude_and_wake() {
    let lines = [
        "mutex 800",
        "rwlock 800",
        "spin lock 800",
        "semaphore 800",
        "condition 800",
        "barrier 200",
    ];
    assert_prints("", "c-threads count", &lines);
}

#[test]
fn the_c_librarys_timeouts_are_in_virtual_time() {
    let lines = [
        "mutex: TimedOut after 1.00 h",
        "condition: TimedOut after 1.00 h",
        "monotonic condition: TimedOut after 1.00 h",
        "semaphore: TimedOut after 1.00 h",
        "checked mutex: Deadlock after 0.00 h",
    ];
    assert_prints("", "c-threads timeouts", &lines);
}

#[test]
fn a_thread_may_end_through_pthread_exit() {
    assert_prints("", "c-threads exit", &["7"]);
}

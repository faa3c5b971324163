//! Changes to the guest, and ways to run the command in it.

use std::fs;

use assert_cmd::Command;
use serde_json::Value;

pub(crate) use crate::lab::*;
use crate::support::list;

const PROGRAM: &str = env!("CARGO_BIN_EXE_coretally");

impl Changed {
    pub(crate) fn paranoid(level: i32) -> Self {
        Self::file("/proc/sys/kernel/perf_event_paranoid", level)
    }

    pub(crate) fn offline(cpu: usize) -> Self {
        Self::file(&format!("/sys/devices/system/cpu/cpu{cpu}/online"), 0)
    }
}

/// The command, started by another such as `numactl --membind 1`.
pub(crate) fn under(wrapper: &str, words: &str) -> Command {
    assert_in_guest();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{wrapper} {PROGRAM} {words} \"$@\""), "sh"]);
    command
}

/// The command, with a stand-in for the memory controllers that no other command sees.
pub(crate) fn with_controllers(words: &str) -> Command {
    under(STAND_IN, words)
}

pub(crate) const STAND_IN: &str = "rm -rf /lab/event-sources; unshare -m stand-in-imc";

/// The command, in a new control group that has these settings.
pub(crate) fn in_group(settings: &[(&str, &str)], words: &str) -> Command {
    under(&format!("{};", enter_group(settings)), words)
}

/// Makes a control group, and gives the shell command that enters it.
pub(crate) fn enter_group(settings: &[(&str, &str)]) -> String {
    assert_in_guest();
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+cpuset +memory").unwrap();
    let group = tempfile::tempdir_in("/sys/fs/cgroup").unwrap().keep();
    for (file, value) in settings {
        fs::write(group.join(file), value).unwrap();
    }
    format!("echo $$ >{}/cgroup.procs", group.display())
}

/// The command, as a user without privileges.
pub(crate) fn as_nobody(words: &str) -> Command {
    under(AS_NOBODY, words)
}

pub(crate) const AS_NOBODY: &str = "su nobody -c 'exec \"$0\" \"$@\"' --";

/// One of the things that `doctor` found.
pub(crate) fn ability<'a>(findings: &'a Value, name: &str) -> &'a Value {
    let mut abilities = list(&findings["abilities"]).iter();
    abilities.find(|ability| ability["name"] == name).unwrap()
}

#[track_caller]
pub(crate) fn assert_says(text: &Value, words: &str) {
    assert!(text.to_string().contains(words), "no {words:?} in {text}");
}

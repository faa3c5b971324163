//! Small recordings whose answers can be worked out on paper.

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{coretally, list};

pub(super) const TURNS: u64 = 50;
/// A function's name that is markup, a formula and a terminal's command at once.
pub(super) const WORK: &str = "=<b>\x1b[2J";

/// Two threads take turns. In each, `main` calls [`WORK`], which stores to the thread's own
/// variable, `left` or `right`. Those share a line.
pub(crate) struct Turns(TempDir);

impl Turns {
    pub(crate) fn new() -> Self {
        Self::record(true)
    }

    pub(super) fn without_encodings() -> Self {
        Self::record(false)
    }

    fn record(has_encodings: bool) -> Self {
        let turns = Self(TempDir::new().unwrap());
        fs::create_dir(turns.path("trace")).unwrap();
        for thread in 0..2 {
            let path = turns.path(&format!("trace/{thread}.trace"));
            fs::write(path, trace(thread, has_encodings)).unwrap();
        }
        let symbols = [
            (0x1000, 7, 'T', "main"),
            (0x2000, 4, 'T', WORK),
            (0x9000, 8, 'B', "left"),
            (0x9008, 8, 'B', "right"),
        ];
        let symbols = symbols.map(|(address, size, kind, name)| {
            format!("{:016x} {size:016x} {kind} {name}\n", BASE + address)
        });
        fs::write(turns.path("symbols"), symbols.concat()).unwrap();
        turns
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The command on this recording, in its folder.
    pub(super) fn run(&self, words: &str) -> Command {
        self.bare(&format!("{words} trace --symbols symbols"))
    }

    pub(super) fn bare(&self, words: &str) -> Command {
        let mut command = coretally(words);
        command.current_dir(self.0.path());
        command
    }
}

/// Where a program that is not position-independent starts.
const BASE: u64 = 0x40_0000;

/// Entries are a type, a size and a value.
fn trace(thread: u64, has_encodings: bool) -> Vec<u8> {
    let run = |kind, offset, length, bytes| {
        let encoding = has_encodings.then_some((47, length, bytes));
        encoding.into_iter().chain([(kind, length, BASE + offset)])
    };
    let mut entries = vec![(25, 0, 7), (28, 9, 0x40), (22, 4, thread + 1), (24, 4, 77)];
    for turn in 0..TURNS {
        entries.extend([(28, 2, 1 + 2 * turn + thread), (28, 3, 5 + thread)]);
        entries.extend(run(14, 0x1000, 5, 0x0f_fb_e8)); // call
        entries.extend(run(10, 0x2000, 3, 0x07_89_48)); // mov [rdi], rax
        entries.push((1, 8, BASE + 0x9000 + 8 * thread));
        entries.extend(run(16, 0x2003, 1, 0xc3)); // ret
        entries.extend(run(11, 0x1005, 2, 0xf9_eb)); // jmp
    }
    entries.extend([(23, 4, thread + 1), (26, 0, 0)]);
    let bytes = |(kind, size, value): (u16, u16, u64)| {
        [
            &kind.to_le_bytes()[..],
            &size.to_le_bytes(),
            &value.to_le_bytes(),
        ]
        .concat()
    };
    entries.into_iter().flat_map(bytes).collect()
}

/// Writes a perf.data file, and gives what its generator meant.
pub(crate) fn make_perf_data(path: &Path, options: &str) -> Value {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/make_perf_data.py");
    let truth = path.with_extension("truth");
    let mut python = Command::new("python3");
    python.arg(script).arg(path).arg("--truth").arg(&truth);
    python.args(options.split_whitespace()).assert().success();
    serde_json::from_slice(&fs::read(truth).unwrap()).unwrap()
}

/// The row of a list that has this value under this key.
#[track_caller]
pub(super) fn find<'a>(rows: &'a Value, key: &str, value: &str) -> &'a Value {
    let row = list(rows).iter().find(|row| row[key] == value);
    row.unwrap_or_else(|| panic!("no {key} is {value:?} in {rows}"))
}

/// Each row's value under this key.
pub(super) fn column(rows: &Value, key: &str) -> Value {
    list(rows).iter().map(|row| row[key].clone()).collect()
}

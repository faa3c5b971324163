//! Runs tests and benchmarks as cargo does, and detects that Rust's test harness ran nothing.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::cargo::Program;

/// A path in the harness's panic messages. Cargo does not report which targets use the harness.
const HARNESS_SOURCES: &str = "library/test/src/";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Main,
    Bench,
    Test,
}

impl Role {
    /// The variables that a program of this package is run with.
    pub(super) fn variables(self, package: &Path) -> Vec<(&'static str, OsString)> {
        match self {
            Self::Main => Vec::new(),
            // Tests that ran side by side would contend with each other, as no user's code does.
            _ => vec![
                ("RUST_TEST_THREADS", "1".into()),
                ("CARGO_MANIFEST_DIR", package.into()),
            ],
        }
    }
}

/// The command that starts a program with these arguments.
pub(super) fn command(program: &Program, arguments: &[OsString]) -> Command {
    let mut command = Command::new(&program.path);
    command.args(arguments);
    command.args((program.role == Role::Bench).then_some("--bench"));
    if program.role != Role::Main {
        command.current_dir(&program.package);
    }
    command
}

/// Call it for a program that started no thread. The harness succeeds even if it finds nothing to
/// run, and with `--bench` it skips every `#[test]`.
pub(crate) fn check_that_something_ran(program: &Program, arguments: &[OsString]) -> Result<()> {
    let cannot_list = || format!("cannot list the tests of {}", program.path.display());
    let uses_harness = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(HARNESS_SOURCES);
    if program.role == Role::Main
        || !uses_harness(fs::read(&program.path).with_context(cannot_list)?)
    {
        return Ok(());
    }
    let has_flag = |flag: &str| arguments.iter().any(|word| word == flag);
    let count = |flags: &[&str], kind: &str| -> Result<usize> {
        let flags = flags
            .iter()
            .filter(|flag| !has_flag(flag))
            .map(OsString::from);
        let mut command = command(program, &Vec::from_iter(flags.chain(arguments.to_vec())));
        let list = command
            .stdin(Stdio::null())
            .output()
            .with_context(cannot_list)?
            .stdout;
        let list = String::from_utf8_lossy(&list);
        Ok(list.lines().filter(|line| line.ends_with(kind)).count())
    };
    let (tests, name) = (count(&["--list"], ": test")?, &program.name);
    if program.role == Role::Test {
        let runs_ignored = has_flag("--ignored") || has_flag("--include-ignored");
        let skips_all =
            || Ok::<_, anyhow::Error>(count(&["--list", "--ignored"], ": test")? == tests);
        ensure!(
            tests > 0,
            "no test of {name} ran; check the words after `--`, which choose the tests, and the features"
        );
        ensure!(
            runs_ignored || !skips_all()?,
            "no test of {name} ran, because all that were chosen are ignored; add --ignored after `--`"
        );
        return Ok(());
    }
    ensure!(
        count(&["--list"], ": benchmark")? > 0 || (has_flag("--test") && tests > 0),
        "the benchmark {name} ran nothing, because Rust's test harness found no #[bench] function to \
         run; {}give it a `main` and set `harness = false` in its [[bench]] table",
        if tests > 0 {
            "add `-- --test` to run its #[test] functions, or "
        } else {
            ""
        }
    );
    Ok(())
}

//! Runs a built program under the probe.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail};
use coretally_probe::protocol::{
    FAULT_FILE, FOLDER_VARIABLE, OUTCOME_FILE, Outcome, SETUP_FILE, Setup,
};

use super::cargo::Program;
use super::harness::{self, Role};
use super::temp_folder::TempFolder;
use crate::input::machine::{Description, Topology};

/// The environment is stored on the main thread's stack, so its size moves stack addresses. It is
/// padded to a multiple of this.
const ENVIRONMENT_BYTES: usize = 64 << 10;
/// glibc's default limit on `malloc` arenas per CPU: `NARENAS_FROM_NCORES` in
/// <https://github.com/bminor/glibc/blob/master/malloc/malloc.c>.
const ARENAS_PER_CPU: usize = 8;

/// Where the program's standard output goes.
#[derive(Clone, Copy)]
pub(crate) enum Stdout {
    Kept,
    ToStderr,
    /// It gets the standard input only if that is a file.
    Dropped,
}

pub(crate) struct Launch<'a> {
    pub(crate) program: &'a Program,
    pub(crate) arguments: &'a [OsString],
    pub(crate) description: &'a Description,
}

/// A run that has ended.
pub(crate) struct Ended {
    status: ExitStatus,
    outcome: Option<Outcome>,
}

impl Launch<'_> {
    pub(crate) fn run(&self, setup: &Setup, stdout: Stdout) -> Result<Ended> {
        let folder = TempFolder::new().context("cannot make a temporary folder; set TMPDIR")?;
        let folder = folder.path();
        fs::write(folder.join(SETUP_FILE), serde_json::to_vec(setup)?)?;
        let mut command = harness::command(self.program, self.arguments);
        // A program copies its arguments to the heap, where the length of its path would move what
        // follows.
        command.arg0(&self.program.name);
        command
            .env_clear()
            .envs(padded(self.environment(setup, folder)?));
        match stdout {
            Stdout::Kept => &mut command,
            Stdout::ToStderr => command.stdout(io::stderr()),
            Stdout::Dropped => command
                .stdout(Stdio::null())
                .stdin(input_again().map_or(Stdio::null(), Stdio::from)),
        };
        let status = command
            .status()
            .with_context(|| format!("cannot run {}", self.program.path.display()))?;
        if let Ok(fault) = fs::read_to_string(folder.join(FAULT_FILE)) {
            bail!("the model itself failed: {fault}");
        }
        let outcome = fs::read(folder.join(OUTCOME_FILE)).ok();
        Ok(Ended {
            status,
            outcome: outcome.and_then(|bytes| serde_json::from_slice(&bytes).ok()),
        })
    }

    /// The user's environment, plus variables that show the modelled machine to hwloc and `malloc`.
    fn environment(&self, setup: &Setup, folder: &Path) -> Result<BTreeMap<OsString, OsString>> {
        let mut variables = BTreeMap::from_iter(env::vars_os());
        variables.retain(|name, _| !name.as_encoded_bytes().starts_with(b"HWLOC_"));
        let mut set = |name: &str, value: OsString| variables.insert(name.into(), value);
        for (name, value) in &self.program.variables {
            set(name, value.clone());
        }
        set(FOLDER_VARIABLE, folder.into());
        set(
            "MALLOC_ARENA_MAX",
            (ARENAS_PER_CPU * setup.cpus.len()).to_string().into(),
        );
        // Otherwise modelled results would overwrite the baselines of the user's real benchmarks.
        set(
            "CRITERION_HOME",
            self.program.path.with_file_name("criterion").into(),
        );
        set("HWLOC_THISSYSTEM", "1".into());
        match &self.description.topology {
            Topology::Synthetic(text) => set(
                "HWLOC_SYNTHETIC",
                Vec::from_iter(text.split_whitespace()).join(" ").into(),
            ),
            Topology::Xml(text) => {
                let path = folder.join("machine.xml");
                fs::write(&path, text)?;
                set("HWLOC_XMLFILE", path.into())
            }
        };
        Ok(variables)
    }
}

/// The standard input from its start, if that is a file.
pub(crate) fn input_again() -> Option<fs::File> {
    let path = "/proc/self/fd/0";
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    fs::File::open(path).ok()
}

/// Gives the main thread's stack the same addresses from any shell. An even number of variables
/// keeps the alignment of their pointers.
fn padded(mut variables: BTreeMap<OsString, OsString>) -> BTreeMap<OsString, OsString> {
    let padding = OsString::from("CORETALLY_PADDING");
    variables.insert(padding.clone(), OsString::new());
    if variables.len() % 2 == 1 {
        variables.insert("CORETALLY_EVEN".into(), OsString::new());
    }
    let bytes = |(name, value): (&OsString, &OsString)| {
        name.len() + value.len() + "=\0".len() + size_of::<usize>()
    };
    let used: usize = variables.iter().map(bytes).sum();
    variables.insert(
        padding,
        " ".repeat(used.next_multiple_of(ENVIRONMENT_BYTES) - used)
            .into(),
    );
    variables
}

impl Ended {
    /// The outcome, if the program succeeded or the probe stopped it.
    pub(crate) fn into_result(self, program: &Program) -> Result<Outcome> {
        let name = &program.name;
        match (self.outcome, self.status.code()) {
            (Some(outcome), code) if code == Some(0) || outcome.stop.is_some() => Ok(outcome),
            (None, Some(0)) => Err(anyhow!(
                "the program {name} ended through `_exit` or `exec`, so the model could not \
                 write its results; return from `main`, or call `std::process::exit`"
            )),
            (_, Some(101)) if program.role == Role::Test => Err(anyhow!(
                "a test of {name} failed; to leave it out, add --skip and its name after `--`"
            )),
            (_, Some(101)) => Err(anyhow!("the program {name} panicked (exit status 101)")),
            (_, Some(code)) => Err(anyhow!("the program {name} exited with status {code}")),
            (_, None) if self.status.signal() == Some(9) => Err(anyhow!(
                "the program {name} was killed ({}); this machine may be out of memory",
                self.status
            )),
            (_, None) => Err(anyhow!("the program {name} crashed ({})", self.status)),
        }
    }
}

//! `coretally profile`

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use coretally::process::{
    Observed, Observer, Thread, ThreadEvent, exit_like, observe, observe_running,
};
use coretally::{Memory, Pin, Runtime};
use coretally_core::units;
use coretally_files::write_whole;
use coretally_profile::{PHASES_VARIABLE, Sampler, Settings};
use tempfile::NamedTempFile;

use crate::documents::profile::ProfiledRun;
use crate::failure::cannot_run;
use crate::output::{Output, check_named_for_json, tell};

/// A record's size has 16 bits, and the registers take some of that.
const MAX_STACK_BYTES: u64 = 63 << 10;

#[derive(clap::Args)]
pub(crate) struct Profile {
    /// The program and its arguments. No shell reads them
    #[arg(
        value_name = "CMD",
        trailing_var_arg = true,
        required_unless_present = "pid"
    )]
    command: Vec<OsString>,
    /// Sample this running process instead
    #[arg(long, conflicts_with_all = ["command", "pin", "memory", "whole"])]
    pid: Option<u32>,
    /// How long to sample the process, such as 10s [default: until Ctrl-C, or until it ends]
    #[arg(long, value_parser = units::parse_duration, conflicts_with = "command")]
    duration: Option<Duration>,
    /// Pin the threads to these CPUs: compact, scatter, smt, a list such as 0,2,8-11, or a part of
    /// the machine such as chip1 [default: no pin]
    #[arg(long)]
    pin: Option<Pin>,
    /// Which nodes hold the memory: local, remote, interleave, or a node such as node2 [default:
    /// unchanged]
    #[arg(long)]
    memory: Option<Memory>,
    /// Keep the profile, for `lines`, `routines`, `blocks` and `report`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// The samples in a second of each thread's CPU time [default: 499, or 199 with ptrace]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(10..=20_000))]
    rate: Option<u32>,
    /// How much of the stack each sample copies, to find its callers in; at most 63K
    #[arg(long, value_name = "SIZE", default_value = "16K", value_parser = parse_stack_size)]
    stack_size: u32,
    /// Keep all samples of a program that uses the library, and not only those in its phases
    #[arg(long)]
    whole: bool,
    /// Sample with ptrace, as is done anyway where perf events are forbidden
    #[arg(long)]
    ptrace: bool,
}

impl Profile {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        output.check_format::<ProfiledRun>()?;
        let program = Vec::from_iter(self.command.first().map(PathBuf::from));
        output.check_not_input(&program)?;
        if let Some(path) = &self.save {
            output.check_second_file(path, &program)?;
            check_named_for_json(path)?;
        }
        let phases = (self.pid.is_none() && !self.whole)
            .then(NamedTempFile::new)
            .transpose();
        let phases = phases.context("cannot make a temporary file; set TMPDIR, or add --whole")?;
        let settings = Settings {
            rate: self.rate,
            stack_bytes: self.stack_size,
            uses_ptrace: self.ptrace,
            phases: phases.as_ref().map(NamedTempFile::reopen).transpose()?,
        };
        let sampler = Sampler::new(&coretally::system::this_machine()?, settings);
        let mut feed = Feed(sampler.context("cannot start to sample")?);
        if let Some(cause) = feed.0.refusal() {
            tell(
                "note",
                &format!("perf events are not allowed ({cause}), so ptrace takes the samples"),
            );
        }
        let observed = self.observe(&mut feed, phases, output)?;

        let mut profile = feed.0.finish()?;
        profile
            .warnings
            .extend(observed.warnings.iter().map(ToString::to_string));
        let result = self.show(&ProfiledRun::new(observed.command, profile), output);
        let Some(status) = observed.status.filter(|status| !status.success()) else {
            return result;
        };
        if let Err(error) = result {
            tell("error", &format!("{error:#}"));
        }
        exit_like(status)
    }

    fn observe(
        &self,
        feed: &mut Feed,
        phases: Option<NamedTempFile>,
        output: &Output,
    ) -> Result<Observed> {
        // The variables `CORETALLY_*` are left to the program, which may use the library itself.
        let mut runtime = Runtime::pinned().set_by("flag").ignore_env();
        runtime = self.pin.clone().into_iter().fold(runtime, Runtime::pin);
        runtime = self.memory.into_iter().fold(runtime, Runtime::memory);
        if let Some(process) = self.pid {
            if self.duration.is_none() && io::stderr().is_terminal() {
                tell("note", "press Ctrl-C to stop sampling and see the result");
            }
            return Ok(observe_running(process, self.duration, feed)?);
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command.envs(phases.as_ref().map(|file| (PHASES_VARIABLE, file.path())));
        if output.needs_stdout_alone() {
            command.stdout(io::stderr());
        }
        observe(&runtime, command, feed).map_err(cannot_run)
    }

    fn show(&self, run: &ProfiledRun, output: &Output) -> Result<()> {
        let saved = self.save.as_ref().map(|path| {
            write_whole(path, |file| {
                let mut file = BufWriter::new(file);
                serde_json::to_writer(&mut file, run)?;
                file.flush()
            })
        });
        output.emit(run)?;
        if let Some(path) = saved.transpose()?.and(self.save.as_ref()) {
            let views = "`lines`, `routines`, `blocks` and `report` show more detail from";
            tell("note", &format!("{views} {}", path.display()));
        }
        Ok(())
    }
}

/// Passes the program's events on to the sampler.
struct Feed(Sampler);

impl Observer for Feed {
    fn needs_tracing(&self) -> bool {
        self.0.needs_ptrace()
    }

    fn handle(&mut self, event: ThreadEvent, Thread { process, id }: Thread) -> io::Result<()> {
        match event {
            ThreadEvent::Launched => self.0.launch(process)?,
            ThreadEvent::Found => self.0.attach(process, id)?,
            ThreadEvent::Started => self.0.started(process, id),
            ThreadEvent::Executed => self.0.executed(process),
            ThreadEvent::Stopped => self.0.stopped(id),
            ThreadEvent::Ended => self.0.ended(process, id),
            _ => {}
        }
        Ok(())
    }

    fn due_ns(&self) -> Option<u64> {
        self.0.due_ns()
    }

    fn threads_to_stop(&mut self) -> Vec<Thread> {
        let thread = |(process, id)| Thread { process, id };
        self.0.due().into_iter().map(thread).collect()
    }
}

fn parse_stack_size(text: &str) -> Result<u32> {
    let bytes = units::parse_cache_size(text)?.next_multiple_of(8);
    anyhow::ensure!(
        (8..=MAX_STACK_BYTES).contains(&bytes),
        "the kernel copies from 8 bytes to 63K"
    );
    Ok(bytes as u32)
}

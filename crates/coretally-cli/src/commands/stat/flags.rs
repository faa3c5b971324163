//! The flags of `coretally stat`, and the runs that they ask for.

use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use coretally::{Memory, Pin, Runtime};
use coretally_core::units;
use coretally_workloads::Arm;
use regex_lite::Regex;

use super::ops;
use crate::commands::bench::ArmFlags;
use crate::failure::wrong_usage;
use crate::input::{placeholder, share};
use crate::output::tell;

const THREADS_HELP: &str = "The number that {threads} in an argument stands for, and how many \
    CPUs of the pin the program gets. Give several, such as 1,2,4 or 1-4, to see how it scales";
const PIN_HELP: &str = "Pin the threads to these CPUs: compact, scatter, smt, a list such as \
    0,2,8-11, a part of the machine such as chip1, or none. Repeat the flag to compare [default: none]";
const MEMORY_HELP: &str = "Which nodes hold the memory: local, remote, interleave, or a node such \
    as node2. Repeat the flag to compare [default: unchanged]";

#[derive(clap::Args)]
#[command(
    mut_arg("threads", |flag| flag.help(THREADS_HELP)),
    mut_arg("pin", |flag| flag.help(PIN_HELP).value_parser(ArmFlags::parse_pin_or_none)),
    mut_arg("memory", |flag| flag.help(MEMORY_HELP)),
)]
pub(crate) struct Stat {
    /// The program and its arguments. No shell reads them
    #[arg(
        value_name = "CMD",
        trailing_var_arg = true,
        required_unless_present = "pid"
    )]
    command: Vec<OsString>,
    /// Watch this running process instead, without changing it
    #[arg(long, conflicts_with_all = [
        "command", "threads", "pin", "memory", "ops_from", "versus", "prepare", "budget", "margin",
    ])]
    pub(super) pid: Option<u32>,
    /// How long to watch the process, such as 10s [default: until Ctrl-C, or until it ends]
    #[arg(long, value_parser = units::parse_duration, conflicts_with = "command")]
    pub(super) duration: Option<Duration>,
    #[command(flatten)]
    arm_flags: ArmFlags,
    /// The events to count, named as in perf and separated by commas. Cycles, page faults, context
    /// switches and migrations are always counted [default: instructions,cache-misses]
    #[arg(long)]
    events: Vec<String>,
    /// How many ops the program's work counts as [default: 1]
    #[arg(long, value_name = "N", value_parser = ops::parse_count)]
    pub(super) ops: Option<u64>,
    /// Take the number of ops from the program's output, by a regular expression with a group, such
    /// as '(\d+) requests'
    #[arg(long, value_name = "PATTERN", value_parser = ops::parse_pattern, conflicts_with = "ops")]
    pub(super) ops_from: Option<Regex>,
    /// Add a timeline with intervals of this length, such as 1s
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration)]
    pub(super) interval: Option<Duration>,
    /// Compare with this other command, given as one argument, such as 'xz -1 data'. Repeat the
    /// flag for more
    #[arg(long, value_name = "CMD", value_parser = parse_words)]
    versus: Vec<Words>,
    /// Run this shell command before each run, untimed
    #[arg(long, value_name = "SCRIPT")]
    pub(super) prepare: Option<OsString>,
    /// The time limit of a comparison. Each arm still gets at least six timed rounds [default: 30s]
    #[arg(long, value_parser = units::parse_duration)]
    pub(super) budget: Option<Duration>,
    /// The largest difference in speed that a comparison still calls `same` [default: 2%]
    #[arg(long, value_name = "PERCENT", value_parser = share::parse_percent)]
    pub(super) margin: Option<f64>,
    /// Do without ptrace, for a program that is setuid or uses ptrace itself
    #[arg(long)]
    pub(super) no_trace: bool,
}

/// A program and its arguments.
type Words = Vec<OsString>;

/// One command with one placement: a single run, or an arm of a comparison.
pub(super) struct Variant {
    pub(super) name: String,
    pub(super) runtime: Runtime,
    words: Words,
    /// What `{threads}` stands for, if the flags say.
    threads: Option<usize>,
}

impl Stat {
    /// The variables `CORETALLY_*` are left to the program, which may use the library itself.
    pub(super) fn runtime(&self) -> Runtime {
        let runtime = Runtime::pinned().set_by("flag").ignore_env();
        match self.events.is_empty() {
            true => runtime,
            false => runtime.events(&self.events),
        }
    }

    pub(super) fn variants(&self) -> Result<Vec<Variant>> {
        let mut arms = self.arm_flags.arms()?;
        let commands = Vec::from_iter([&self.command].into_iter().chain(&self.versus));
        self.check(&arms, &commands)?;
        pin_for_remote_memory(&mut arms)?;
        let mut variants = Vec::new();
        for &words in &commands {
            let text = words.join(OsStr::new(" "));
            let text = (commands.len() > 1).then(|| text.to_string_lossy());
            for arm in &arms {
                let names = [text.as_deref().unwrap_or(""), &arm.name];
                let name = Vec::from_iter(names.into_iter().filter(|name| !name.is_empty()));
                variants.push(self.variant(name.join(", "), words, arm)?);
            }
        }
        Ok(variants)
    }

    fn variant(&self, name: String, words: &Words, arm: &Arm) -> Result<Variant> {
        let mut runtime = arm
            .threads
            .into_iter()
            .fold(self.runtime(), Runtime::threads);
        runtime = arm.memory.into_iter().fold(runtime, Runtime::memory);
        let mut threads = arm.threads;
        if let Some(pin) = &arm.pin {
            let machine = coretally::system::this_machine()?;
            threads = Some(machine.pinned_cpus(pin, threads)?.len());
            runtime = runtime.pin(pin.clone());
        }
        Ok(Variant {
            name,
            runtime,
            words: words.clone(),
            threads,
        })
    }

    fn check(&self, arms: &[Arm], commands: &[&Words]) -> Result<()> {
        let is_comparison = arms.len() * commands.len() > 1;
        let uses_count = placeholder::is_in(commands.iter().copied().flatten());
        let is_pinned = arms.iter().any(|arm| arm.pin.is_some());
        let lacks_count = uses_count
            && arms
                .iter()
                .any(|arm| arm.threads.is_none() && arm.pin.is_none());
        let problem = if !is_comparison && (self.budget.is_some() || self.margin.is_some()) {
            "--budget and --margin are for a comparison; repeat --threads, --pin or --memory, or \
             add --versus"
        } else if is_comparison && self.interval.is_some() {
            "a comparison has no timeline; leave --interval out, or make a single run"
        } else if arms[0].threads.is_some() && !is_pinned && !uses_count {
            "--threads would change nothing; write {threads} where the program takes its number of \
             threads, or add --pin compact to give it that many CPUs"
        } else if lacks_count && is_pinned {
            "with --pin none, {threads} has no value; add --threads"
        } else {
            if lacks_count {
                tell(
                    "note",
                    "{threads} is passed on as it is, because there is no --threads",
                );
            }
            return Ok(());
        };
        Err(wrong_usage(problem))
    }
}

impl Variant {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(self.fill_in(&self.words[0]));
        command.args(self.words[1..].iter().map(|word| self.fill_in(word)));
        command
    }

    pub(super) fn fill_in(&self, word: &OsStr) -> OsString {
        placeholder::fill_in(word, self.threads)
    }
}

/// Memory is remote only from some node. So if there is no pin, all arms run on the first node.
fn pin_for_remote_memory(arms: &mut [Arm]) -> Result<()> {
    if arms.iter().any(|arm| arm.pin.is_some())
        || arms.iter().all(|arm| arm.memory != Some(Memory::Remote))
    {
        return Ok(());
    }
    let cpus = coretally::system::this_machine()?.cpus;
    if cpus.iter().any(|cpu| cpu.node != cpus[0].node) {
        let pin: Pin = format!("node{}", cpus[0].node).parse()?;
        tell(
            "note",
            &format!("remote memory needs the threads on one node, so --pin is {pin}"),
        );
        arms.iter_mut().for_each(|arm| arm.pin = Some(pin.clone()));
    }
    Ok(())
}

/// Splits a command into words as a shell would, with its quotes but nothing else.
fn parse_words(text: &str) -> Result<Words> {
    let Some(words) = shlex::split(text) else {
        bail!("a quote is not closed");
    };
    ensure!(!words.is_empty(), "it names no program");
    let has_operator =
        text.contains(['|', '<', '>', ';', '&', '$']) && !text.contains(['\'', '"', '\\']);
    ensure!(
        !has_operator,
        "no shell reads it; for one, write \"sh -c '{text}'\""
    );
    Ok(words.into_iter().map(OsString::from).collect())
}

//! What the benchmarks share. A machine's speed drifts, so candidates take turns within one run,
//! and only their ratios are judged.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use coretally::internal::units::number;

/// Samples the candidates in turn, starting each round with the next one.
pub fn interleave<const N: usize>(
    rounds: usize,
    candidates: [&mut dyn FnMut() -> f64; N],
) -> [Samples; N] {
    let mut samples = [(); N].map(|()| Samples(Vec::new()));
    for round in 0..rounds {
        for turn in 0..N {
            let candidate = (round + turn) % N;
            samples[candidate].0.push(candidates[candidate]());
        }
    }
    samples
}

/// One candidate's samples, by round.
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// Not the minimum: under contention that is the round in which the other thread was away.
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    /// The median of the ratios within each round.
    pub fn over(&self, peer: &Self) -> f64 {
        Self(self.0.iter().zip(&peer.0).map(|(a, b)| a / b).collect()).median()
    }
}

/// What a figure should be.
#[derive(Clone, Copy)]
pub enum Goal {
    /// No more than this.
    AtMost(f64),
    /// No less than this.
    AtLeast(f64),
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(limit) => write!(f, "at most {limit}"),
            Self::AtLeast(limit) => write!(f, "at least {limit}"),
        }
    }
}

/// Prints a figure that has no goal, such as a peer's.
pub fn show(what: &str, value: f64, unit: &str) {
    println!("{what:<60} {:>9} {unit}", number(value));
}

/// Prints a figure with its goal, and whether it is met.
pub fn judge(what: &str, value: f64, unit: &str, goal: Goal) {
    let is_met = match goal {
        Goal::AtMost(limit) => value <= limit,
        Goal::AtLeast(limit) => value >= limit,
    };
    let verdict = if is_met { "met" } else { "MISSED" };
    show(what, value, &format!("{unit:<7} {verdict}: {goal}"));
}

/// The release build of the command, which `scripts/bench` puts beside the benchmarks.
pub fn coretally() -> Command {
    let this = std::env::current_exe().expect("the benchmark's own path");
    let folder = this
        .ancestors()
        .nth(2)
        .map(PathBuf::from)
        .unwrap_or_default();
    Command::new(folder.join("coretally"))
}

/// What a command prints. Panics if it fails.
pub fn output_of(command: &mut Command) -> String {
    let output = (command.output()).unwrap_or_else(|e| panic!("cannot run {command:?}: {e}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {errors}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

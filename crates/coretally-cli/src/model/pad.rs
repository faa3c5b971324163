//! `--pad`: runs the program again as if some of its fields had cache lines of their own.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use coretally_model::padding::Pad;
use coretally_model::views::lines::path;
use coretally_probe::protocol::{Outcome, Setup};
use coretally_trace::Holder;

use super::cargo::Program;
use super::line_names;
use crate::failure::wrong_usage;

const NEAR_NAMES: usize = 5;

// The doc comments of flags are `--help` texts, in which brackets are not links.
#[allow(rustdoc::broken_intra_doc_links)]
#[derive(clap::Args)]
pub(crate) struct PadFlags {
    /// Also predict the gain from giving this field a cache line of its own, such as
    /// Turnstile.left, or each element, such as 'Shard[_]'; may be repeated
    #[arg(long = "pad", global = true, value_name = "FIELD")]
    pub(crate) fields: Vec<String>,
}

impl PadFlags {
    /// The setup of the padded run, if one is wanted. `outcome` must not have its names yet.
    pub(crate) fn setup(
        &self,
        first: &Setup,
        outcome: &Outcome,
        program: &Program,
    ) -> Result<Option<Setup>> {
        if self.fields.is_empty() {
            return Ok(None);
        }
        let shared = line_names::holders(outcome, program)?;
        let mut pads = Vec::<Pad>::new();
        for typed in &self.fields {
            for holder in meant(typed, &shared)? {
                if !pads.contains(&holder.pad) {
                    pads.push(holder.pad.clone());
                }
            }
        }
        Ok(Some(Setup {
            pads,
            in_detail: false,
            ..first.clone()
        }))
    }
}

/// `shared` has the holders of each shared address. Of those that fit, the innermost is meant.
fn meant<'a>(typed: &str, shared: &'a [Vec<Holder>]) -> Result<Vec<&'a Holder>> {
    let is_meant = |holder: &&Holder| {
        let mut names = [&holder.path].into_iter().chain(&holder.as_field);
        names.any(|name| path::is_meant(typed, name))
    };
    let found = Vec::from_iter(
        shared
            .iter()
            .filter_map(|holders| holders.iter().rfind(is_meant)),
    );
    if !found.is_empty() {
        return Ok(found);
    }
    let names = shared
        .iter()
        .flatten()
        .map(|holder| path::brief(&path::general(&holder.path)));
    let fix = match nearest(typed, names.collect())[..] {
        [] => "this run has no shared data with a name, so leave --pad out".into(),
        ref near => format!("the nearest names are: {}", near.join(", ")),
    };
    Err(wrong_usage(format!(
        "cannot pad {typed:?}: no cache line that threads shared holds data of that name; {fix}"
    )))
}

/// The names that have the most pairs of letters in common with the typed one.
fn nearest(typed: &str, names: BTreeSet<String>) -> Vec<String> {
    let pairs = |text: &str| {
        let text = text.to_lowercase();
        BTreeSet::from_iter(text.chars().zip(text.chars().skip(1)))
    };
    let (typed, mut names) = (pairs(typed), Vec::from_iter(names));
    names.sort_by_cached_key(|name| {
        (
            Reverse(pairs(name).intersection(&typed).count()),
            name.len(),
        )
    });
    names.truncate(NEAR_NAMES);
    names
}

//! Says how to remove the contention of a group of lines.

use std::collections::BTreeSet;

use coretally_core::id_list;
use coretally_model::views::lines::{Group, Layout, Part, Sharing, path};

use super::groups::code_of;

const PADDING: &str = "as with crossbeam's CachePadded or C's alignas(128)";
/// A list of parts, or of flags, has at most this many.
const USUAL_PARTS: usize = 3;
/// Sharing is mostly true if there is this many times as much of that as of false sharing.
const MOSTLY: u64 = 3;

/// `can_predict` is whether the lines come from a modelled run, which takes `--pad`.
pub(super) fn of(group: &Group, can_predict: bool) -> String {
    let share_less = "Give each thread its own copy, or update it less often";
    let pad = || {
        let flags = flags(group).filter(|_| can_predict);
        let predict = flags.map(|flags| format!(" To predict the gain, add {flags}."));
        format!("{}, {PADDING}.{}", fix(group), predict.unwrap_or_default())
    };
    let is_mostly_true = group.true_sharing / MOSTLY > group.false_sharing;
    match group.sharing {
        _ if group.layout == Layout::Lock => {
            "This is a lock and its own data, so padding won't help. Take the lock less often, or \
             split its data among more locks."
                .into()
        }
        Sharing::False => pad(),
        Sharing::Both
            if group.layout == Layout::Unknown && group.true_sharing > group.false_sharing =>
        {
            format!("Mostly they use the same bytes, so padding won't help much. {share_less}.")
        }
        Sharing::Both if !is_mostly_true => format!(
            "{} That leaves the true sharing, where they use the same bytes. {share_less}.",
            pad()
        ),
        sharing if sharing == Sharing::Both || has_separate_writers(&group.parts) => format!(
            "Mostly they use the same bytes. {share_less}. Padding can also gain a little. {}",
            pad()
        ),
        _ => format!("They use the same bytes, so padding won't help. {share_less}."),
    }
}

/// Whether two parts have no writer in common. Each then waits for the other's transfers too.
fn has_separate_writers(parts: &[Part]) -> bool {
    let written = || {
        parts
            .iter()
            .map(|part| &part.writers)
            .filter(|cpus| cpus.len() > 1)
    };
    written().any(|ones| written().any(|others| ones.iter().all(|cpu| !others.contains(cpu))))
}

fn fix(group: &Group) -> String {
    let parts = &group.parts;
    match (group.layout, parts.first()) {
        (Layout::Fields, _) => format!(
            "These are fields of one value. Move apart: {}. Give each a line of its own",
            by_writers(parts)
        ),
        (Layout::Elements, Some(first)) => format!(
            "These are neighbouring elements of an array: {}. Give each element a line of its own",
            with_maker(first)
        ),
        (Layout::Separate, _) => {
            let kind = match parts.iter().all(|part| part.allocated_at.is_some()) {
                true => "allocations",
                false => "variables or allocations",
            };
            let each = distinct(parts.iter().map(with_maker));
            let several = if each.len() == 1 { "each is " } else { "" };
            format!(
                "These are separate {kind} that happen to be neighbours: {several}{}. Align the type \
                 of each that is written to a line",
                first_few(&each, "; ")
            )
        }
        _ => "Give what each thread writes a line of its own".into(),
    }
}

fn name(part: &Part) -> String {
    match part.name.is_empty() {
        true => "(unnamed)".into(),
        false => path::brief(&part.name),
    }
}

fn with_maker(part: &Part) -> String {
    match &part.allocated_at {
        Some(code) if !part.name.starts_with("(heap") => {
            format!(
                "{}, made at {}",
                name(part),
                code_of(code, part.allocated_by.as_ref())
            )
        }
        _ => name(part),
    }
}

/// Parts can stay together if nobody writes them, or if one CPU alone does.
fn clusters(parts: &[Part]) -> Vec<Vec<&Part>> {
    let mut clusters = Vec::<Vec<&Part>>::new();
    for part in parts {
        let is_alike =
            |others: &&mut Vec<&Part>| part.writers.len() < 2 && others[0].writers == part.writers;
        match clusters.iter_mut().find(is_alike) {
            Some(others) => others.push(part),
            None => clusters.push(vec![part]),
        }
    }
    clusters
}

fn by_writers(parts: &[Part]) -> String {
    let describe = |cluster: &Vec<&Part>| {
        let names = first_few(&distinct(cluster.iter().map(|part| name(part))), ", ");
        match &cluster[0].writers[..] {
            [] => format!("{names} (only read)"),
            cpus @ ([_] | [_, _]) => {
                format!("{names} (written by CPU {})", id_list(cpus.iter().copied()))
            }
            cpus => format!("{names} (written by {} CPUs)", cpus.len()),
        }
    };
    first_few(&Vec::from_iter(clusters(parts).iter().map(describe)), "; ")
}

/// The flags that pad each written part.
fn flags(group: &Group) -> Option<String> {
    let is_known = |part: &&Part| !part.name.is_empty() && !part.name.starts_with("(stack");
    let written = group.parts.iter().filter(|part| !part.writers.is_empty());
    let names = distinct(written.filter(is_known).map(name));
    let flags = names.iter().flat_map(|name| shlex::try_quote(name));
    let flags = Vec::from_iter(flags.take(USUAL_PARTS).map(|name| format!("--pad {name}")));
    (!flags.is_empty()).then(|| flags.join(" "))
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}

fn first_few(texts: &[String], separator: &str) -> String {
    match texts.split_at_checked(USUAL_PARTS) {
        Some((shown, more @ [_, ..])) => {
            format!("{} and {} more", shown.join(separator), more.len())
        }
        _ => texts.join(separator),
    }
}

//! Contended lines grouped by field, with the totals first and advice for each group.

use std::cmp::Reverse;

use coretally_core::id_list;
use coretally_core::text::{Outline, Section, Table};
use coretally_core::units::{count, counted};
use coretally_model::views::Name;
use coretally_model::views::lines::{ByField, Group, LinesReport, Member, Sharing, path};
use coretally_trace::{brief_source, is_standard_source};

use super::totals::Totals;
use super::{advice, possible};
use crate::documents::views::cells::brief;

const USUAL_MEMBERS: usize = 6;
const USUAL_OFFSETS: usize = 4;

/// Adds the totals, up to `most` groups, and the sharing that another run could have.
pub(crate) fn add(
    outline: &mut Outline,
    report: &LinesReport,
    totals: impl Into<Totals>,
    most: usize,
) {
    let (totals, by_field) = (totals.into(), report.by_field());
    let major = major(&by_field, totals);
    outline.heading("Contended lines");
    outline.text(totals.sentence(!major.is_empty()));
    if major.len() > most {
        let all = counted(major.len(), "group");
        outline.text(format!(
            "{most} of {all} shown; `coretally lines --all` shows all of a saved run."
        ));
    }
    for (at, group) in major.iter().take(most).enumerate() {
        let kind = match group.sharing {
            Sharing::False => format!("False sharing: {}", totals.amount(group.false_sharing)),
            Sharing::Both => format!(
                "False sharing: {}; true: {}",
                totals.amount(group.false_sharing),
                totals.amount(group.true_sharing)
            ),
            _ => format!("True sharing: {}", totals.amount(group.true_sharing)),
        };
        let lines = counted(group.lines as usize, "line");
        outline.section(section(report, at), format!("{kind}, in {lines}"));
        outline.table(members(group));
        let is_modelled = matches!(totals, Totals::Reloads { .. });
        outline.text(users(group, is_modelled) + " " + &advice::of(group, is_modelled));
    }
    possible::add(outline, &report.possible, &major);
}

/// The groups that stand out: the largest, then those with false sharing, which is easier to fix.
pub(super) fn major(by_field: &ByField, totals: Totals) -> Vec<&Group> {
    let mut major = Vec::from_iter(
        by_field
            .groups
            .iter()
            .filter(|group| totals.stands_out(group)),
    );
    if let Some(rest) = major.get_mut(1..) {
        rest.sort_by_key(|group| Reverse(group.sharing != Sharing::True));
    }
    major
}

/// The key of a group's section. The lower keys are those of the lines.
pub(super) fn section(report: &LinesReport, group: usize) -> Section {
    Section::Item(report.lines.len() + group)
}

fn members(group: &Group) -> Table {
    let mut table = Table::new(["data", "offset", "loads", "stores", "from"]).with_words([4]);
    // Even a rare writer matters, and so does the one rare reader of a busy writer's line.
    let least = group
        .members
        .first()
        .map_or(0, |first| first.loads.saturating_add(first.stores) / 10);
    let is_alone = group
        .members
        .first()
        .is_some_and(|first| first.offsets.len() == 1);
    let matters = |(at, member): &(usize, &Member)| {
        member.stores > 0 || member.loads > least || (*at == 1 && is_alone)
    };
    let shown = group
        .members
        .iter()
        .enumerate()
        .filter(matters)
        .take(USUAL_MEMBERS);
    let mut members = Vec::from_iter(shown.map(|(_, member)| member));
    members.sort_by_key(|member| member.offsets.first());
    for member in &members {
        let offsets = member
            .offsets
            .iter()
            .take(USUAL_OFFSETS)
            .map(u32::to_string);
        let more = (member.offsets.len() > USUAL_OFFSETS).then(|| "…".into());
        table.row([
            member
                .data
                .as_deref()
                .map_or("(unnamed)".into(), path::brief),
            Vec::from_iter(offsets.chain(more)).join(","),
            count(member.loads),
            count(member.stores),
            code_of(&member.code, member.caller.as_ref()),
        ]);
    }
    // The offsets matter least, and each line's own table has them too.
    if !table.fits() {
        table.rows.iter_mut().for_each(|row| row[1].clear());
    }
    // Next goes the file in a library, which leaves the crate's name.
    if !table.clone().without_empty_columns().fits() {
        for (row, member) in table.rows.iter_mut().zip(members) {
            if let (Some(caller), Some((package, _))) =
                (&member.caller, place(&member.code).split_once(' '))
                && row[4].contains(", via ")
                && member.code.line.is_some()
            {
                row[4] = format!("{}, via {package}", place(caller));
            }
        }
    }
    table.without_empty_columns()
}

/// The place in the user's own code, followed by the line in a dependency if there is one.
pub(super) fn code_of(code: &Name, caller: Option<&Name>) -> String {
    match caller {
        // The compiler gives no line to an instruction that it has made from several.
        Some(caller)
            if code
                .file
                .as_ref()
                .is_some_and(|file| code.line.is_none() || is_standard_source(file)) =>
        {
            place(caller)
        }
        Some(caller) => format!("{}, via {}", place(caller), place(code)),
        None => place(code),
    }
}

/// A file and a line, or else a symbol. A file of a library is preceded by its crate.
pub(crate) fn place(code: &Name) -> String {
    match code.location().filter(|_| code.line.is_some()) {
        Some(path) => brief_source(&path),
        None => brief(&code.to_string()),
    }
}

fn users(group: &Group, is_modelled: bool) -> String {
    if is_modelled {
        return format!(
            "Used by {}, with {} transfers across chips and {} within one.",
            counted(group.users, "CPU"),
            count(group.remote_transfers),
            count(group.local_transfers)
        );
    }
    let noun = if group.chips.len() == 1 {
        "chip"
    } else {
        "chips"
    };
    format!(
        "Used by {} on {noun} {}.",
        counted(group.users, "thread"),
        id_list(group.chips.iter().copied())
    )
}

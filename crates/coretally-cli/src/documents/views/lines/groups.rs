//! Contended lines grouped by field, with the totals first and advice for each group.

use std::cmp::Reverse;
use std::collections::BTreeMap;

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
/// This many of those rows go to writers first, however many readers are busier.
const USUAL_WRITERS: usize = 4;
/// False sharing is easier to fix, so it ranks like this many times as much true sharing.
const FALSE_WEIGHT: u64 = 10;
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

/// The groups that stand out: the largest, then those that are most worth fixing.
pub(super) fn major(by_field: &ByField, totals: Totals) -> Vec<&Group> {
    let mut major = Vec::from_iter(
        by_field
            .groups
            .iter()
            .filter(|group| totals.stands_out(group)),
    );
    if let Some(rest) = major.get_mut(1..) {
        rest.sort_by_key(|group| {
            let weighted = group.false_sharing.saturating_mul(FALSE_WEIGHT);
            Reverse(weighted.saturating_add(group.true_sharing))
        });
    }
    major
}

/// The key of a group's section. The lower keys are those of the lines.
pub(super) fn section(report: &LinesReport, group: usize) -> Section {
    Section::Item(report.lines.len() + group)
}

/// In order of offset.
fn main_members(group: &Group) -> Vec<&Member> {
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
    let mattering = || group.members.iter().enumerate().filter(matters);
    let writers = mattering().filter(|(_, member)| member.stores > 0);
    let mut shown = BTreeMap::from_iter(writers.take(USUAL_WRITERS));
    for (at, member) in mattering() {
        if shown.len() < USUAL_MEMBERS {
            shown.insert(at, member);
        }
    }
    let mut members = Vec::from_iter(shown.into_values());
    members.sort_by_key(|member| member.offsets.first());
    members
}

fn members(group: &Group) -> Table {
    let mut table = Table::new(["data", "offset", "loads", "stores", "from"]).with_words([4]);
    let members = main_members(group);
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

#[cfg(test)]
mod tests {
    use coretally_model::views::Address;
    use coretally_model::views::lines::{Layout, Reloads};

    use super::*;

    fn group(false_sharing: u64, true_sharing: u64) -> Group {
        Group {
            lines: 1,
            busiest: Address(0),
            true_sharing,
            false_sharing,
            local_transfers: false_sharing + true_sharing,
            remote_transfers: 0,
            sharing: Sharing::Both,
            layout: Layout::Unknown,
            parts: Vec::new(),
            members: Vec::new(),
            users: 2,
            chips: Vec::new(),
        }
    }

    #[test]
    fn busy_readers_do_not_hide_the_writer() {
        let member = |offset: u32| Member {
            data: None,
            code: Address(0).into(),
            caller: None,
            offsets: [offset].into(),
            loads: if offset < 9 { 1_000 } else { 0 },
            stores: (offset == 9).into(),
        };
        let mut group = group(1, 0);
        group.members.extend((0..10).map(member));
        let shown = main_members(&group).into_iter().flat_map(|m| &m.offsets);
        assert_eq!(Vec::from_iter(shown.copied()), [0, 1, 2, 3, 4, 9]);
    }

    #[test]
    fn a_little_false_sharing_does_not_outrank_much_true_sharing() {
        let sizes = [(0, 90_000), (0, 70_000), (20_000, 0), (2_000, 0)];
        let by_field = ByField {
            groups: sizes
                .map(|(false_one, true_one)| group(false_one, true_one))
                .into(),
            ..ByField::default()
        };
        let totals = Totals::Reloads {
            all: Reloads::default(),
            start_up_transfers: 16,
            waiting: None,
        };
        let order = major(&by_field, totals).into_iter().map(Group::contention);
        assert_eq!(Vec::from_iter(order), [90_000, 20_000, 70_000, 2_000]);
    }
}

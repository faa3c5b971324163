//! Names the data and the code of shared lines, and works out what follows from those names.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use coretally_model::views::lines::{Cause, Line, LinesReport, Pair, PossibleSharing, path};
use coretally_model::views::{Address, Owner, OwnerId};
use coretally_probe::protocol::Outcome;
use coretally_trace::{Fields, Holder, NamedData, Names};

use super::cargo::Program;
use super::naming::names;

/// Possible sharing is reported if it would slow down this share of all accesses.
const LEAST_SHARE: f64 = 0.01;
const MAX_POSSIBLE: usize = 16;

/// Names the shared lines of each part of a run.
pub(crate) fn name_all(outcome: &mut Outcome, program: &Program) -> Result<()> {
    let mut names = names(outcome, program);
    let Outcome {
        lines,
        parts,
        owners,
        load_bias,
        ..
    } = outcome;
    let mut reports = Vec::from_iter(parts.iter_mut().map(|part| &mut part.lines).chain([lines]));
    // Reading the debug information takes a while.
    if reports.iter().all(|report| report.owned().next().is_none()) {
        return Ok(());
    }
    Ok(Fields::with(
        &program.path,
        *load_bias,
        owners.values(),
        |fields| {
            let mut namer = Namer::new(fields, &mut names, owners);
            reports
                .iter_mut()
                .for_each(|report| namer.name_lines(report));
        },
    )?)
}

/// For each shared address of a run that has no names yet, the values and fields that hold it.
pub(super) fn holders(outcome: &Outcome, program: &Program) -> Result<Vec<Vec<Holder>>> {
    let (mut names, owners) = (names(outcome, program), &outcome.owners);
    let reports = outcome
        .parts
        .iter()
        .map(|part| &part.lines)
        .chain([&outcome.lines]);
    let shared = BTreeSet::from_iter(reports.flat_map(LinesReport::owned));
    Ok(Fields::with(
        &program.path,
        outcome.load_bias,
        owners.values(),
        |fields| {
            let mut namer = Namer::new(fields, &mut names, owners);
            Vec::from_iter(
                shared
                    .into_iter()
                    .map(|(at, owner)| namer.data(at, owner).holders.clone()),
            )
        },
    )?)
}

/// Looks up each address of a run once.
struct Namer<'a, 'p> {
    fields: &'a Fields<'p>,
    names: &'a mut Names,
    owners: &'a BTreeMap<OwnerId, Owner>,
    known: BTreeMap<(Address, Option<OwnerId>), NamedData>,
}

impl<'a, 'p> Namer<'a, 'p> {
    fn new(
        fields: &'a Fields<'p>,
        names: &'a mut Names,
        owners: &'a BTreeMap<OwnerId, Owner>,
    ) -> Self {
        let known = BTreeMap::new();
        Self {
            fields,
            names,
            owners,
            known,
        }
    }

    fn data(&mut self, address: Address, owner: Option<OwnerId>) -> &NamedData {
        self.known.entry((address, owner)).or_insert_with(|| {
            let owner = owner.and_then(|id| self.owners.get(&id));
            self.fields.describe(address, owner, self.names)
        })
    }

    /// Names every site of a report, and then adds up its sharing by field.
    fn name_lines(&mut self, report: &mut LinesReport) {
        report
            .lines
            .iter_mut()
            .for_each(|line| self.name_line(line));
        report.count_locks_as_true_sharing();
        report.keep_totals();
        report.possible = self.possible(&std::mem::take(&mut report.pairs), report.line_size);
    }

    fn name_line(&mut self, line: &mut Line) {
        for site in &mut line.sites {
            let data = self.data(site.data.address, site.owner);
            (site.data, site.object, site.lock) =
                (data.name.clone(), data.object, data.lock.clone());
            site.allocated_at = data.allocated_at.clone();
            site.allocated_by = data.allocated_by.clone();
        }
        line.merge_sites_by_name();
        for site in &mut line.sites {
            site.code = self.names.name(None, site.code.address);
            let stack = [site.code.address.0]
                .into_iter()
                .chain(std::mem::take(&mut site.calls));
            let caller = self.names.own_code(stack);
            site.caller = caller.filter(|caller| caller.location() != site.code.location());
        }
    }

    /// Adds up the pairs of neighbours by their names.
    fn possible(&mut self, pairs: &[Pair], line_size: u32) -> Vec<PossibleSharing> {
        let mut by_names = BTreeMap::new();
        for pair in pairs {
            let sides = pair
                .sides
                .map(|(address, owner)| self.data(address, owner).clone());
            let Some(cause) = cause(pair, &sides, line_size) else {
                continue;
            };
            let [written, other] = sides.map(|side| side.name);
            let mut names =
                [&written, &other].map(|name| name.symbol.as_deref().map(path::general));
            names.sort();
            let share = 0.0;
            let new = PossibleSharing {
                cause,
                written,
                other,
                share,
            };
            by_names.entry((cause, names)).or_insert(new).share += pair.share;
        }
        let mut possible = Vec::from_iter(by_names.into_values());
        possible.retain(|sharing| sharing.share >= LEAST_SHARE);
        possible.sort_by(|a, b| b.share.total_cmp(&a.share));
        possible.truncate(MAX_POSSIBLE);
        possible
    }
}

/// Data of an unknown type may be aligned to anything, so it is taken to stay where it is.
fn cause(pair: &Pair, [one, other]: &[NamedData; 2], line_size: u32) -> Option<Cause> {
    let is_one_lock = one.lock.is_some() && (&one.lock, one.object) == (&other.lock, other.object);
    let alignments = [one, other].map(|side| side.alignment.unwrap_or(u64::MAX));
    pair.cause(alignments[0].max(alignments[1]), line_size)
        .filter(|_| !is_one_lock)
}

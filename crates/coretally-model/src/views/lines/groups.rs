//! Groups the lines that hold the same fields, because one change to the program fixes them all.

use super::layout::{self, Layout, Part};
use super::{Counts, Line, LinesReport, Reloads, Sharing, Site, path};
use crate::views::{Address, Name};
use coretally_core::ChipId;
use coretally_core::call_tree::without_folders;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A group keeps this many of its members.
const KEPT_MEMBERS: usize = 32;

/// Lines that are contended for the same data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// How many lines it has.
    pub lines: u64,
    /// The line with the most false sharing, or else the most true sharing.
    pub busiest: Address,
    /// The samples or reloads that show true sharing.
    pub true_sharing: u64,
    /// Those that show false sharing.
    pub false_sharing: u64,
    /// The transfers of its lines within a chip.
    #[serde(deserialize_with = "crate::views::zero_if_null")]
    pub local_transfers: u64,
    /// Those between chips.
    #[serde(deserialize_with = "crate::views::zero_if_null")]
    pub remote_transfers: u64,
    /// The verdict on all its lines together.
    pub sharing: Sharing,
    /// Why the data lies together, in the busiest line that tells.
    pub layout: Layout,
    /// The parts of that line.
    pub parts: Vec<Part>,
    /// Its fields and their code, with the most accesses first.
    pub members: Vec<Member>,
    /// How many threads used it, if a timer saw them, and otherwise how many CPUs.
    pub users: usize,
    /// The chips on which a timer saw those threads.
    pub chips: Vec<ChipId>,
}

/// One field of a group, as one place in the code uses it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The field's name, with `[_]` for any index.
    pub data: Option<String>,
    /// The instruction.
    pub code: Name,
    /// The call in the user's own code that led to the instruction, if that is in a library.
    pub caller: Option<Name>,
    /// Its offsets in the lines.
    pub offsets: BTreeSet<u32>,
    /// Its loads.
    pub loads: u64,
    /// Its stores.
    pub stores: u64,
}

/// What the stores to one field cost. A line's counts are divided among its fields by their stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct FieldTotals {
    pub transfers: f64,
    pub true_sharing: f64,
    pub false_sharing: f64,
}

/// The sharing in all lines of a report. It stays whole when lines are dropped from the list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ByField {
    /// With the most contention first.
    pub groups: Vec<Group>,
    /// By a name that has no address and no line number, and so outlasts an edit.
    pub fields: BTreeMap<String, FieldTotals>,
}

impl FieldTotals {
    /// These counts as totals.
    pub fn new(transfers: u64, reloads: Reloads) -> Self {
        Self {
            transfers: transfers as f64,
            true_sharing: reloads.true_sharing as f64,
            false_sharing: reloads.false_sharing as f64,
        }
    }

    /// Adds a multiple of other totals.
    pub fn add(&mut self, other: Self, factor: f64) {
        self.transfers += other.transfers * factor;
        self.true_sharing += other.true_sharing * factor;
        self.false_sharing += other.false_sharing * factor;
    }
}

impl Group {
    /// The samples or reloads that show either kind of sharing.
    pub fn contention(&self) -> u64 {
        self.true_sharing.saturating_add(self.false_sharing)
    }

    /// Local and remote transfers.
    pub fn transfers(&self) -> u64 {
        self.local_transfers.saturating_add(self.remote_transfers)
    }
}

impl LinesReport {
    /// The sharing by field. The sites must have their names.
    pub fn by_field(&self) -> Cow<'_, ByField> {
        let work_out = || ByField {
            groups: groups(&self.lines),
            fields: fields(&self.lines),
        };
        let kept = self.by_field.as_ref();
        kept.map_or_else(|| Cow::Owned(work_out()), Cow::Borrowed)
    }

    /// Keeps the totals and the sharing by field, so that lines can be dropped.
    pub fn keep_totals(&mut self) {
        self.by_field = Some(self.by_field().into_owned());
        if self.summary.samples.is_none() {
            self.summary.reloads = Some(self.reloads());
        }
    }

    /// The reloads of all lines.
    pub fn reloads(&self) -> Reloads {
        let of_lines = || self.lines.iter().map(Line::all_reloads).sum();
        self.summary.reloads.unwrap_or_else(of_lines)
    }
}

/// Lines belong together if they have a written field in common. What else lies beside that varies.
fn groups(lines: &[Line]) -> Vec<Group> {
    let mut alike = Vec::<(BTreeSet<String>, BTreeSet<usize>)>::new();
    for (at, line) in lines.iter().enumerate() {
        let label = |site| match (field(site), maker(site)) {
            (Some(field), Some(maker)) => format!("{field} {}", place(maker)),
            (field, _) => field.unwrap_or_else(|| place(user(site))),
        };
        let own = BTreeSet::from_iter(written(line).map(label));
        let mut joined = (own.clone(), BTreeSet::from([at]));
        for (labels, members) in alike.extract_if(.., |(labels, _)| !labels.is_disjoint(&own)) {
            joined.0.extend(labels);
            joined.1.extend(members);
        }
        alike.push(joined);
    }
    let members = alike
        .iter()
        .map(|(_, members)| members.iter().map(|&at| &lines[at]).collect());
    let mut groups = Vec::from_iter(members.map(group));
    groups.retain(|group| group.contention() > 0);
    groups.sort_by_key(|group| Reverse(group.contention()));
    groups
}

fn group(mut lines: Vec<&Line>) -> Group {
    lines.sort_by_key(|line| Reverse((line.all_reloads().false_sharing, line.contention())));
    let total = |of: fn(&Line) -> u64| {
        let each = lines.iter().map(|line| of(line));
        each.fold(0, u64::saturating_add)
    };
    let reloads: Reloads = lines.iter().map(|line| line.all_reloads()).sum();
    let mut layouts = lines.iter().map(|line| layout::of(line));
    // A line with one lock has no false sharing, and so does not explain a group that has.
    let is_true = reloads.verdict() == Sharing::True;
    let known = layouts
        .find(|&(layout, _)| layout != Layout::Unknown && (is_true || layout != Layout::Lock));
    let (layout, parts) = known.unwrap_or((Layout::Unknown, Vec::new()));
    let samples = || lines.iter().flat_map(|line| &line.samples);
    let threads = BTreeSet::from_iter(samples().flat_map(|line| &line.threads));
    let sites = lines.iter().flat_map(|line| line.major_sites());
    let cpus = BTreeSet::from_iter(sites.flat_map(Site::cpus));
    let chips = BTreeSet::from_iter(samples().flat_map(|line| line.chips.iter().copied()));
    Group {
        lines: total(|line| line.others().lines.saturating_add(1)),
        busiest: lines[0].address,
        true_sharing: reloads.true_sharing,
        false_sharing: reloads.false_sharing,
        local_transfers: total(|line| line.all_transfers()[0]),
        remote_transfers: total(|line| line.all_transfers()[1]),
        sharing: reloads.verdict(),
        layout,
        parts,
        members: members(&lines),
        users: if threads.is_empty() {
            cpus.len()
        } else {
            threads.len()
        },
        chips: chips.into_iter().collect(),
    }
}

fn members(lines: &[&Line]) -> Vec<Member> {
    let mut members = BTreeMap::new();
    for line in lines {
        // The accesses that have no site are taken to be spread like those that have.
        let factor = |of: fn(&Counts) -> u64, others: u64| {
            let seen: f64 = line.sites.iter().map(|site| of(&site.counts) as f64).sum();
            (of(&line.counts) as f64 + others as f64) / seen.max(1.0)
        };
        let loads = factor(|counts| counts.loads, line.others().loads);
        let stores = factor(|counts| counts.stores, line.others().stores);
        let scaled = |count: u64, factor: f64| (count as f64 * factor).round() as u64;
        let mut sites = Vec::from_iter(line.major_sites());
        sites.sort_by_key(|site| Reverse(site.counts.accesses()));
        for site in sites {
            let member = members.entry((field(site), place(user(site))));
            let member = member.or_insert_with(|| Member {
                data: field(site),
                code: site.code.clone(),
                caller: site.caller.clone(),
                offsets: BTreeSet::new(),
                loads: 0,
                stores: 0,
            });
            member.offsets.insert(site.offset);
            member.loads = member
                .loads
                .saturating_add(scaled(site.counts.loads, loads));
            member.stores = member
                .stores
                .saturating_add(scaled(site.counts.stores, stores));
        }
    }
    let mut members = Vec::from_iter(members.into_values());
    members.sort_by_key(|member| Reverse(member.loads.saturating_add(member.stores)));
    members.truncate(KEPT_MEMBERS);
    members
}

fn fields(lines: &[Line]) -> BTreeMap<String, FieldTotals> {
    let mut fields = BTreeMap::<_, FieldTotals>::new();
    for line in lines.iter().filter(|line| line.samples.is_none()) {
        let stores: f64 = written(line).map(|site| site.counts.stores as f64).sum();
        let [local, remote] = line.all_transfers();
        let totals = FieldTotals::new(local.saturating_add(remote), line.all_reloads());
        for site in written(line).filter(|site| site.counts.stores > 0) {
            let share = site.counts.stores as f64 / stores;
            fields
                .entry(lasting_name(site))
                .or_default()
                .add(totals, share);
        }
    }
    fields
}

fn written(line: &Line) -> impl Iterator<Item = &Site> {
    let is_written = line.major_sites().any(|site| site.counts.stores > 0);
    line.major_sites()
        .filter(move |site| site.counts.stores > 0 || !is_written)
}

fn field(site: &Site) -> Option<String> {
    site.data.symbol.as_deref().map(path::general)
}

fn user(site: &Site) -> &Name {
    site.caller.as_ref().unwrap_or(&site.code)
}

/// Where the data was allocated, if its name is that of a type which any code may use.
fn maker(site: &Site) -> Option<&Name> {
    let name = site.data.symbol.as_deref()?;
    let has_field = path::steps(name)[1..]
        .iter()
        .any(|step| step.starts_with('.'));
    let is_common = (!has_field && !name.starts_with("(heap")) || name.starts_with("Arc<");
    site.allocated_at.as_ref().filter(|_| is_common)
}

fn place(code: &Name) -> String {
    let place = code.location().filter(|_| code.line.is_some());
    let place = place.or_else(|| code.symbol.clone());
    place.unwrap_or_else(|| code.address.to_string())
}

fn lasting_name(site: &Site) -> String {
    let file = |code: &Name| Some(without_folders(code.file.as_ref()?).to_owned());
    let Some(field) = field(site).map(|field| path::brief(&field)) else {
        let code = file(user(site)).or_else(|| site.code.symbol.clone());
        return format!(
            "(unnamed, written in {})",
            code.as_deref().unwrap_or("unknown code")
        );
    };
    match (field.rsplit_once(':'), maker(site).and_then(file)) {
        (Some((without_line, _)), _) if field.starts_with("(heap") => format!("{without_line})"),
        (_, Some(file)) => format!("{field}, made in {file}"),
        _ => field,
    }
}

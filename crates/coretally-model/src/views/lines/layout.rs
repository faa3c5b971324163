//! Works out why the data in a line lies together, and which parts of it to move apart.

use super::{Line, Object, Sharing, Site, path};
use crate::views::Name;
use coretally_core::CpuId;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A part that is only read is minor if it has less than one in this many of the busiest part's
/// accesses.
const MINOR_BELOW_ONE_IN: u64 = 20;

/// Why data lies in one line. Each needs a different fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// They are fields of one value.
    Fields,
    /// They are elements of one array.
    Elements,
    /// They are separate variables or allocations.
    Separate,
    /// They are a lock and the data that it guards, which belong together.
    Lock,
    /// The debug information does not say.
    Unknown,
}

/// A field, an element or a whole value that shares a line with others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// Its name, with `[_]` for any index.
    pub name: String,
    /// The CPUs that write it.
    pub writers: Vec<CpuId>,
    /// The code that allocated it, if it is on the heap.
    pub allocated_at: Option<Name>,
    /// The call in the user's own code that led there, if that code is in a library.
    pub allocated_by: Option<Name>,
}

type Sites<'a> = Vec<&'a Site>;

/// What it takes for a part to count as contending with the busiest one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// It is not minor, and other CPUs use it.
    OtherCpus,
    /// It is not minor.
    Busy,
    /// It lies beside that.
    Beside,
}

/// The layout of a line, and its parts in order of offset.
pub(super) fn of(line: &Line) -> (Layout, Vec<Part>) {
    if line.is_one_lock() {
        return (Layout::Lock, Vec::new());
    }
    let strongest_first = [Evidence::OtherCpus, Evidence::Busy, Evidence::Beside];
    let found = strongest_first
        .into_iter()
        .find_map(|needed| search(line, needed));
    found.unwrap_or((Layout::Unknown, Vec::new()))
}

/// Follows the busiest data inwards from its whole value, until something else lies beside it.
fn search(line: &Line, needed: Evidence) -> Option<(Layout, Vec<Part>)> {
    let mut sites = Vec::from_iter(line.major_sites());
    let all = BTreeSet::from_iter(sites.iter().filter_map(|site| site.object));
    let objects = split(&sites, |site| Some(outermost(site.object?, &all)));
    if let Some((busiest, rivals)) = rivals(objects, needed) {
        if rivals.len() > 1 {
            let layout = match is_array(&rivals[0], &rivals[1], &all) {
                true => Layout::Elements,
                false => Layout::Separate,
            };
            let whole = |sites: &Sites| part(sites, &steps(line, sites[0]), 0);
            return Some((layout, rivals.iter().map(whole).collect()));
        }
        sites = busiest;
    }
    for depth in 0.. {
        let parts = split(&sites, |site| steps(line, site).get(depth).copied());
        let (busiest, rivals) = rivals(parts, needed)?;
        if rivals.len() > 1 {
            let layout = match depth {
                0 if all.is_empty() => return None,
                1.. if steps(line, busiest[0])[depth].starts_with('[') => Layout::Elements,
                _ => Layout::Fields,
            };
            let part = |sites: &Sites| part(sites, &steps(line, sites[0]), depth);
            return Some((layout, rivals.iter().map(part).collect()));
        }
        sites = busiest;
    }
    None
}

/// A lock and its data are one part, unless the threads share no bytes, and so not the lock either.
fn steps<'a>(line: &Line, site: &'a Site) -> Vec<&'a str> {
    let lock = site
        .lock
        .as_ref()
        .filter(|_| line.sharing != Sharing::False);
    let name = lock.or(site.data.symbol.as_ref());
    name.map_or(Vec::new(), |name| path::steps(name))
}

fn split<'a, K: Ord>(sites: &Sites<'a>, key: impl Fn(&'a Site) -> Option<K>) -> Vec<Sites<'a>> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for (key, site) in sites.iter().filter_map(|&site| Some((key(site)?, site))) {
        parts.entry(key).or_default().push(site);
    }
    parts.into_values().collect()
}

/// The part that is written most, and all parts that contend with it, itself included.
fn rivals(mut parts: Vec<Sites>, needed: Evidence) -> Option<(Sites, Vec<Sites>)> {
    let weight = |sites: &Sites| {
        sites.iter().fold((0_u64, 0_u64), |(stores, all), site| {
            let counts = &site.counts;
            (
                stores.saturating_add(counts.stores),
                all.saturating_add(counts.accesses()),
            )
        })
    };
    let busiest = parts.iter().max_by_key(|part| weight(part))?.clone();
    let least = weight(&busiest).1 / MINOR_BELOW_ONE_IN;
    let cpus = |part: &Sites| BTreeSet::from_iter(part.iter().flat_map(|site| site.cpus()));
    // Data at the same offset lay there at another time.
    let is_beside = |part: &Sites| {
        let is_taken = |site: &&Site| busiest.iter().any(|own| own.offset == site.offset);
        !part.iter().any(is_taken)
    };
    parts.retain(|part| {
        let (stores, accesses) = weight(part);
        let is_busy = stores > 0 || accesses >= least;
        let is_enough = match needed {
            Evidence::OtherCpus => is_busy && cpus(part) != cpus(&busiest),
            Evidence::Busy => is_busy,
            Evidence::Beside => true,
        };
        *part == busiest || (is_beside(part) && is_enough)
    });
    parts.sort_by_key(|part| part.iter().map(|site| site.offset).min());
    Some((busiest, parts))
}

fn end(object: &Object) -> u64 {
    object.address.0.saturating_add(object.size)
}

/// A value may have been reached through a pointer to one of its own fields.
fn outermost(own: Object, all: &BTreeSet<Object>) -> Object {
    let holds = |outer: &&Object| outer.address <= own.address && end(&own) <= end(outer);
    *all.iter()
        .filter(holds)
        .max_by_key(|outer| outer.size)
        .unwrap_or(&own)
}

/// An allocator puts a header or padding between most allocations. An array has none.
fn is_array(ones: &Sites, others: &Sites, all: &BTreeSet<Object>) -> bool {
    let describe = |site: &Site| {
        let kind = site
            .data
            .symbol
            .as_deref()
            .map(|name| path::steps(name)[0].to_owned());
        Some((outermost(site.object?, all), kind))
    };
    let both = describe(ones[0]).zip(describe(others[0]));
    both.is_some_and(|((first, kind), (second, other_kind))| {
        end(&first) == second.address.0 && first.size == second.size && kind == other_kind
    })
}

fn part(sites: &Sites, steps: &[&str], depth: usize) -> Part {
    let writing = sites.iter().filter(|site| site.counts.stores > 0);
    let writers = BTreeSet::from_iter(writing.flat_map(|site| site.cpus()));
    let name = String::from_iter(steps.iter().copied().take(depth + 1));
    Part {
        name: path::general(&name),
        writers: writers.into_iter().collect(),
        allocated_at: sites[0].allocated_at.clone(),
        allocated_by: sites[0].allocated_by.clone(),
    }
}

//! The tables of a cache line's sites. A site is one instruction that accesses one offset.

use std::cmp::Reverse;
use std::collections::HashSet;

use coretally_core::id_list;
use coretally_core::text::{Outline, Table};
use coretally_core::units::count;
use coretally_model::views::lines::{Latency, Line, LineOrder, NodeShare, Site, path};

use crate::documents::views::cells::{ABSENT, located, or_absent, percent};
use crate::documents::views::ranked::note_omitted;

const USUAL_SITES: usize = 16;

pub(super) const LEGEND: &str = "A site is one instruction at one offset. In the tables below, `local`, `remote`, `store hit` \
     and `store miss` are the site's shares of those accesses to its cache line. `latency` is the \
     mean cycles of local transfers / remote transfers / other loads. `nodes` lists each node{its \
     CPUs} with its share of the site's transfers. A cell is n/a if there was no such access.";

pub(super) fn add(outline: &mut Outline, line: &Line, order: LineOrder, all: bool) {
    let mut sites = Vec::from_iter(&line.sites);
    if !all {
        sites.sort_by_key(|site| Reverse((site.counts.transfers(), site.counts.accesses())));
        // An unrolled loop has many sites for one source line. They must not crowd out the others.
        let mut seen = HashSet::new();
        let (first, repeats): (Vec<_>, Vec<_>) = sites
            .into_iter()
            .partition(|site| seen.insert((site.offset, site.code.location())));
        sites = first.into_iter().chain(repeats).take(USUAL_SITES).collect();
        sites.sort_by_key(|site| (site.offset, site.code.address));
    }
    note_omitted(outline, sites.len(), line.sites.len(), "site");
    if !sites.is_empty() {
        outline.table(names(&sites));
        outline.table(shares(&sites, order));
    }
}

fn names(sites: &[&Site]) -> Table {
    let mut table = Table::new(["#", "offset", "size", "code", "data"]).with_words([3, 4]);
    for (number, site) in (1u64..).zip(sites) {
        let data = site
            .data
            .symbol
            .as_ref()
            .map(|_| path::brief(&site.data.to_string()));
        table.row([
            number.to_string(),
            site.offset.to_string(),
            or_absent(site.size, count),
            located(&site.code),
            data.unwrap_or_default(),
        ]);
    }
    table.without_empty_columns()
}

fn shares(sites: &[&Site], order: LineOrder) -> Table {
    let header = "#,loads,stores,local,remote,store hit,store miss,latency,nodes";
    let mut table = Table::new(header.split(',')).with_words([8]);
    for (number, site) in (1u64..).zip(sites) {
        let nodes = site.nodes.iter().map(|node| node_share(node, order));
        table.row([
            number.to_string(),
            count(site.counts.loads),
            count(site.counts.stores),
            percent(site.shares.local_transfers),
            percent(site.shares.remote_transfers),
            percent(site.shares.store_hits),
            percent(site.shares.store_misses),
            latencies(site.latency),
            Vec::from_iter(nodes).join(", "),
        ]);
    }
    table
}

fn latencies(latency: Latency) -> String {
    match [
        latency.local_transfer,
        latency.remote_transfer,
        latency.other_loads,
    ] {
        [None, None, None] => ABSENT.into(),
        means => means
            .map(|mean| or_absent(mean, |cycles| format!("{cycles:.0}")))
            .join(" / "),
    }
}

fn node_share(node: &NodeShare, order: LineOrder) -> String {
    format!(
        "{}{{{}}} {}",
        or_absent(node.node, |id| id.to_string()),
        id_list(node.cpus.iter().copied()),
        percent(order.share(&node.shares))
    )
}

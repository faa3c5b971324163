//! Merges sites once their data has names. While a program runs, each allocation or stack frame
//! gets sites of its own, but many turn out to be the same variable.

use super::counts::ByClass;
use super::sites::distinct;
use super::{Counts, Line, NodeShare, Shares, Site};

impl Line {
    /// Merges the sites that have the same offset, instruction and data name, and clears their
    /// owners. Latencies are not merged, because only modelled sites have owners, and those have
    /// none.
    pub fn merge_sites_by_name(&mut self) {
        fn key(site: &Site) -> impl Ord {
            (
                site.offset,
                site.code.address,
                &site.data.symbol,
                site.data.offset,
            )
        }
        self.sites.sort_by(|a, b| key(a).cmp(&key(b)));
        let same_name = self.sites.chunk_by(|a, b| key(a) == key(b));
        self.sites = same_name.map(|parts| joined(parts, &self.counts)).collect();
    }
}

fn joined(parts: &[Site], line: &Counts) -> Site {
    let mut by_class = ByClass::default();
    for part in parts {
        by_class
            .iter_mut()
            .zip(part.counts.by_class())
            .for_each(|(sum, count)| *sum += count);
    }
    let counts = Counts::new(&by_class);
    let all_nodes = || {
        parts.iter().flat_map(|part| {
            let weight = Shares::new(&part.counts, &counts);
            part.nodes.iter().map(move |share| (share, weight))
        })
    };
    let on_node = |node| {
        let own = || all_nodes().filter(|(share, _)| share.node == node);
        let none = Shares::new(&Counts::default(), &counts);
        NodeShare {
            node,
            cpus: distinct(own().flat_map(|(share, _)| share.cpus.iter().copied())),
            shares: own().fold(none, |sum, (share, weight)| sum.plus(share.shares, weight)),
        }
    };
    let nodes = distinct(all_nodes().map(|(share, _)| share.node));
    let busiest = parts.iter().max_by_key(|part| part.counts.accesses());
    Site {
        size: parts.iter().filter_map(|part| part.size).max(),
        owner: None,
        counts,
        shares: Shares::new(&counts, line),
        nodes: nodes.into_iter().map(on_node).collect(),
        ..busiest.unwrap_or(&parts[0]).clone()
    }
}

impl Shares {
    /// Adds `shares` of a part that is itself `weight` of the whole.
    fn plus(self, shares: Self, weight: Self) -> Self {
        let add =
            |of: fn(Self) -> Option<f64>| Some(of(self)? + of(shares).unwrap_or(0.0) * of(weight)?);
        Self {
            transfers: add(|s| s.transfers),
            local_transfers: add(|s| s.local_transfers),
            remote_transfers: add(|s| s.remote_transfers),
            stores: add(|s| s.stores),
            store_hits: add(|s| s.store_hits),
            store_misses: add(|s| s.store_misses),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::views::OwnerId;
    use crate::views::lines::{Line, LineOrder, Lines};
    use crate::{Access, AccessKind, Place, ServedBy, ThreadId};
    use coretally_core::{CpuId, NodeId};

    /// Eight stores of one instruction, from two nodes. Two in each four are transfers.
    fn line(owner_of: fn(u32) -> usize) -> Line {
        let mut lines = Lines::new(64);
        for step in 0..8 {
            let cpu = u32::from(step % 4 == 1);
            let access = Access {
                thread: ThreadId { pid: 0, tid: cpu },
                cpu: Some(CpuId(cpu as usize)),
                place: Place {
                    node: NodeId(cpu as usize),
                    ..Place::default()
                },
                pc: 1,
                address: 64,
                size: 8,
                kind: AccessKind::Store,
            };
            let served = match step % 4 {
                0 | 1 => ServedBy::Transfer {
                    remote: true,
                    missed: 2,
                },
                _ => ServedBy::Cache { level: 1 },
            };
            lines.add_once_shared(
                &access,
                served,
                true,
                || Some(OwnerId::at(owner_of(step))),
                Default::default,
            );
        }
        lines.finish(LineOrder::Total, true).lines.remove(0)
    }

    #[test]
    fn owners_of_one_name_give_the_site_that_one_owner_does() {
        let (mut one, mut two) = (line(|_| 0), line(|step| usize::from(step >= 4)));
        assert_eq!((one.sites.len(), two.sites.len()), (1, 2));
        one.sites[0].owner = None;
        let mut named_apart = two.clone();
        two.merge_sites_by_name();
        assert_eq!(two, one);

        named_apart.sites[0].data.symbol = Some("earlier".into());
        named_apart.merge_sites_by_name();
        assert!(
            named_apart
                .sites
                .iter()
                .map(|site| site.counts.stores)
                .eq([4, 4])
        );
    }
}

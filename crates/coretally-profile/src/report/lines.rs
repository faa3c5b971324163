//! Turns the judged lines into the lines view, with names for their data and their code.

use std::collections::{BTreeMap, BTreeSet};

use coretally_core::{Cpu, CpuId};
use coretally_model::views::lines::{
    Counts, Latency, Line, LineOrder, LineSamples, LinesReport, NodeShare, Object, Shares, Sharing,
    Site, Span, Summary, TimerSamples,
};
use coretally_model::views::{Address, Name};
use coretally_trace::Datum;
use rustc_hash::FxHashMap;

use super::names::Names;
use crate::contention::{LINE_BYTES, LineKey, LineTally, SiteKey, SiteTally, bytes_of};
use crate::stacks::{Frame, Stacks};
use crate::tally::Tally;

/// Only this many lines are listed. The totals include all.
const KEPT_LINES: usize = 2000;

type Cpus = FxHashMap<CpuId, Cpu>;
type Data = BTreeMap<(LineKey, SiteKey), Datum>;

pub(super) fn lines(
    names: &mut Names,
    stacks: &Stacks,
    tally: Tally,
    warnings: &mut Vec<String>,
) -> LinesReport {
    let verdicts = tally.judge.finish();
    let mut judged = Vec::from_iter(&verdicts.lines);
    let all_sites = || verdicts.lines.values().flat_map(|line| line.sites.values());
    let summary = Summary {
        counts: counts(all_sites()),
        on_shared_lines: counts(all_sites()),
        without_address: tally.lost_addresses,
        lines: judged.len() as u64,
        shared_lines: judged.len() as u64,
        samples: Some(TimerSamples {
            all: tally.data_samples,
            concurrent: verdicts.concurrent,
            undecided: verdicts.undecided,
            true_sharing: judged.iter().map(|(_, line)| line.true_sharing).sum(),
            false_sharing: judged.iter().map(|(_, line)| line.false_sharing).sum(),
        }),
        ..Summary::default()
    };
    judged.sort_by_key(|(_, line)| std::cmp::Reverse(line.true_sharing + line.false_sharing));
    judged.truncate(KEPT_LINES);
    let data = name_data(names, &judged, warnings);
    let mut describe =
        |(&key, tally_of_line)| line(names, stacks, &tally.cpus, &data, key, tally_of_line);
    let lines = judged.into_iter().map(&mut describe).collect();
    let mut report = LinesReport::new(LINE_BYTES as u32, summary, lines);
    report.rank(LineOrder::Total);
    report
}

/// Static variables are looked up in their own file, and other data in that of the instruction.
fn name_data(
    names: &mut Names,
    lines: &[(&LineKey, &LineTally)],
    warnings: &mut Vec<String>,
) -> Data {
    let mut by_module = BTreeMap::<u32, Vec<_>>::new();
    for &(&line, tally) in lines {
        for (&key, site) in &tally.sites {
            let module = site.in_file.unwrap_or(key.instruction).module;
            by_module
                .entry(module)
                .or_default()
                .push(((line, key), site));
        }
    }
    let mut data = Data::new();
    for (module, sites) in by_module {
        let path = names.spaces.modules[module as usize].path.clone();
        let Some(image) = names.image(module) else {
            continue;
        };
        let in_static = |site: &SiteTally, datum: Datum| {
            let bias = site.access.address.wrapping_sub(site.in_file?.address);
            let object = datum
                .object
                .map(|at| at.start.wrapping_add(bias)..at.end.wrapping_add(bias));
            Some(Datum { object, ..datum })
        };
        data.extend(sites.iter().filter_map(|&(key, site)| {
            let (path, range) = image.symbol(site.in_file?.address)?;
            let offset = site.in_file?.address - range.start;
            Some((
                key,
                in_static(
                    site,
                    Datum {
                        path,
                        offset,
                        object: Some(range),
                    },
                )?,
            ))
        }));
        let code = sites
            .iter()
            .map(|(_, site)| site.access.instruction)
            .collect();
        let outcome = image.with_fields(code, |fields| {
            data.extend(sites.iter().filter_map(|&(key, site)| {
                let SiteTally {
                    access, registers, ..
                } = site;
                let datum = match site.in_file {
                    Some(place) => in_static(site, fields.in_static(place.address)?),
                    None => fields.at_instruction(
                        access.instruction,
                        &access.operand,
                        registers,
                        access.address,
                    ),
                };
                Some((key, datum?))
            }));
        });
        // Distributions compress the debug information of their libraries, which is not read here.
        if let Err(error) = outcome.map_err(|error| error.message)
            && !path.starts_with("/usr")
        {
            warnings.push(format!(
                "the fields of {} have no names: {error}",
                path.display()
            ));
        }
    }
    data
}

fn line(
    names: &mut Names,
    stacks: &Stacks,
    cpus: &Cpus,
    data: &Data,
    key: LineKey,
    tally: &LineTally,
) -> Line {
    let (process, address) = key;
    let whole = counts(tally.sites.values());
    // What one instruction's variables say of a byte also holds for the others that use it.
    let mut at_offset = BTreeMap::new();
    for site in tally.sites.keys() {
        if let Some(datum) = data.get(&(key, *site)) {
            let size = |datum: &Datum| {
                datum
                    .object
                    .as_ref()
                    .map(|at| at.end.wrapping_sub(at.start))
            };
            let best = at_offset.entry(site.offset).or_insert(datum);
            *best = std::cmp::max_by_key(datum, *best, |datum| size(datum));
        }
    }
    // Stacks that differ only above the user's own code make one site.
    let mut merged = BTreeMap::<_, (Option<Name>, Vec<&SiteTally>)>::new();
    for (site, part) in &tally.sites {
        let stack = [Frame::At(site.instruction)]
            .into_iter()
            .chain(stacks.frames(site.callers));
        let caller = names.own_code(stack).map(|(caller, _)| caller);
        let same = (
            site.offset,
            site.instruction,
            caller.as_ref().map(|caller| caller.address),
        );
        merged
            .entry(same)
            .or_insert((caller, Vec::new()))
            .1
            .push(part);
    }
    let sites = merged
        .into_iter()
        .map(|((offset, instruction, _), (caller, parts))| {
            let (code, datum) = (names.instruction(instruction), at_offset.get(&offset));
            let own = counts(parts.iter().copied());
            let object = datum.and_then(|datum| datum.object.as_ref());
            Site {
                offset: offset.into(),
                size: Some(parts[0].access.operand.size.into()),
                data: Name {
                    symbol: datum.map(|datum| datum.path.clone()),
                    offset: datum.map(|datum| datum.offset),
                    ..Address(address + u64::from(offset)).into()
                },
                owner: None,
                lock: None,
                allocated_at: None,
                allocated_by: None,
                calls: Vec::new(),
                object: object.map(|at| Object {
                    address: Address(at.start),
                    size: at.end.wrapping_sub(at.start),
                }),
                caller: caller
                    .filter(|caller| (&caller.symbol, caller.line) != (&code.symbol, code.line)),
                code,
                counts: own,
                shares: Shares::new(&own, &whole),
                latency: Latency {
                    local_transfer: None,
                    remote_transfer: None,
                    other_loads: None,
                },
                nodes: nodes(cpus, &parts),
            }
        });
    let used = tally.sites.values().flat_map(|site| &site.cpus);
    let chips = BTreeSet::from_iter(used.filter_map(|cpu| Some(cpus.get(cpu)?.chip)));
    Line {
        address: Address(address),
        process: Some(process),
        share: None,
        home: None,
        counts: whole,
        sharing: match (tally.true_sharing, tally.false_sharing) {
            (0, _) => Sharing::False,
            (_, 0) => Sharing::True,
            _ => Sharing::Both,
        },
        reloads: None,
        alike: None,
        samples: Some(LineSamples {
            true_sharing: tally.true_sharing,
            false_sharing: tally.false_sharing,
            threads: tally.threads.iter().copied().collect(),
            chips: chips.into_iter().collect(),
        }),
        bytes: spans(tally),
        sites: sites.collect(),
        accesses_without_site: 0,
    }
}

fn counts<'a>(sites: impl Iterator<Item = &'a SiteTally>) -> Counts {
    let mut counts = Counts::default();
    for site in sites {
        *(if site.access.operand.writes {
            &mut counts.stores
        } else {
            &mut counts.loads
        }) += site.seen;
    }
    counts.loads_by_source.unknown = counts.loads;
    counts.stores_by_source.unknown = counts.stores;
    counts
}

fn nodes(cpus: &Cpus, parts: &[&SiteTally]) -> Vec<NodeShare> {
    let mut by_node = BTreeMap::<_, BTreeSet<_>>::new();
    for &cpu in parts.iter().flat_map(|part| &part.cpus) {
        by_node
            .entry(cpus.get(&cpu).map(|cpu| cpu.node))
            .or_default()
            .insert(cpu);
    }
    let shares = Shares::new(&Counts::default(), &Counts::default());
    let share = |(node, cpus): (_, BTreeSet<_>)| NodeShare {
        node,
        cpus: cpus.into_iter().collect(),
        shares,
    };
    by_node.into_iter().map(share).collect()
}

/// The runs of bytes that the same sites use.
fn spans(tally: &LineTally) -> Vec<Span> {
    let users = |byte: u32| {
        tally
            .sites
            .values()
            .filter(move |site| bytes_of(&site.access) >> byte & 1 == 1)
    };
    let bytes = Vec::from_iter(0..LINE_BYTES as u32);
    let is_alike = |&a: &u32, &b: &u32| {
        users(a)
            .map(std::ptr::from_ref)
            .eq(users(b).map(std::ptr::from_ref))
    };
    let span = |run: &[u32]| {
        let cpus = |writes| {
            let sites = users(run[0]).filter(|site| site.access.operand.writes == writes);
            Vec::from_iter(BTreeSet::from_iter(
                sites.flat_map(|site| site.cpus.iter().copied()),
            ))
        };
        let Counts { loads, stores, .. } = counts(users(run[0]));
        Span {
            offset: run[0],
            size: run.len() as u32,
            loads,
            stores,
            readers: cpus(false),
            writers: cpus(true),
        }
    };
    bytes
        .chunk_by(is_alike)
        .map(span)
        .filter(|span| span.loads + span.stores > 0)
        .collect()
}

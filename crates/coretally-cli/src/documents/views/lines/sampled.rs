//! The lines view of a timer's samples, which has shares of time and no transfers.

use coretally_core::id_list;
use coretally_core::text::{Outline, Section, Table};
use coretally_core::units::{count, counted};
use coretally_model::views::lines::{Line, LinesReport, TimerSamples};

use super::{groups, symbols};
use crate::documents::views::cells::{brief, or_absent, share_of, word};
use crate::documents::views::ranked::note_omitted;

/// Says how much the samples could tell.
pub(super) fn add_limits(outline: &mut Outline, report: &LinesReport, samples: TimerSamples) {
    let sites = report.lines.iter().flat_map(|line| &line.sites);
    let (named, all) = sites.fold((0_u64, 0_u64), |(named, all), site| {
        let seen = site.counts.accesses();
        (
            named.saturating_add(seen * u64::from(site.data.symbol.is_some())),
            all.saturating_add(seen),
        )
    });
    if all > 0 {
        outline.text(format!(
            "The data has a name in {} of these accesses.",
            share_of(named, all)
        ));
    }
    outline.text(format!(
        "A load had overwritten its own address in {}, which could not be judged.",
        share_of(report.summary.without_address, samples.all)
    ));
}

pub(super) fn add_lines(outline: &mut Outline, report: &LinesReport, samples: TimerSamples) {
    let lines = &report.lines;
    note_omitted(
        outline,
        lines.len(),
        report.summary.shared_lines as usize,
        "line",
    );
    for (at, line) in lines.iter().enumerate() {
        let names = Vec::from_iter(symbols(line).into_iter().map(brief));
        let heading = format!("Line {} {}", line.address, names.join(", "));
        outline.section(Section::Item(at), heading.trim_end());
        outline.text(verdict(line, samples));
        outline.table(sites_of(line));
    }
}

fn verdict(line: &Line, samples: TimerSamples) -> String {
    let [is_true, is_false] = line.evidence().map(count);
    let threads = line
        .samples
        .as_ref()
        .map_or(0, |samples| samples.threads.len());
    format!(
        "Sharing: {}, with {}; {is_false} false and {is_true} true, among {}.",
        word(line.sharing),
        share_of(line.contention(), samples.all),
        counted(threads, "thread")
    )
}

fn sites_of(line: &Line) -> Table {
    let header = ["offset", "size", "loads", "stores", "CPUs", "data", "from"];
    let mut table = Table::new(header).with_words([4, 5, 6]);
    for site in &line.sites {
        let data = site
            .data
            .symbol
            .as_ref()
            .map(|_| brief(&site.data.to_string()));
        table.row([
            site.offset.to_string(),
            or_absent(site.size, count),
            count(site.counts.loads),
            count(site.counts.stores),
            id_list(site.nodes.iter().flat_map(|node| node.cpus.iter().copied())),
            data.unwrap_or_default(),
            groups::code_of(&site.code, site.caller.as_ref()),
        ]);
    }
    table.without_empty_columns()
}

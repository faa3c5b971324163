//! The result of `lines`: the cache lines that move between cores.

mod advice;
mod classes;
pub(crate) mod groups;
mod picture;
mod possible;
mod sampled;
mod sites;
pub(crate) mod totals;

use coretally_core::Kind;
use coretally_core::text::csv::cell;
use coretally_core::text::{Outline, Section, Table};
use coretally_core::units::{count, counted};
use coretally_model::views::lines::{Line, LineOrder, LinesReport, Sharing, Summary, path};
use coretally_pages::Picture;
use serde::{Deserialize, Serialize};

use self::totals::Totals;
use super::cells::{ABSENT, or_absent, percent, word};
use super::origin::ViewData;
use super::ranked::{Limit, Ranked, note_omitted};
use crate::output::Document;

/// So many groups fit on one screen.
pub(crate) const USUAL_GROUPS: usize = 3;

#[derive(Clone, Copy, Default, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Sort {
    /// Local and remote transfers
    #[default]
    #[value(alias = "tot")]
    Total,
    /// Transfers within a chip or node
    #[value(alias = "lcl")]
    Local,
    /// Transfers between chips or nodes
    #[value(alias = "rmt")]
    Remote,
}

impl Sort {
    pub(crate) fn order(self) -> LineOrder {
        match self {
            Self::Total => LineOrder::Total,
            Self::Local => LineOrder::Local,
            Self::Remote => LineOrder::Remote,
        }
    }
}

pub(crate) type LinesView = Ranked<LinesReport, Sort>;

impl Kind for LinesView {
    const KIND: &'static str = "lines";
    const VERSION: u64 = 1;
}

impl LinesView {
    pub(crate) fn new(mut data: ViewData<LinesReport>, sort: Sort, limit: Limit) -> Self {
        if Totals::of(&data.report).is_some() {
            data.report.keep_totals();
        }
        if !limit.all {
            data.report.hide_minor(sort.order());
        }
        data.report.rank(sort.order());
        limit.apply(&mut data.report.lines);
        Self::of(data, sort, limit)
    }

    fn add_line(&self, outline: &mut Outline, at: usize, line: &Line) {
        let heading = match Vec::from_iter(symbols(line).into_iter().map(path::brief)).join(", ") {
            unnamed if unnamed.is_empty() => format!("Line {}", line.address),
            symbols => format!("Line {}: {symbols}", line.address),
        };
        outline.section(Section::Item(at), heading);
        let lines = &self.data.report.lines;
        if let Some(process) = line.process.filter(|_| line.process != lines[0].process) {
            outline.text(format!("In process {process}."));
        }
        if let Some(verdict) = verdict(line) {
            outline.text(verdict);
        }
        // A recording's view has no groups, so each line needs its own advice.
        if Totals::of(&self.data.report).is_none() && line.sharing != Sharing::True {
            let alone = LinesReport::new(0, Summary::default(), vec![line.clone()]);
            for group in &alone.by_field().groups {
                outline.text(advice::of(group, false));
            }
        }
        classes::add_sentences(outline, &line.counts);
        if let early @ 1.. = line.accesses_without_site {
            outline.text(format!(
                "Accesses from before its sites were tracked: {}.",
                count(early)
            ));
        }
        sites::add(outline, line, self.sort.order(), self.limit.all);
    }

    /// Whether each line is described. Where there are groups, a flag must ask for that.
    fn shows_lines(&self) -> bool {
        Totals::of(&self.data.report).is_none() || self.limit.all || self.limit.top.is_some()
    }

    fn most_groups(&self) -> usize {
        match self.limit.all {
            true => usize::MAX,
            false => self.limit.top.unwrap_or(USUAL_GROUPS),
        }
    }

    fn csv(&self) -> Table {
        let header = "address,process,symbols,share,home,sharing,\
                      local_transfers,remote_transfers,loads,stores";
        let header = header.split(',').map(String::from).chain(classes::keys());
        let mut table = Table::new(header.chain(["source".into()]));
        for line in &self.data.report.lines {
            let mut row = vec![line.address.to_string(), cell(line.process)];
            row.extend([symbols(line).join("; "), cell(line.share), cell(line.home)]);
            row.push(word(line.sharing));
            let counts = totals(line)
                .into_iter()
                .chain(classes::values(&line.counts));
            // Of those counts, a timer's samples give only the loads and the stores.
            let is_known = |at| line.samples.is_none() || matches!(at, 2 | 3);
            row.extend(
                counts
                    .enumerate()
                    .map(|(at, count)| cell(is_known(at).then_some(count))),
            );
            row.push(self.data.origin.source.to_string());
            table.row(row);
        }
        table
    }
}

impl Document for LinesView {
    const TITLE: &'static str = "Contended lines";
    const CSV: Option<fn(&Self) -> Table> = Some(Self::csv);

    fn outline(&self) -> Outline {
        let report @ LinesReport { summary, lines, .. } = &self.data.report;
        let mut outline = self.data.origin.outline();
        if let Some(totals) = Totals::of(report) {
            groups::add(&mut outline, report, totals, self.most_groups());
        }
        if summary.samples.is_some() || !self.shows_lines() {
            outline.heading("Each line");
        }
        if let Some(samples) = summary.samples {
            sampled::add_limits(&mut outline, report, samples);
        }
        if !self.shows_lines() {
            let shared = counted(summary.shared_lines as usize, "shared line");
            outline.text(format!(
                "{shared} in all. --top N describes the N busiest, and --all adds the minor ones."
            ));
            return outline;
        }
        if let Some(samples) = summary.samples {
            sampled::add_lines(&mut outline, report, samples);
            return outline;
        }
        outline.heading("All accesses");
        outline.text(format!(
            "{} touched, and {} shared: moved from one core's cache to another's.",
            counted(summary.lines as usize, "line"),
            count(summary.shared_lines)
        ));
        outline.table(classes::summary(summary));
        if summary.shared_lines > 0 {
            outline.heading(format!("Shared lines by {} transfers", word(self.sort)));
            let transfers = match self.sort {
                Sort::Total => None,
                Sort::Local => Some(summary.counts.local_transfers),
                Sort::Remote => Some(summary.counts.remote_transfers),
            };
            if lines.is_empty() && transfers == Some(0) {
                let kind = word(self.sort);
                outline.text(format!(
                    "There are no {kind} transfers; --sort total ranks the others."
                ));
            } else {
                note_omitted(
                    &mut outline,
                    lines.len(),
                    summary.shared_lines as usize,
                    "line",
                );
            }
        }
        if !lines.is_empty() {
            outline.table(ranking(lines));
            outline.text(sites::LEGEND);
        }
        for (at, line) in lines.iter().enumerate() {
            self.add_line(&mut outline, at, line);
        }
        outline
    }

    fn pictures(&self) -> Vec<Picture> {
        let ViewData { origin, report } = &self.data;
        let draw = |line, section| {
            picture::bytes(line, report.line_size, origin.source).in_section(section)
        };
        let Some(totals) = Totals::of(report).filter(|_| !self.shows_lines()) else {
            let lines = report.lines.iter().enumerate();
            return lines
                .map(|(at, line)| draw(line, Section::Item(at)))
                .collect();
        };
        let by_field = report.by_field();
        let shown = groups::major(&by_field, totals)
            .into_iter()
            .take(self.most_groups());
        Vec::from_iter(shown.enumerate().filter_map(|(at, group)| {
            let line = report
                .lines
                .iter()
                .find(|line| line.address == group.busiest)?;
            Some(draw(line, groups::section(report, at)))
        }))
    }

    fn warnings(&self) -> &[String] {
        &self.data.origin.warnings
    }
}

fn ranking(lines: &[Line]) -> Table {
    let header = "line,share,local,remote,loads,stores,home,sharing,data";
    let mut table = Table::new(header.split(',')).with_words([7, 8]);
    for line in lines {
        let mut row = vec![line.address.to_string(), percent(line.share)];
        row.extend(totals(line).map(count));
        row.push(or_absent(line.home, |node| format!("node {node}")));
        row.push(match line.sharing {
            Sharing::Unknown => ABSENT.into(),
            known => word(known),
        });
        row.push(match symbols(line)[..] {
            [] => String::new(),
            [only] => path::brief(only),
            [first, ref more @ ..] => format!("{} and {} more", path::brief(first), more.len()),
        });
        table.row(row);
    }
    table.without_empty_columns()
}

fn totals(Line { counts, .. }: &Line) -> [u64; 4] {
    let transfers = (counts.local_transfers, counts.remote_transfers);
    [transfers.0, transfers.1, counts.loads, counts.stores]
}

/// The variables that are accessed in a cache line, in order of offset.
fn symbols(line: &Line) -> Vec<&str> {
    let symbols = line.sites.iter().filter_map(|s| s.data.symbol.as_deref());
    let mut symbols = Vec::from_iter(symbols);
    symbols.dedup();
    symbols
}

fn verdict(line: &Line) -> Option<String> {
    let kind = match line.sharing {
        Sharing::True => "True sharing",
        Sharing::False => "False sharing, which padding removes",
        Sharing::Both => "Both true and false sharing",
        Sharing::Unknown => return None,
    };
    let reloads = line.reloads?;
    Some(format!(
        "{kind}. Reloads that used what another CPU wrote: {}; that did not: {}.",
        count(reloads.true_sharing),
        count(reloads.false_sharing)
    ))
}

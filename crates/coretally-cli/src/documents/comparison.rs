//! A comparison of arms, which is a scaling study where they differ in their threads.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use coretally::internal::units::number;
use coretally::internal::{ArmExt, ComparisonExt, FigureExt, Machine, Page, Table, numbered};
use coretally::{Arm, Comparison, Figure, Source, Verdict};

use super::{Measured, Subject, headings, sources};
use crate::output::Document;
use crate::output::charts::{Axis, Cell, Lane, Point, Shape, Tone, bars, curve, heat_map, lanes};
use crate::output::picture::Picture;

const DRAM: &str = "dram_gib_per_second";
/// The figures that explain a verdict.
const BARS: [(&str, &str); 4] = [
    ("ops_per_second", "Ops per second"),
    ("cycles_per_op", "Cycles per op"),
    (
        "cross_chip_dram_share",
        "Share of DRAM traffic that left its chip, from 0 to 1",
    ),
    (
        "remote_page_share",
        "Share of pages that were remote, from 0 to 1",
    ),
];

impl Document for Comparison {
    const CSV: Option<fn(&Self) -> Table> = Some(tidy);
    const TITLE: &'static str = "Comparison";

    fn page(&self) -> Page {
        ComparisonExt::page(self)
    }

    fn pictures(&self) -> Result<Vec<Picture>> {
        let (page, arms) = (ComparisonExt::page(self), self.arms());
        // The verdicts come first, then perhaps the scaling, and the arms' figures last.
        let last = headings(&page).count();
        let explanations = BARS.into_iter().filter_map(|(name, title)| {
            let figures =
                Vec::from_iter(arms.iter().map(|arm| (arm.name().into(), arm.figure(name))));
            let source = sources(figures.iter().map(|(_, figure)| figure))?;
            // Bars of nothing show nothing.
            (figures.iter().any(|(_, figure)| figure.value() > Some(0.0)))
                .then(|| Picture::new(title, source, bars(&figures)))
        });
        let explanations = explanations.chain(dram(arms));
        let mut pictures = vec![speedups(arms).in_section(1)];
        pictures.extend(scaling(arms).into_iter().map(|curve| curve.in_section(2)));
        pictures.extend(explanations.map(|picture| picture.in_section(last)));
        Ok(pictures)
    }

    fn warnings(&self) -> &[String] {
        Comparison::warnings(self)
    }
}

impl Measured for Comparison {
    const SUBJECT: &'static str = "arm";
    const MAIN_FIGURE: &'static str = "ops_per_second";

    fn machine(&self) -> &Machine {
        ComparisonExt::machine(self)
    }

    fn conditions(&self) -> Vec<(String, String)> {
        let baseline = self
            .arms()
            .first()
            .map(|arm| ("the baseline".into(), arm.name().into()));
        let own = self.arms().iter().flat_map(|arm| {
            let of_arm = |(name, value)| (format!("{name} of {:?}", arm.name()), value);
            arm.conditions().into_iter().map(of_arm)
        });
        let phase = ("the phase".into(), self.phase().into());
        let role = self.role().map(|role| ("the role".into(), role.into()));
        [phase]
            .into_iter()
            .chain(role)
            .chain(baseline)
            .chain(own)
            .collect()
    }

    fn subjects(&self) -> Vec<Subject> {
        let names = numbered(self.arms().iter().map(Arm::name));
        let subjects = names.into_iter().zip(self.arms()).flat_map(|(name, arm)| {
            let roles = arm.roles().map(|(role, figures)| (role, figures.clone()));
            Subject::with_roles(name, figures(arm), roles)
        });
        subjects.collect()
    }
}

/// A speed-up has the source of the rates that it compares.
fn rates_source(arm: &Arm) -> Source {
    let rate = arm.figure(Comparison::MAIN_FIGURE);
    rate.source().unwrap_or(Source::Software)
}

/// Its speed-up and its efficiency, then the figures of its median round.
fn figures(arm: &Arm) -> Vec<(String, Figure)> {
    let ratios = [
        ("speedup", Some(arm.speedup())),
        ("efficiency", arm.efficiency()),
    ];
    let ratios = (ratios.into_iter())
        .filter_map(|(name, ratio)| Some((name.into(), Figure::new(ratio?, rates_source(arm)))));
    ratios.chain(arm.figures().clone()).collect()
}

fn tidy(comparison: &Comparison) -> Table {
    let mut table = Table::of_figures(["phase", "arm", "threads", "verdict", "chip", "role"]);
    for arm in comparison.arms() {
        let key = |chip: String, role: &str| {
            let (threads, verdict) = (arm.threads().to_string(), arm.verdict().to_string());
            [
                comparison.phase().into(),
                arm.name().into(),
                threads,
                verdict,
                chip,
                role.into(),
            ]
        };
        let ends = [("speedup_low", arm.low()), ("speedup_high", arm.high())];
        let ends = ends.map(|(name, end)| (name.into(), Figure::new(end, rates_source(arm))));
        for (name, figure) in figures(arm).into_iter().chain(ends) {
            table.figure_row(key(String::new(), ""), &name, &figure);
        }
        for (chip, figures) in arm.chips() {
            for (name, figure) in figures {
                table.figure_row(key(chip.to_string(), ""), name, figure);
            }
        }
        for (role, figures) in arm.roles() {
            for (name, figure) in figures {
                table.figure_row(key(String::new(), role), name, figure);
            }
        }
    }
    table
}

fn interval(arm: &Arm) -> String {
    let [speedup, low, high] = [arm.speedup(), arm.low(), arm.high()].map(number);
    format!("{}: {speedup}×, between {low} and {high}", arm.name())
}

fn speedups(arms: &[Arm]) -> Picture {
    let lane = |arm: &Arm| {
        let tone = match arm.verdict() {
            Verdict::Faster => Tone::Good,
            Verdict::Slower => Tone::Bad,
            Verdict::Same => Tone::Plain,
            _ => Tone::Muted,
        };
        let shapes = [
            Shape::Interval(arm.low(), arm.high()),
            Shape::Dot(arm.speedup()),
        ];
        let text = format!("{}× {}", number(arm.speedup()), arm.verdict());
        (Lane::new(arm.name(), text).tone(tone)).marks(shapes.map(|shape| (shape, interval(arm))))
    };
    let ends = arms
        .iter()
        .flat_map(|arm| [arm.low(), arm.speedup(), arm.high()]);
    let axis = Axis::around(ends.chain([0.98, 1.02])).with_suffix("×");
    let drawing = lanes(&Vec::from_iter(arms.iter().map(lane)), &axis, Some(1.0));
    let source = arms.first().map_or(Source::Software, rates_source);
    Picture::new("Speed-up over the first arm", source, drawing)
        .note("Each band is an interval. One that crosses the dashed line shows no difference.")
}

/// A curve for each placement that ran with several numbers of threads.
fn scaling(arms: &[Arm]) -> Vec<Picture> {
    let mut by_placement = BTreeMap::<_, Vec<_>>::new();
    for arm in arms {
        let settings = arm.conditions().into_iter();
        let placement = (settings.filter(|(name, _)| name == "pin" || name == "memory"))
            .map(|(name, value)| format!("{name} {value}"));
        let points = by_placement.entry(Vec::from_iter(placement).join(", "));
        points.or_default().push(Point {
            x: arm.threads() as f64,
            y: arm.speedup(),
            interval: Some((arm.low(), arm.high())),
            hint: interval(arm),
        });
    }
    let picture = |(placement, mut points): (String, Vec<Point>)| {
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        (points.first()?.x < points.last()?.x).then_some(())?;
        let drawing = curve(&points, 1.0 / arms[0].threads() as f64, "threads", "×");
        let title = format!("Speed-up by threads: {placement}");
        Some(Picture::new(title, rates_source(&arms[0]), drawing))
    };
    by_placement.into_iter().filter_map(picture).collect()
}

fn dram(arms: &[Arm]) -> Option<Picture> {
    let rates =
        |arm| Arm::chips(arm).filter_map(|(chip, figures)| Some((chip, figures.get(DRAM)?)));
    let source = sources(arms.iter().flat_map(rates).map(|(_, rate)| rate))?;
    let chips = BTreeSet::from_iter(arms.iter().flat_map(rates).map(|(chip, _)| chip));
    let row = |arm| {
        let cell = |&chip| {
            let rate = rates(arm)
                .find(|&(own, _)| own == chip)
                .map(|(_, rate)| rate);
            Cell {
                value: rate.and_then(Figure::value),
                hint: rate.map_or("it has no workers there".into(), Figure::to_string),
            }
        };
        (arm.name().into(), chips.iter().map(cell).collect())
    };
    let columns = Vec::from_iter(chips.iter().map(|chip| format!("chip {chip}")));
    let drawing = heat_map(&columns, &Vec::from_iter(arms.iter().map(row)));
    Some(Picture::new("DRAM GiB/s, by chip", source, drawing))
}

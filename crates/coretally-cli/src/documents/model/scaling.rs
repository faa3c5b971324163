//! The totals of a program under each placement that `--threads`, `--pin` and `--memory` ask for.

use coretally::{Figure, Source};
use coretally_core::text::{Outline, Section, Table};
use coretally_core::units::{self, count, counted, number};
use coretally_pages::Picture;
use coretally_pages::charts::{Curves, Line, Point, bars};
use serde::{Deserialize, Serialize};

use super::Trial;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scaling {
    pub(crate) points: Vec<ScalingPoint>,
    /// The position of the point that the rest of the result describes.
    shown: usize,
}

/// One run of the program.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ScalingPoint {
    pub(crate) threads: usize,
    /// There is none if the program had the whole machine.
    pub(crate) pin: Option<String>,
    pub(crate) memory: String,
    pub(crate) cpus: String,
    /// How many threads the program started, beside its main one.
    pub(crate) threads_started: usize,
    /// The first point's time, divided by this one's.
    pub(crate) speedup: f64,
    #[serde(flatten)]
    pub(crate) totals: Trial,
}

impl ScalingPoint {
    fn transfers(&self) -> u64 {
        self.totals
            .local_transfers
            .saturating_add(self.totals.remote_transfers)
    }
}

impl Scaling {
    pub(crate) fn new(mut points: Vec<ScalingPoint>, shown: usize) -> Self {
        let cycles = |point: &ScalingPoint| point.totals.elapsed_cycles.max(1) as f64;
        let first = points.first().map_or(1.0, cycles);
        points
            .iter_mut()
            .for_each(|point| point.speedup = first / cycles(point));
        Self { points, shown }
    }

    /// Says which placement the rest of the result describes. It starts with a space.
    pub(super) fn sentence(&self) -> String {
        self.points.get(self.shown).map_or(String::new(), |point| {
            format!(
                " The program had CPUs {}, and {} memory.",
                point.cpus, point.memory
            )
        })
    }

    /// The pin and the memory of a point, as far as the points differ in them.
    fn series(&self, point: &ScalingPoint) -> String {
        let differs = |of: fn(&ScalingPoint) -> Option<&str>| {
            of(point).filter(|_| self.points.iter().any(|other| of(other) != of(point)))
        };
        let names = [differs(|p| p.pin.as_deref()), differs(|p| Some(&p.memory))];
        Vec::from_iter(names.into_iter().flatten()).join(", ")
    }

    fn name(&self, point: &ScalingPoint) -> String {
        match (self.series(point), counted(point.threads, "thread")) {
            (series, threads) if series.is_empty() => threads,
            (series, threads) => format!("{series}, {threads}"),
        }
    }

    pub(super) fn add_to(&self, outline: &mut Outline, ghz: f64) {
        let (Some(shown), [_, _, ..]) = (self.points.get(self.shown), &self.points[..]) else {
            return;
        };
        outline.section(Section::Scaling, "Scaling");
        let header = "placement,threads started,time,speed-up,transfers,across chips,DRAM bytes";
        let mut table = Table::new(header.split(','));
        for point in &self.points {
            table.row([
                self.name(point),
                count(point.threads_started as u64),
                units::time(point.totals.elapsed_cycles as f64 / ghz),
                format!("{}x", number(point.speedup)),
                count(point.transfers()),
                count(point.totals.remote_transfers),
                count(point.totals.dram_bytes),
            ]);
        }
        outline.table(table);
        outline.text(format!(
            "The time is the whole program's, so a speed-up assumes that its work stays the same. \
             What follows is the run with {}.",
            self.name(shown)
        ));
    }

    pub(super) fn pictures(&self, ghz: f64) -> Vec<Picture> {
        let [first, _, ..] = &self.points[..] else {
            return Vec::new();
        };
        let chart = |title: &str, ideal_slope, of: &dyn Fn(&ScalingPoint) -> f64| {
            let drawing = match self
                .points
                .iter()
                .any(|point| point.threads != first.threads)
            {
                true => Curves {
                    lines: self.lines(of),
                    ideal_slope,
                }
                .drawing(),
                false => {
                    let bar = |point| (self.name(point), Figure::new(of(point), Source::Modelled));
                    bars(&Vec::from_iter(self.points.iter().map(bar)))
                }
            };
            Picture::new(title, Source::Modelled, drawing).in_section(Section::Scaling)
        };
        vec![
            chart(
                "Speed-up",
                Some(1.0 / first.threads.max(1) as f64),
                &|point| point.speedup,
            ),
            chart("Time in ms", None, &|point| {
                point.totals.elapsed_cycles as f64 / ghz / 1e6
            }),
            chart("Transfers", None, &|point| point.transfers() as f64),
            chart("DRAM bytes", None, &|point| point.totals.dram_bytes as f64),
        ]
    }

    fn lines(&self, of: &dyn Fn(&ScalingPoint) -> f64) -> Vec<Line> {
        let point = |point: &ScalingPoint| Point {
            x: point.threads as f64,
            y: of(point),
            interval: None,
            tooltip: format!("{}: {}", self.name(point), number(of(point))),
        };
        let series = self
            .points
            .chunk_by(|a, b| (&a.pin, &a.memory) == (&b.pin, &b.memory));
        Vec::from_iter(series.map(|series| {
            let mut points = Vec::from_iter(series.iter().map(point));
            points.sort_by(|a, b| a.x.total_cmp(&b.x));
            let name = self.series(&series[0]);
            Line { name, points }
        }))
    }
}

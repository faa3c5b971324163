//! The flags that choose which figures the gate checks, and in which direction each is better.

use std::collections::BTreeSet;

use anyhow::Result;
use coretally::metrics::{self, Direction};

use crate::documents::diff::changes::Change;
use crate::documents::diff::gate::Watched;
use crate::failure::wrong_usage;

#[derive(clap::Args)]
pub(super) struct FigureFlags {
    /// The figures that --threshold checks, such as cycles/op, separated by commas [default:
    /// ops_per_second, or transfers,false_sharing for modelled runs]
    #[arg(long, value_name = "NAME", requires = "threshold")]
    figure: Vec<String>,
    /// Check these figures, such as Cache.hits/op, and fail if they fall
    #[arg(long, value_name = "NAME", requires = "threshold")]
    more_is_better: Vec<String>,
    /// Check these figures, such as Cache.misses/s, and fail if they rise
    #[arg(long, value_name = "NAME", requires = "threshold")]
    less_is_better: Vec<String>,
}

impl FigureFlags {
    /// Each argument, with whether more is better if its flag says so. Those of `--figure` come
    /// last.
    fn arguments(&self) -> impl Iterator<Item = (&str, Option<bool>)> {
        let flags = [
            (&self.more_is_better, Some(true)),
            (&self.less_is_better, Some(false)),
            (&self.figure, None),
        ];
        flags
            .into_iter()
            .flat_map(|(all, way)| all.iter().map(move |text| (text.as_str(), way)))
    }

    /// Every text that could be a figure's name. A comma usually separates names, but the name of
    /// an event or a region can also contain one.
    pub(super) fn names(&self) -> Vec<&str> {
        let texts = self.arguments().map(|(text, _)| text);
        Vec::from_iter(texts.flat_map(|text| text.split(',').chain([text])))
    }

    pub(super) fn among(&self, changes: &[Change], default: &str) -> Result<Vec<Watched>> {
        let known = BTreeSet::from_iter(changes.iter().map(|change| change.figure.as_str()));
        let known = Vec::from_iter(known);
        let find = |typed| metrics::position(typed, known.iter().copied()).map(|at| known[at]);
        let default = self.arguments().next().is_none().then_some((default, None));

        let mut watched = Vec::<Watched>::new();
        for (text, way) in self.arguments().chain(default) {
            let is_one_name = find(text).is_some();
            for typed in text.split(|c| c == ',' && !is_one_name) {
                let name = find(typed).ok_or_else(|| {
                    wrong_usage(format!(
                        "neither file has the figure {:?}; give one of: {}",
                        typed.trim(),
                        known.join(", ")
                    ))
                })?;
                match watched.iter().find(|other| other.name == name) {
                    None => watched.push(Watched {
                        name: name.into(),
                        more_is_better: way
                            .unwrap_or(metrics::named(name).direction() == Direction::MoreIsBetter),
                    }),
                    Some(other) if way == Some(!other.more_is_better) => {
                        return Err(wrong_usage(format!(
                            "{name} is given to both --more-is-better and --less-is-better; \
                             leave one out"
                        )));
                    }
                    Some(_) => {}
                }
            }
        }
        Ok(watched)
    }
}

//! Reads a recording or a saved run, and computes the data that a view shows.

mod call_targets;
mod call_tree;
mod geometry;
pub(crate) mod hierarchy;
mod input;
mod options;
mod regions;
mod samples;
mod trace;

use std::path::Path;

use anyhow::{Error, Result, anyhow};
use coretally::Report;
use coretally::call_tree::CallTree;
use coretally_core::Kind;
use coretally_model::cache::CacheReport;
use coretally_model::views::blocks::BlocksReport;
use coretally_model::views::lines::{LineOrder, LinesReport};
use coretally_trace::{InputFile, Recording, is_standard_input, starts_as_perf_data};

pub(crate) use self::input::Input;
use self::options::ModelOptions;
use self::trace::Trace;
use crate::documents::model::ModelledRun;
use crate::documents::profile::ProfiledRun;
use crate::documents::views::origin::ViewData;
use crate::failure::wrong_usage;
use crate::input::saved::Saved;
use crate::output::Output;

enum Opened<'a> {
    Trace(Box<Trace<'a>>),
    Samples(InputFile<'a>),
    Modelled(Box<ModelledRun>),
    Profiled(Box<ProfiledRun>),
    Saved(Saved),
}

impl Input {
    /// The data of the cache view. Also writes the misses of the last-level caches to `miss_file`.
    pub(crate) fn caches(
        &self,
        miss_file: Option<&Path>,
        output: &Output,
    ) -> Result<ViewData<CacheReport>> {
        match self.open()? {
            Opened::Trace(trace) => trace.caches(miss_file, output),
            Opened::Modelled(_) if miss_file.is_some() => Err(wrong_usage(
                "a modelled run keeps no list of its misses; leave --miss-file out",
            )),
            Opened::Modelled(run) => Ok(run.caches()),
            other => Err(self.wrong_input(&other, "cache")),
        }
    }

    /// The data of the lines view. Unless `all` is set, cache lines that rank too low in `order`
    /// may be left out, to save memory.
    pub(crate) fn lines(&self, order: LineOrder, all: bool) -> Result<ViewData<LinesReport>> {
        match self.open().map_err(|error| self.mention_samples(error))? {
            Opened::Trace(trace) => trace.lines(order, all),
            Opened::Samples(file) => samples::lines(self, file, order, all),
            Opened::Modelled(run) => Ok(run.lines(all)),
            Opened::Profiled(run) => Ok(run.lines()),
            other => Err(self.wrong_input(&other, "lines")),
        }
    }

    pub(crate) fn routines(&self) -> Result<ViewData<CallTree>> {
        match self.open()? {
            Opened::Trace(trace) => trace.routines().map(call_tree::of_routines),
            Opened::Modelled(run) => run.routines().map(call_tree::of_routines),
            Opened::Profiled(run) => Ok(run.routines()),
            Opened::Samples(file) => Ok(samples::profile(self, file)?.routines()),
            Opened::Saved(saved) if saved.kind() == Report::KIND => {
                regions::routines(&self.path, &saved.parse()?)
            }
            other => Err(self.wrong_input(&other, "routines")),
        }
    }

    pub(crate) fn blocks(&self) -> Result<ViewData<BlocksReport>> {
        match self.open()? {
            Opened::Trace(trace) => trace.blocks(),
            Opened::Modelled(run) => run.blocks(),
            Opened::Profiled(run) => Ok(run.blocks()),
            Opened::Samples(file) => Ok(samples::profile(self, file)?.blocks()),
            other => Err(self.wrong_input(&other, "blocks")),
        }
    }

    fn open(&self) -> Result<Opened<'_>> {
        match self.open_whole()? {
            Opened::Modelled(run) => Ok(Opened::Modelled(run.choose(&self.part)?.into())),
            other => self.part.refuse(self.path.display()).map(|()| other),
        }
    }

    fn open_whole(&self) -> Result<Opened<'_>> {
        let trace = |recording| Ok(Opened::Trace(Trace::new(self, recording)?.into()));
        if self.path.is_dir() {
            return trace(Recording::open(&self.path)?);
        }
        let file = InputFile::open(&self.path)?;
        if starts_as_perf_data(&file) {
            Ok(Opened::Samples(file))
        } else if is_json(&file) {
            self.open_saved(Saved::read(file)?)
        } else {
            trace(Recording::from_input(file)?)
        }
    }

    fn open_saved(&self, saved: Saved) -> Result<Opened<'_>> {
        if saved.kind() == ProfiledRun::KIND {
            if self.model != ModelOptions::default() || !self.symbols.is_empty() {
                return Err(wrong_usage(
                    "a profile comes from a real machine, and already has its names; leave those \
                     flags out",
                ));
            }
            return Ok(Opened::Profiled(saved.parse::<ProfiledRun>()?.into()));
        }
        if saved.kind() != ModelledRun::KIND {
            return Ok(Opened::Saved(saved));
        }
        if self.model != ModelOptions::default() || !self.symbols.is_empty() {
            return Err(wrong_usage(
                "a modelled run already has a machine and symbols; leave those flags out, or run \
                 `coretally model` again",
            ));
        }
        Ok(Opened::Modelled(saved.parse::<ModelledRun>()?.into()))
    }

    /// An input that is not recognised is read as a trace. If that fails, the user may have meant
    /// it as perf.data, so the error mentions that too.
    fn mention_samples(&self, error: Error) -> Error {
        let exists = self.path.exists() || is_standard_input(&self.path);
        match error.downcast_ref::<coretally_trace::Error>() {
            Some(cause) if cause.path == self.path && exists => anyhow!(
                "{cause}. `lines` also reads perf.data: name one such file, and unpack it first \
                 if it is gzipped"
            ),
            _ => error,
        }
    }

    fn wrong_input(&self, opened: &Opened, command: &str) -> Error {
        let path = self.path.display();
        match opened {
            Opened::Saved(saved) => anyhow!(
                "{path}: `{command}` analyses a recording, and this is a saved {:?}; `coretally \
                 report` shows it",
                saved.kind()
            ),
            _ => anyhow!(
                "{path}: `{command}` needs every access, from a drmemtrace file or folder; \
                 this has samples, which only `lines`, `routines` and `blocks` can use"
            ),
        }
    }
}

/// Whether the file starts with a brace, after any byte-order mark and white space. No recording
/// does.
fn is_json(file: &InputFile) -> bool {
    file.start_text()
        .is_ok_and(|text| text.trim_start().starts_with('{'))
}

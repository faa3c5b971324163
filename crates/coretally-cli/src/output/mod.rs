//! Results go to standard output or a file; progress and warnings go to standard error.

pub(crate) mod charts;
mod file;
mod html;
pub(crate) mod picture;
pub(crate) mod progress;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use coretally::internal::{Page, Table, check_writable, printable, write_whole};
use serde::Serialize;

use crate::failure::wrong_usage;
use picture::Picture;

/// A command's result. It serializes to JSON that has a `kind` and a `version`.
pub(crate) trait Document: Serialize {
    /// Makes its one tidy table: a row for each observation, with numbers in full.
    const CSV: Option<fn(&Self) -> Table> = None;

    /// Heads its HTML page.
    const TITLE: &'static str = "Results";

    /// Its text, and the text and tables of its HTML page.
    fn page(&self) -> Page;

    fn pictures(&self) -> Result<Vec<Picture>> {
        Ok(Vec::new())
    }

    /// How to write a format that only some documents have.
    fn own_format(_format: Format) -> Option<Writer<Self>> {
        None
    }

    fn warnings(&self) -> &[String] {
        &[]
    }
}

pub(crate) type Writer<D> = fn(&D, &Output) -> Result<()>;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Output {
    /// How to write the result [default: by the ending of --output, or else text]
    #[arg(long, global = true, ignore_case = true)]
    format: Option<Format>,
    /// Write the result to this file, whole or not at all; - is standard output
    #[arg(long, short, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Csv,
    Html,
    /// Call stacks, for inferno and speedscope
    Folded,
    /// Costs by name, as in Sniper's sim.rtntrace
    Sniper,
    /// Costs by call stack, as in Sniper's sim.rtntracefull
    SniperFull,
}

impl Format {
    fn name(self) -> String {
        let value = self.to_possible_value();
        value
            .map(|value| value.get_name().into())
            .unwrap_or_default()
    }

    fn writer<D: Document>(self) -> Option<Writer<D>> {
        let common: Writer<D> = match self {
            Self::Text => |document, to| to.write(&format!("{}\n", document.page())),
            Self::Json => {
                |document, to| to.write(&(serde_json::to_string_pretty(document)? + "\n"))
            }
            Self::Html => |document, to| to.write(&html::render(document)?),
            Self::Csv if D::CSV.is_some() => |document, to| {
                let table = D::CSV.map(|table| table(document).to_csv());
                to.write(&table.unwrap_or_default())
            },
            own => return D::own_format(own),
        };
        Some(common)
    }
}

impl Output {
    /// Fails now if the result could not be written later.
    pub(crate) fn check(&self) -> Result<()> {
        Ok(self.file().map_or(Ok(()), check_writable)?)
    }

    /// Fails now if the result would replace one of these files.
    pub(crate) fn spare(&self, inputs: &[impl AsRef<Path>]) -> Result<()> {
        self.file().map_or(Ok(()), |path| file::spare(path, inputs))
    }

    /// Fails now if a further file can't be written, or would replace an input or the result.
    pub(crate) fn check_further(&self, path: &Path, inputs: &[PathBuf]) -> Result<()> {
        check_writable(path)?;
        file::spare(path, inputs)?;
        (self.file()).map_or(Ok(()), |result| file::keep_apart(path, result))
    }

    fn file(&self) -> Option<&Path> {
        (self.output.as_deref()).filter(|path| path.as_os_str() != "-")
    }

    /// Fails now, before long work, if the format has no meaning for its result.
    pub(crate) fn check_format<D: Document>(&self) -> Result<()> {
        self.writer::<D>().map(drop)
    }

    pub(crate) fn emit<D: Document>(&self, document: &D) -> Result<()> {
        self.writer()?(document, self)?;
        document
            .warnings()
            .iter()
            .for_each(|warning| tell("warning", warning));
        Ok(())
    }

    fn writer<D: Document>(&self) -> Result<Writer<D>> {
        self.format().writer().ok_or_else(|| {
            let usable = Format::value_variants().iter().copied();
            let usable = usable.filter(|format| format.writer::<D>().is_some());
            wrong_usage(format!(
                "this result cannot be written as {}; give --format one of: {}",
                self.format().name(),
                Vec::from_iter(usable.map(Format::name)).join(", ")
            ))
        })
    }

    /// Whether anything else on standard output would spoil the result.
    pub(crate) fn needs_stdout_alone(&self) -> bool {
        self.file().is_none() && self.format() != Format::Text
    }

    fn format(&self) -> Format {
        let ending = || self.file()?.extension()?.to_str();
        (self.format)
            .or_else(|| Format::from_str(ending()?, true).ok())
            .unwrap_or(Format::Text)
    }

    /// For a text that has no other format.
    pub(crate) fn write_plain(&self, text: &str) -> Result<()> {
        match self.format() {
            Format::Text => self.write(text),
            other => Err(wrong_usage(format!(
                "this is plain text, and cannot be written as {}",
                other.name()
            ))),
        }
    }

    pub(crate) fn write(&self, text: &str) -> Result<()> {
        if let Some(path) = self.file() {
            return Ok(write_whole(path, |file| file.write_all(text.as_bytes()))?);
        }
        match io::stdout().write_all(text.as_bytes()) {
            // The reader has all that it wants, as with `| head`.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to standard output"),
        }
    }
}

/// Writes a line to standard error. If that is closed, there is nobody left to tell.
pub(crate) fn tell(kind: &str, message: &str) {
    let _ = writeln!(io::stderr(), "{kind}: {}", printable(message));
}

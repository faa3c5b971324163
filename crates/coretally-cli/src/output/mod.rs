//! Results go to standard output or a file; progress and warnings go to standard error.

pub(crate) mod file;
pub(crate) mod progress;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use coretally::internal::{Page, printable};
use serde::Serialize;

/// A command's result. It serializes to JSON that has a `kind` and a `version`.
pub(crate) trait Document: Serialize {
    fn page(&self) -> Page;

    fn warnings(&self) -> &[String] {
        &[]
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Output {
    /// How to write the result [default: by the ending of --output, or else text]
    #[arg(long, global = true, ignore_case = true)]
    format: Option<Format>,
    /// Write the result to this file, whole or not at all
    #[arg(long, short, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    /// Fails now if the result could not be written later.
    pub(crate) fn check(&self) -> Result<()> {
        self.output.as_deref().map_or(Ok(()), file::check_writable)
    }

    pub(crate) fn emit(&self, document: &impl Document) -> Result<()> {
        let text = match self.format() {
            Format::Text => document.page().to_string(),
            Format::Json => serde_json::to_string_pretty(document)?,
        };
        self.write(&(text + "\n"))?;
        document
            .warnings()
            .iter()
            .for_each(|warning| tell("warning", warning));
        Ok(())
    }

    fn format(&self) -> Format {
        let ending = || self.output.as_ref()?.extension()?.to_str();
        (self.format)
            .or_else(|| Format::from_str(ending()?, true).ok())
            .unwrap_or(Format::Text)
    }

    fn write(&self, text: &str) -> Result<()> {
        if let Some(path) = &self.output {
            return file::write_whole(path, |file| file.write_all(text.as_bytes()));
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

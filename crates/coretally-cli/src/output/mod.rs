//! Writes results to standard output or a file, and progress and warnings to standard error.

mod document;
mod extension;
mod format;
mod overwrite;
pub(crate) mod progress;
pub(crate) mod sniper;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use coretally_core::text::printable;
use coretally_files::{check_writable, write_whole};

pub(crate) use self::document::{CallTreeOf, Document};
use self::extension::Extension;
use self::format::Format;
use crate::failure::wrong_usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Output {
    /// The format of the result [default: chosen by the extension of --output, or else text]
    #[arg(long, global = true, ignore_case = true)]
    format: Option<Format>,
    /// Write the result to this file; use - for standard output
    #[arg(long, short, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    /// Fails if the output file cannot be written. This and the other checks run before the work
    /// starts, so that a mistake does not waste a long measurement.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(path) = self.file() else {
            return Ok(());
        };
        if self.format.is_none() && Extension::of(path) == Extension::Unsupported {
            return Err(wrong_usage(format!(
                "cannot write {}: coretally has no format for that extension; end the name in \
                 .html (an HTML file with pictures), .json, .csv, .tsv or .txt, or give --format",
                path.display()
            )));
        }
        Ok(check_writable(path)?)
    }

    /// Fails if the result would replace one of these files.
    pub(crate) fn check_not_input(&self, inputs: &[impl AsRef<Path>]) -> Result<()> {
        self.file()
            .map_or(Ok(()), |path| overwrite::check_not_input(path, inputs))
    }

    /// Fails if a second output file cannot be written, or would replace an input or the result.
    pub(crate) fn check_second_file(&self, path: &Path, inputs: &[PathBuf]) -> Result<()> {
        check_writable(path)?;
        overwrite::check_not_input(path, inputs)?;
        self.file()
            .map_or(Ok(()), |result| overwrite::check_distinct(path, result))
    }

    fn file(&self) -> Option<&Path> {
        self.output
            .as_deref()
            .filter(|path| path.as_os_str() != "-")
    }

    /// Fails if this kind of document cannot be written in the chosen format.
    pub(crate) fn check_format<D: Document>(&self) -> Result<()> {
        self.format().check::<D>()
    }

    /// Writes the result, and then its warnings.
    pub(crate) fn emit<D: Document>(&self, document: &D) -> Result<()> {
        let text = self.format().render(document)?;
        match self.format.is_none() && self.file().is_some_and(extension::is_tab_separated) {
            true => self.write(&with_tabs(&text))?,
            false => self.write(&text)?,
        }
        for warning in document.warnings() {
            tell("warning", warning);
        }
        Ok(())
    }

    /// Like [`emit`](Self::emit), but a result that goes to a file is also shown as text.
    pub(crate) fn emit_with_summary<D: Document>(&self, document: &D) -> Result<()> {
        self.emit(document)?;
        if self.file().is_some() {
            let _ = io::stderr().write_all(Format::Text.render(document)?.as_bytes());
        }
        Ok(())
    }

    /// For a result that is saved to be loaded again: a name that implies no format gets JSON.
    pub(crate) fn json_by_default(&self) -> Self {
        let is_open = self.file().map(Extension::of) == Some(Extension::Other);
        Self {
            format: self.format.or(is_open.then_some(Format::Json)),
            output: self.output.clone(),
        }
    }

    /// Writes the result as text, and then its warnings, both to standard error.
    pub(crate) fn emit_to_stderr<D: Document>(&self, document: &D) -> Result<()> {
        let _ = io::stderr().write_all(Format::Text.render(document)?.as_bytes());
        for warning in document.warnings() {
            tell("warning", warning);
        }
        Ok(())
    }

    pub(crate) fn is_text_on_stdout(&self) -> bool {
        self.file().is_none() && self.format() == Format::Text
    }

    pub(crate) fn is_folded(&self) -> bool {
        self.format() == Format::Folded
    }

    /// Whether the result goes to standard output in a format that other output there would
    /// corrupt.
    pub(crate) fn needs_stdout_alone(&self) -> bool {
        self.file().is_none() && self.format() != Format::Text
    }

    fn format(&self) -> Format {
        match (self.format, self.file().map(Extension::of)) {
            (Some(format), _) | (None, Some(Extension::Supported(format))) => format,
            _ => Format::Text,
        }
    }

    /// Writes a text that has no other format, such as a completion script.
    pub(crate) fn write_plain(&self, text: &str) -> Result<()> {
        match self.format() {
            Format::Text => self.write(text),
            other => Err(wrong_usage(format!(
                "this is plain text, and cannot be written as {}",
                other.name()
            ))),
        }
    }

    fn write(&self, text: &str) -> Result<()> {
        if let Some(path) = self.file() {
            return Ok(write_whole(path, |file| file.write_all(text.as_bytes()))?);
        }
        match io::stdout().write_all(text.as_bytes()) {
            // The reader has stopped on purpose, as `| head` does.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to standard output"),
        }
    }
}

/// Fails if a file that will hold JSON has the extension of another format.
pub(crate) fn check_named_for_json(path: &Path) -> Result<()> {
    match Extension::of(path) {
        Extension::Supported(Format::Json | Format::Text) | Extension::Other => Ok(()),
        _ => Err(wrong_usage(format!(
            "cannot write {}: a saved run is JSON, so end the name in .json; --output writes other formats",
            path.display()
        ))),
    }
}

/// Turns CSV into TSV. No cell contains a tab, because control characters have been escaped.
fn with_tabs(csv: &str) -> String {
    let mut is_quoted = false;
    let separate = |c| {
        is_quoted ^= c == '"';
        if c == ',' && !is_quoted { '\t' } else { c }
    };
    csv.chars().map(separate).collect()
}

/// Writes a line such as `warning: ...` to standard error. A failure to write it is ignored.
pub(crate) fn tell(kind: &str, message: &str) {
    let _ = writeln!(io::stderr(), "{kind}: {}", printable(message));
}

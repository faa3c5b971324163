//! The names in one ELF file, by the addresses that the file itself uses.

use super::binary::Binary;
use super::sources::is_dependency_source;
use super::{Fields, is_standard_source};
use crate::Result;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

/// How many bytes are searched backwards for a source line.
const LINE_REACH: u64 = 64;

/// The symbols and the debug information of one file.
pub struct Image(Binary);

/// A function that was running at an address, and its source line. It may have been inlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// Its demangled name.
    pub function: String,
    /// Its mangled name, which tells closures and a generic function's copies apart.
    pub linkage_name: String,
    /// The source file, if there is debug information.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}

impl SourceFrame {
    /// Whether it belongs to a language's standard library. Without a file, its name decides.
    pub fn is_standard(&self) -> bool {
        let name = self.function.trim_start_matches('<');
        match &self.file {
            Some(file) => is_standard_source(file) || file.starts_with("library/"),
            None => ["std::", "core::", "alloc::", "__"]
                .iter()
                .any(|start| name.starts_with(start)),
        }
    }

    /// Whether it belongs neither to a standard library nor to a dependency.
    pub fn is_own(&self) -> bool {
        let file = self.file.as_deref().unwrap_or_default();
        !self.is_standard() && !is_dependency_source(file)
    }
}

/// Of the [functions at an address](Image::frames), those that count as routines, the outermost
/// first. What the standard library has inlined, such as `fetch_add`, is its caller's cost.
pub fn routines_among(frames: &[SourceFrame]) -> impl Iterator<Item = &SourceFrame> {
    let shown = frames.iter().rev().enumerate();
    shown.filter_map(|(depth, frame)| (depth == 0 || !frame.is_standard()).then_some(frame))
}

impl Image {
    /// Reads the file at `path`. A separate debug file is looked for beside `original`.
    pub fn open(path: &Path, original: &Path) -> Result<Self> {
        Binary::open_copy(path, original).map(Self)
    }

    /// The name and the addresses of the function or variable that holds an address.
    pub fn symbol(&self, address: u64) -> Option<(String, Range<u64>)> {
        let symbol = self.0.symbols.find(address)?;
        Some((symbol.demangled(), symbol.range()))
    }

    /// The mangled name and the addresses of each function, in order of address.
    pub fn functions(&self) -> impl Iterator<Item = (&str, Range<u64>)> {
        let symbols = &self.0.symbols;
        let named = |code: Range<u64>| Some((&*symbols.find(code.start)?.name, code));
        symbols.functions().filter_map(named)
    }

    /// The functions that run at an address, the innermost first. The last one was not inlined.
    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        let places = self.0.sources().map(|sources| sources.places(address));
        let frame = |place: super::Location| {
            Some(SourceFrame {
                function: place.function?,
                linkage_name: place.linkage_name?,
                file: Some(place.file),
                line: place.line,
            })
        };
        let mut frames = Vec::from_iter(places.into_iter().flatten().filter_map(frame));
        if let Some(symbol) = self.0.symbols.find(address) {
            // With only line tables, the debug information leaves out a function's module.
            let mut outermost = frames.pop();
            // Code that the compiler merged from several lines has none. It gets the one before it.
            if outermost.as_ref().is_none_or(|frame| frame.line.is_none()) {
                let earlier = symbol.address.max(address.saturating_sub(LINE_REACH))..address;
                let placed = |at| {
                    self.0
                        .sources()?
                        .places(at)
                        .pop()
                        .filter(|place| place.line.is_some())
                };
                outermost = earlier.rev().find_map(placed).and_then(frame).or(outermost);
            }
            frames.push(SourceFrame {
                function: symbol.demangled(),
                linkage_name: symbol.name.clone(),
                line: outermost.as_ref().and_then(|frame| frame.line),
                file: outermost.and_then(|frame| frame.file),
            });
        }
        frames
    }

    /// Calls `work` with the file's types. Variables can be looked up at the addresses in `code`.
    pub fn with_fields<R>(
        &self,
        code: BTreeSet<u64>,
        work: impl FnOnce(&Fields) -> R,
    ) -> Result<R> {
        Fields::with_code(self.0.debug_path(), 0, code, work)
    }
}

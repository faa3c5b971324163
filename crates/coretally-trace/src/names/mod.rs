//! Gives addresses their symbols and source lines.

mod binary;
mod debug_file;
mod fields;
mod image;
mod listing;
mod mapping;
mod modules;
mod sources;
mod symbols;

pub use fields::{Datum, Fields, Holder, NamedData};
pub use image::{Image, SourceFrame, routines_among};
pub use mapping::Mapping;
pub use modules::{find_module_list, read_module_list};
pub use sources::{brief_source, is_standard_source};

use crate::{Error, Result};
use binary::Binary;
use coretally_model::views::{Address, Name};
use rustc_hash::FxHashMap;
use sources::{Location, is_dependency_source};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Rust inlines a thread's closure into this function. The closure's name is more useful.
const THREAD_START: &str = "__rust_begin_short_backtrace";

/// Finds names for addresses, in the files that a program had mapped and those that the user gives.
pub struct Names {
    /// In order of address.
    mappings: Vec<Mapping>,
    /// The file that was mapped first.
    program: Option<PathBuf>,
    /// The files that the user gave and whose addresses are absolute.
    fixed: Vec<Binary>,
    /// The symbols of each mapped path that has been needed so far. `None` if it has none.
    mapped: FxHashMap<PathBuf, Option<Rc<Binary>>>,
    warnings: Vec<Error>,
}

impl Names {
    /// The mappings must be in the order in which they were loaded. Files are opened when needed.
    pub fn new(mut mappings: Vec<Mapping>) -> Self {
        let program = mappings.first().map(|mapping| mapping.path.clone());
        mappings.sort_by_key(|mapping| mapping.range.start);
        Self {
            mappings,
            program,
            fixed: Vec::new(),
            mapped: FxHashMap::default(),
            warnings: Vec::new(),
        }
    }

    /// Adds an ELF file or an `nm` listing. If its addresses are relative, it replaces a mapped
    /// file: the one whose name is a prefix of its own, or else the program.
    pub fn add_symbols(&mut self, path: &Path) -> Result<()> {
        let binary = Binary::open(path)?;
        let own_name = file_name(path);
        let same_name = self
            .mappings
            .iter()
            .map(|mapping| &mapping.path)
            .filter(|mapped| own_name.starts_with(&file_name(mapped)))
            .max_by_key(|mapped| file_name(mapped).len());
        if binary.is_fixed(&self.mappings) {
            self.fixed.push(binary);
        } else if let Some(mapped) = same_name.or(self.program.as_ref()) {
            self.mapped.insert(mapped.clone(), Some(Rc::new(binary)));
        } else {
            let message = "the recording does not say where this was loaded, so its symbols are not used; \
                 put the recording's modules.log beside the trace";
            self.warnings.push(Error::new(path, message));
        }
        Ok(())
    }

    /// Names an address of code or data. If `process` is `None`, the mappings of all are searched.
    pub fn name(&mut self, process: Option<u32>, address: Address) -> Name {
        let applies = |m: &&Mapping| process.zip(m.process).is_none_or(|(a, b)| a == b);
        let split = self
            .mappings
            .partition_point(|m| m.range.start <= address.0);
        let (below, above) = self.mappings.split_at(split);
        // Only code mappings are recorded. A file's data lies just above or just below its code.
        let neighbours = [below.iter().rfind(applies), above.iter().find(applies)];
        let holder = neighbours[0].filter(|mapping| mapping.range.contains(&address.0));
        let unnamed = Name {
            object: holder.map(|mapping| file_name(&mapping.path)),
            ..address.into()
        };
        if let Some(name) = self
            .fixed
            .iter()
            .find_map(|binary| look_up(binary, 0, &unnamed))
        {
            return name;
        }
        let candidates = if holder.is_some() {
            [holder, None]
        } else {
            neighbours
        };
        let candidates = candidates.map(|mapping| mapping.cloned());
        let named = candidates.iter().flatten().find_map(|mapping| {
            let binary = self.binary(mapping)?;
            let name = look_up(&binary, binary.bias(mapping), &unnamed)?;
            let object = Some(file_name(&mapping.path));
            Some(Name { object, ..name })
        });
        named.unwrap_or(unnamed)
    }

    /// The innermost place in a stack that is in neither a standard library nor a dependency. The
    /// stack has an address in each function, the innermost first.
    pub fn own_code(&mut self, stack: impl IntoIterator<Item = u64>) -> Option<Name> {
        stack.into_iter().find_map(|address| {
            let (binary, bias) = self.code_at(address)?;
            let mut places = binary
                .sources()?
                .places(address.wrapping_sub(bias))
                .into_iter();
            let place = places.find(|place| {
                place.is_user_code() && !is_dependency_source(&place.file) && place.line.is_some()
            })?;
            Some(Name {
                symbol: place.function,
                file: Some(place.file),
                line: place.line,
                ..Address(address).into()
            })
        })
    }

    /// The addresses of the function that holds this one.
    fn function_at(&mut self, address: u64) -> Option<Range<u64>> {
        let (binary, bias) = self.code_at(address)?;
        let code = binary.symbols.find(address.wrapping_sub(bias))?.range();
        Some(code.start.wrapping_add(bias)..code.end.wrapping_add(bias))
    }

    /// The file that is mapped at an address, and its load bias.
    fn code_at(&mut self, address: u64) -> Option<(Rc<Binary>, u64)> {
        let mapping = self
            .mappings
            .iter()
            .find(|m| m.range.contains(&address))?
            .clone();
        let binary = self.binary(&mapping)?;
        let bias = binary.bias(&mapping);
        Some((binary, bias))
    }

    /// The address range of every known function, for the routines view.
    pub fn functions(&mut self) -> Vec<Range<u64>> {
        let mut all: Vec<_> = self
            .fixed
            .iter()
            .flat_map(|b| b.symbols.functions())
            .collect();
        for mapping in self.mappings.clone() {
            let is_given = all.iter().any(|code| mapping.range.contains(&code.start));
            if !is_given && let Some(binary) = self.binary(&mapping) {
                let bias = binary.bias(&mapping);
                let shift =
                    |code: Range<u64>| code.start.wrapping_add(bias)..code.end.wrapping_add(bias);
                all.extend(binary.symbols.functions().map(shift));
            }
        }
        all
    }

    /// A warning for each file that has been needed so far and could not be used.
    pub fn warnings(&self) -> &[Error] {
        &self.warnings
    }

    fn binary(&mut self, mapping: &Mapping) -> Option<Rc<Binary>> {
        let path = &mapping.path;
        if !self.mapped.contains_key(path) {
            // `[vdso]` and `//anon` are not files, and a device must not be opened.
            let is_path =
                path.is_absolute() && !path.as_os_str().as_encoded_bytes().starts_with(b"//");
            let opened = is_path.then(|| match path.is_file() {
                true => Binary::open(path),
                false => Err(Error::new(
                    path,
                    "this file is not on this machine, so its addresses have no names; pass a \
                     copy with --symbols",
                )),
            });
            let binary = opened.and_then(|result| result.map_err(|e| self.warnings.push(e)).ok());
            self.mapped.insert(path.clone(), binary.map(Rc::new));
        }
        let binary = self.mapped[path].clone()?;
        if binary.differs_from(mapping) {
            let message = "not the build that was recorded, so its symbols are not used; pass the recorded \
                 build with --symbols";
            self.warnings.push(Error::new(&binary.path, message));
            self.mapped.insert(path.clone(), None);
            return None;
        }
        Some(binary)
    }
}

fn look_up(binary: &Binary, bias: u64, unnamed: &Name) -> Option<Name> {
    let address = unnamed.address.0.wrapping_sub(bias);
    let symbol = binary.symbols.find(address)?;
    let sources = symbol.is_code.then(|| binary.sources()).flatten();
    let mut place = sources.and_then(|sources| sources.place(address));
    let mut name = symbol.demangled();
    if name.contains(THREAD_START)
        && let Some(closure) = sources.and_then(|sources| sources.first_user_code(symbol.range()))
    {
        name = closure.function.clone().unwrap_or(name);
        place = place.filter(Location::is_user_code).or(Some(closure));
    }
    Some(Name {
        symbol: Some(name),
        offset: Some(address - symbol.address),
        line: place.as_ref().and_then(|place| place.line),
        file: place.map(|place| place.file),
        ..unnamed.clone()
    })
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str());
    name.to_string_lossy().into_owned()
}

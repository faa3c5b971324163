//! Finds source lines and inlined functions in DWARF debug information.

use addr2line::Loader;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;

/// The path of a standard library's source file contains one of these.
const LIBRARY_SOURCES: [&str; 4] = [
    "/rustc/",
    "/rust/deps/",
    "/lib/rustlib/src/",
    "/usr/include/",
];

/// Cargo and the system's packages keep the sources of other libraries in such folders.
const DEPENDENCY_SOURCES: [&str; 4] =
    ["/registry/src/", "/git/checkouts/", "/vendor/", "/sysdeps/"];

pub(super) fn is_dependency_source(path: &str) -> bool {
    DEPENDENCY_SOURCES
        .iter()
        .any(|folder| path.contains(folder))
}

/// A source file's name, after its crate's if that is not the user's: `dashmap-5.5.3 lock.rs`. A
/// `mod.rs` keeps its folder.
pub fn brief_source(path: &str) -> String {
    let after = |folder, skipped| path.split_once(folder)?.1.split('/').nth(skipped);
    // A checkout's folder ends with a hash of its address.
    let checkout = || Some(after("/git/checkouts/", 0)?.rsplit_once('-')?.0);
    let package = after("/registry/src/", 1)
        .or_else(checkout)
        .or_else(|| after("/rust/deps/", 0))
        .or_else(|| after("/library/", 0).filter(|_| is_standard_source(path)));
    let mut parts = path.rsplit('/');
    let file = match (parts.next().unwrap_or(path), parts.next()) {
        (file, Some(folder)) if file.starts_with("mod.rs") => format!("{folder}/{file}"),
        (file, _) => file.into(),
    };
    package.map_or(file.clone(), |package| format!("{package} {file}"))
}

/// Whether a path lies in the sources of a standard library.
pub fn is_standard_source(path: &str) -> bool {
    LIBRARY_SOURCES.iter().any(|folder| path.contains(folder))
}

/// A source line in a function, which may have been inlined.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) function: Option<String>,
    /// The function's mangled name, which tells closures and a generic function's copies apart.
    pub(super) linkage_name: Option<String>,
    pub(super) file: String,
    pub(super) line: Option<u32>,
}

impl Location {
    pub(super) fn is_user_code(&self) -> bool {
        !is_standard_source(&self.file)
    }
}

pub(super) struct Sources {
    loader: Loader,
    /// Demangling is slow, and many stacks have the same addresses.
    known: RefCell<FxHashMap<u64, Vec<Location>>>,
}

impl Sources {
    pub(super) fn open(path: &Path) -> Option<Self> {
        let (loader, known) = (Loader::new(path).ok()?, RefCell::default());
        Some(Self { loader, known })
    }

    /// The source line of an address. For inlined code, this is the innermost one outside the
    /// standard library, so it is the user's call of `fetch_add` and not the intrinsic in that.
    pub(super) fn place(&self, address: u64) -> Option<Location> {
        self.places(address)
            .into_iter()
            .min_by_key(|place| !place.is_user_code())
    }

    /// The first function from outside the standard library that was inlined into this code.
    pub(super) fn first_user_code(&self, code: Range<u64>) -> Option<Location> {
        let mut rows = self.loader.find_location_range(code.start, code.end).ok()?;
        rows.find_map(|(address, ..)| {
            self.places(address)
                .into_iter()
                .rfind(Location::is_user_code)
        })
    }

    /// The source lines of an address in each function that is inlined there, innermost first.
    pub(super) fn places(&self, address: u64) -> Vec<Location> {
        let mut known = self.known.borrow_mut();
        let places = known
            .entry(address)
            .or_insert_with(|| self.read_places(address));
        places.clone()
    }

    fn read_places(&self, address: u64) -> Vec<Location> {
        let Ok(mut frames) = self.loader.find_frames(address) else {
            return Vec::new();
        };
        let frames = std::iter::from_fn(|| frames.next().ok().flatten());
        Vec::from_iter(frames.filter_map(|frame| {
            let at = frame.location?;
            let name = frame.function.as_ref();
            Some(Location {
                function: name.and_then(|name| Some(name.demangle().ok()?.into())),
                linkage_name: name.and_then(|name| Some(name.raw_name().ok()?.into())),
                file: at.file?.to_owned(),
                line: at.line,
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_a_library_is_named_with_its_crate() {
        for (path, brief) in [
            ("/app/library/src/main.rs:3", "main.rs:3"),
            ("/app/src/queue/mod.rs:3", "queue/mod.rs:3"),
            (
                "/c/registry/src/index/dashmap-5.5.3/src/lock.rs",
                "dashmap-5.5.3 lock.rs",
            ),
            (
                "/c/git/checkouts/left-right-1a2b/3c4d/src/read.rs",
                "left-right read.rs",
            ),
            (
                "/rust/deps/hashbrown-0.16.1/src/raw/mod.rs",
                "hashbrown-0.16.1 raw/mod.rs",
            ),
            (
                "/rustc/5980/library/core/src/sync/atomic.rs",
                "core atomic.rs",
            ),
        ] {
            assert_eq!(brief_source(path), brief);
        }
    }
}

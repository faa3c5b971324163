//! Lines of source and inlined functions, from DWARF.

use addr2line::Loader;
use std::ops::Range;
use std::path::Path;

/// Where the sources of standard libraries lie.
const LIBRARY_SOURCES: [&str; 3] = ["/rustc/", "/lib/rustlib/src/", "/usr/include/"];

/// Whether a path lies in the sources of a standard library.
pub fn is_standard_source(path: &str) -> bool {
    LIBRARY_SOURCES.iter().any(|folder| path.contains(folder))
}

/// A place in a function, which may have been inlined.
pub(super) struct Place {
    pub(super) function: Option<String>,
    pub(super) file: String,
    pub(super) line: Option<u32>,
}

impl Place {
    pub(super) fn is_own(&self) -> bool {
        !is_standard_source(&self.file)
    }
}

pub(super) struct Sources(Loader);

impl Sources {
    pub(super) fn open(path: &Path) -> Option<Self> {
        Loader::new(path).ok().map(Self)
    }

    /// Of inlined code, it is the innermost place outside the standard library: the user's
    /// `fetch_add`, not the intrinsic beneath it.
    pub(super) fn place(&self, address: u64) -> Option<Place> {
        self.places(address)
            .into_iter()
            .min_by_key(|place| !place.is_own())
    }

    /// The first function from outside the standard library that was inlined into this code.
    pub(super) fn first_own(&self, code: Range<u64>) -> Option<Place> {
        let mut rows = self.0.find_location_range(code.start, code.end).ok()?;
        rows.find_map(|(address, ..)| self.places(address).into_iter().rfind(Place::is_own))
    }

    /// The innermost first.
    fn places(&self, address: u64) -> Vec<Place> {
        let Ok(mut frames) = self.0.find_frames(address) else {
            return Vec::new();
        };
        let frames = std::iter::from_fn(|| frames.next().ok().flatten());
        Vec::from_iter(frames.filter_map(|frame| {
            let at = frame.location?;
            Some(Place {
                function: (frame.function).and_then(|name| Some(name.demangle().ok()?.into())),
                file: at.file?.to_owned(),
                line: at.line,
            })
        }))
    }
}

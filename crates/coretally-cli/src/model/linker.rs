//! The linker's part in a build. Rust's own linker runs LLVM's sanitizer passes over the program.
//! They only insert calls, and the probe supplies the functions.
//!
//! The linker does the optimising too, with ThinLTO, and caches what it makes of each module. So
//! after an edit it compiles only the modules that have changed.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;

use super::sections::script_in;

/// The passes that insert the calls.
pub(super) const PASSES: &str = "forceattrs,sancov-module,function(tsan),asan,forceattrs";

/// The settings of those passes, and of the code that is made after them.
pub(super) const PASS_FLAGS: &[&str] = &[
    "-mllvm=-force-attribute=sanitize_address",
    // Call the commonest hooks directly, and not through a PLT stub.
    "-mllvm=-force-attribute=__sanitizer_cov_trace_pc_guard:nonlazybind",
    "-mllvm=-force-attribute=__asan_load8:nonlazybind",
    "-mllvm=-force-attribute=__asan_load16:nonlazybind",
    "-mllvm=-force-attribute=__asan_loadN:nonlazybind",
    "-mllvm=-force-attribute=__asan_store8:nonlazybind",
    "-mllvm=-asan-instrumentation-with-call-threshold=0",
    "-mllvm=-asan-stack=0",
    "-mllvm=-asan-globals=0",
    "-mllvm=-asan-opt=0",
    "-mllvm=-asan-constructor-kind=none",
    "-mllvm=-sanitizer-coverage-level=2",
    "-mllvm=-sanitizer-coverage-trace-pc-guard",
    "-mllvm=-sanitizer-coverage-prune-blocks=0",
    // A call merged from two branches would have the source line and variables of neither.
    "-mllvm=-enable-tail-merge=false",
];

const LINK_FLAGS: &[&str] = &[
    // Otherwise a function that is inlined from another module loses the fields of its types.
    "-mllvm=-import-full-type-definitions",
    "--thinlto-cache-policy=cache_size_bytes=1g",
    "--wrap=memcmp",
    "--wrap=bcmp",
    "--wrap=malloc",
    "--wrap=calloc",
    "--wrap=realloc",
    "--wrap=posix_memalign",
    "--wrap=free",
];

/// The file beside the probe that tells the linker which libraries to replace, and with what.
pub(super) const REPLACEMENTS: &str = "replacements";

/// The flags for linking a program that is built in `build_folder`.
pub(super) fn flags(probe_folder: &Path, build_folder: &Path) -> Result<Vec<OsString>> {
    let fixed = PASS_FLAGS.iter().chain(LINK_FLAGS).map(OsString::from);
    Ok(Vec::from_iter(fixed.chain([
        joined("--lto-newpm-passes=thinlto<O3>,", PASSES),
        joined("--thinlto-cache-dir=", build_folder.join("lto")),
        joined("--remap-inputs-file=", probe_folder.join(REPLACEMENTS)),
        joined("-rpath=", probe_folder),
        joined("--script=", script_in(probe_folder)?),
    ])))
}

pub(super) fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([flag.as_ref(), value.as_ref()])
}

//! A linker script that keeps statics in their cache lines when only code changes.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use coretally_files::write_whole;

/// By default, data follows code at whatever offset in a page the code ends. The linker adds the
/// other sections of data to these two. See <https://lld.llvm.org/ELF/linker_script.html>.
const SCRIPT: &str = "OVERWRITE_SECTIONS {
    .data : ALIGN(4096) { *(.data) }
    .bss : ALIGN(4096) { *(.bss) }
}
";

/// Makes sure that the script is in this folder, and returns its path.
pub(super) fn script_in(folder: &Path) -> Result<PathBuf> {
    let path = folder.join("sections.ld");
    if fs::read_to_string(&path).ok().as_deref() != Some(SCRIPT) {
        write_whole(&path, |file| file.write_all(SCRIPT.as_bytes()))?;
    }
    Ok(path)
}

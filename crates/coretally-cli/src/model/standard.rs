//! Makes a copy of `std` that calls the probe, once for each toolchain.
//!
//! The standard libraries come as machine code, with their LLVM bitcode beside it. The linker's
//! passes see only bitcode, so they are run over that here, and programs are linked with the result.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use coretally_files::write_whole;
use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

use super::cargo;
use super::embedded::cannot_write;
use super::linker::{PASS_FLAGS, PASSES, REPLACEMENTS, joined};

/// The other standard libraries hold only generic code, or print backtraces, or run tests.
const LIBRARIES: [&str; 3] = ["libstd", "libcore", "liballoc"];

/// Puts the copy in the probe's folder.
pub(super) fn instrument(folder: &Path) -> Result<()> {
    let originals = cargo::standard_libraries()?;
    let listing = fs::read_dir(&originals);
    let listing = listing.with_context(|| format!("cannot read {}", originals.display()))?;
    let mut replacements = String::new();
    for file in listing.flatten() {
        let name = file.file_name().to_string_lossy().into_owned();
        let parts = name.strip_suffix(".rlib").and_then(|n| n.split_once('-'));
        if parts.is_some_and(|(library, _)| LIBRARIES.contains(&library)) {
            let copy = folder.join(&name).with_extension("o");
            compile(&file.path(), &copy)
                .with_context(|| format!("cannot instrument {}", file.path().display()))?;
            replacements += &format!("*/{name}={}\n", copy.display());
        }
    }
    write_whole(&folder.join(REPLACEMENTS), |file| {
        std::io::Write::write_all(file, replacements.as_bytes())
    })
    .with_context(|| cannot_write(folder))
}

fn compile(library: &Path, to: &Path) -> Result<()> {
    let (archive, source) = (fs::read(library)?, to.with_extension("bc"));
    fs::write(&source, bitcode(&archive).context("it has no bitcode")?)?;
    let mut linker = Command::new(library.with_file_name("../bin/rust-lld"));
    // The bitcode is already optimised. Better machine code would take three times as long to
    // make, and the model would not see the difference.
    linker.args(["-flavor", "gnu", "--relocatable", "--lto-CGO0"]);
    linker.arg(joined("--lto-newpm-passes=", PASSES));
    linker.args(PASS_FLAGS).arg(&source).arg("-o").arg(to);
    cargo::output(linker, "instrument `std`")?;
    Ok(fs::remove_file(source)?)
}

/// Each standard library is compiled as one unit, so only one member has bitcode.
fn bitcode(archive: &[u8]) -> Option<&[u8]> {
    let members = ArchiveFile::parse(archive).ok()?.members();
    members.map_while(Result::ok).find_map(|member| {
        let file = ElfFile64::<Endianness>::parse(member.data(archive).ok()?).ok()?;
        file.section_by_name(".llvmbc")?.data().ok()
    })
}

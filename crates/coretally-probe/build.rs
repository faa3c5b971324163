//! Lists the files of the packages that `coretally model` builds, for `SOURCES` to embed.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let own = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let model = PathBuf::from(env::var("DEP_CORETALLY_MODEL_ROOT")?);
    let mut roots = vec![
        ("Cargo.toml", own.join("standalone/probe.toml")),
        ("src", own.join("src")),
        ("model/Cargo.toml", own.join("standalone/model.toml")),
        ("model/src", model.join("src")),
        ("check/Cargo.toml", own.join("standalone/check.toml")),
        ("check/src/main.rs", own.join("standalone/check.rs")),
    ];
    // A packaged crate has its own lock file, and a checkout has the workspace's.
    let mut locks = own.ancestors().take(3).map(|up| up.join("Cargo.lock"));
    roots.extend(locks.find(|lock| lock.is_file()).map(|l| ("Cargo.lock", l)));

    let mut files = Vec::new();
    for (name, path) in roots {
        println!("cargo::rerun-if-changed={}", path.display());
        collect(Path::new(name), &path, &mut files)?;
    }
    files.sort();
    let mut list = String::new();
    for (name, path) in files {
        writeln!(list, "({name:?}, include_str!({path:?})),")?;
    }
    let target = Path::new(&env::var("OUT_DIR")?).join("sources.rs");
    Ok(fs::write(target, format!("&[{list}]"))?)
}

fn collect(name: &Path, path: &Path, files: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    if path.is_file() {
        files.push((name.into(), path.into()));
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let path = entry.path();
        if path.is_dir() || path.extension().is_some_and(|end| end == "rs") {
            collect(&name.join(entry.file_name()), &path, files)?;
        }
    }
    Ok(())
}

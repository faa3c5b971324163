//! Embeds the packages that `coretally model` builds on the user's machine.
//!
//! Each is a folder of `embedded/`, made of symbolic links, which `cargo package` follows. Cargo's
//! own files end in `.in` there, since it would leave out a folder with a manifest.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=embedded");
    for package in ["probe", "workloads"] {
        let (root, mut paths) = (Path::new("embedded").join(package), Vec::new());
        collect(&root, &mut paths)?;
        paths.sort();
        let mut list = String::new();
        for path in paths {
            let name = path.strip_prefix(&root)?.to_string_lossy();
            let name = name.trim_end_matches(".in");
            let mut text = fs::read_to_string(&path)?;
            if name.ends_with("Cargo.toml") {
                text = for_embedded_files(&text);
            }
            writeln!(list, "({name:?}, {text:?}),")?;
        }
        let target = Path::new(&env::var("OUT_DIR")?).join(format!("{package}.rs"));
        fs::write(target, format!("&[{list}]"))?;
    }
    Ok(())
}

fn collect(folder: &Path, paths: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, paths)?;
        } else if (path.extension()).is_some_and(|end| end == "rs" || end == "in") {
            paths.push(path);
        }
    }
    Ok(())
}

/// A manifest without what serves tests, and without the workspace members that are not embedded.
fn for_embedded_files(manifest: &str) -> String {
    let mut is_kept = true;
    let lines = manifest.lines().filter(|line| {
        if line.starts_with('[') {
            let unused = [
                "[dev-dependencies]",
                "[[test]]",
                "[[bench]]",
                "[profile.dev",
            ];
            is_kept = !unused.iter().any(|table| line.starts_with(table));
        }
        is_kept
    });
    let lines = lines.map(|line| match line.split(" = ").next() {
        Some("members") => r#"members = ["crates/*"]"#,
        Some("default-members") => "",
        _ => line,
    });
    Vec::from_iter(lines).join("\n")
}

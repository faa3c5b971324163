//! The packages that `build.rs` embeds in the command, and how they are unpacked into the cache
//! folder.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};

use crate::output::tell;

pub(super) struct Embedded {
    name: &'static str,
    /// Each file's path and text.
    files: &'static [(&'static str, &'static str)],
}

/// It has a second package in `check/`.
pub(super) const PROBE: Embedded = Embedded {
    name: "probe",
    files: include!(concat!(env!("OUT_DIR"), "/probe.rs")),
};

pub(super) const WORKLOADS: Embedded = Embedded {
    name: "workloads",
    files: include!(concat!(env!("OUT_DIR"), "/workloads.rs")),
};

/// A package unpacked for one toolchain. Its folder is locked until this is dropped.
pub(super) struct Unpacked {
    pub(super) folder: PathBuf,
    /// Inside the folder.
    pub(super) package: PathBuf,
    /// Changes with the sources.
    pub(super) hash: String,
    /// Whether the sources had to be written.
    pub(super) is_new: bool,
    _lock: File,
}

impl Embedded {
    pub(super) fn unpack(&self, toolchain: &str) -> Result<Unpacked> {
        let version = env!("CARGO_PKG_VERSION");
        let folder = cache_folder()?.join(format!("{}-{version}-{}", self.name, hash(toolchain)));
        self.unpack_in(&folder)
            .with_context(|| cannot_write(&folder))
    }

    fn unpack_in(&self, folder: &Path) -> io::Result<Unpacked> {
        fs::create_dir_all(folder)?;
        let lock = File::create(folder.join("lock"))?;
        if lock.try_lock().is_err() {
            let folder = folder.display();
            tell(
                "note",
                &format!("waiting for another run's build in {folder}"),
            );
            lock.lock()?;
        }

        let (package, stamp) = (folder.join("package"), folder.join("unpacked"));
        let (hash, names) = (hash(self.files), self.files.iter().map(|&(name, _)| name));
        let before = fs::read_to_string(&stamp).unwrap_or_default();
        let is_whole = names.clone().all(|name| package.join(name).exists());
        let is_new = before.lines().next() != Some(&hash) || !is_whole;
        if is_new {
            // Remove stale files, which could clash with the new ones: `a.rs` with `a/mod.rs`.
            let gone = before
                .lines()
                .skip(1)
                .filter(|&old| names.clone().all(|new| new != old));
            gone.for_each(|name| _ = fs::remove_file(package.join(name)));
            self.write(&package)?;
            fs::write(
                stamp,
                format!("{hash}\n{}", Vec::from_iter(names).join("\n")),
            )?;
        }
        Ok(Unpacked {
            folder: folder.into(),
            package,
            hash,
            is_new,
            _lock: lock,
        })
    }

    /// Files that are up to date keep their times, so that cargo does not build them again.
    fn write(&self, package: &Path) -> io::Result<()> {
        for (name, text) in self.files {
            let path = package.join(name);
            if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
                fs::create_dir_all(path.parent().unwrap_or(package))?;
                fs::write(path, text)?;
            }
        }
        Ok(())
    }
}

pub(super) fn cannot_write(folder: &Path) -> String {
    let folder = folder.display();
    format!("cannot write in {folder}; set CORETALLY_CACHE to another folder")
}

pub(super) fn cache_folder() -> Result<PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .filter(|text| !text.is_empty())
            .map(PathBuf::from)
    };
    let shared = variable("XDG_CACHE_HOME").or(env::home_dir().map(|home| home.join(".cache")));
    let folder = variable("CORETALLY_CACHE").or(shared.map(|shared| shared.join("coretally")));
    Ok(std::path::absolute(folder.context(
        "there is no home folder; set CORETALLY_CACHE",
    )?)?)
}

pub(super) fn hash(value: impl Hash) -> String {
    format!(
        "{:016x}",
        BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_sources_replace_those_in_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let unpack = |files| {
            Embedded { name: "", files }
                .unpack_in(folder.path())
                .unwrap()
        };
        let read = |name| fs::read_to_string(folder.path().join("package").join(name)).ok();
        assert!(unpack(&[("a.rs", "old")]).is_new);
        assert!(!unpack(&[("a.rs", "old")]).is_new);
        assert!(unpack(&[("a/mod.rs", "new")]).is_new);
        assert_eq!([read("a.rs"), read("a/mod.rs")], [None, Some("new".into())]);

        fs::remove_dir_all(folder.path().join("package")).unwrap();
        assert!(unpack(&[("a/mod.rs", "new")]).is_new);
    }
}

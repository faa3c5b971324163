//! Files that are written whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, linkat};

use crate::failure::wrong_usage;

/// A file that has no name until it is complete, so that a killed process leaves nothing behind.
pub(crate) struct Draft {
    path: PathBuf,
    file: File,
    /// A pipe or a device can't be replaced, and is written as it is.
    place: Option<Place>,
}

/// Where a path leads.
struct Place {
    folder: PathBuf,
    target: PathBuf,
    /// Of the file that is there already.
    permissions: Option<Permissions>,
}

impl Draft {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let create = || {
            let place = Place::of(path)?;
            let file = match &place {
                Some(place) => place.unnamed_file()?,
                None => File::create(path)?,
            };
            let path = path.into();
            io::Result::Ok(Self { path, file, place })
        };
        create().with_context(|| cannot_write(path))
    }

    /// Takes the place of whatever had its path.
    pub(crate) fn publish(self) -> Result<()> {
        let published = self.place.map_or(Ok(()), |place| place.take(&self.file));
        published.with_context(|| cannot_write(&self.path))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Place {
    fn of(path: &Path) -> io::Result<Option<Self>> {
        let (target, permissions) = match fs::metadata(path) {
            Ok(old) if old.is_file() => (path.canonicalize()?, Some(old.permissions())),
            Ok(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(_) => return Ok(None),
            Err(_) => (std::path::absolute(path)?, None),
        };
        let folder = target.parent().unwrap_or(&target).to_owned();
        if !folder.is_dir() {
            return Err(io::Error::other(
                "its folder does not exist; create it first",
            ));
        }
        Ok(Some(Self {
            folder,
            target,
            permissions,
        }))
    }

    fn unnamed_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.folder)
    }

    /// A link replaces nothing, so the file has a temporary name for a moment.
    fn take(self, mut file: &File) -> io::Result<()> {
        let settle = |file: &File| {
            (self.permissions.clone()).map_or(Ok(()), |old| file.set_permissions(old))?;
            file.sync_all()
        };
        settle(file)?;
        let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
        let link = |name: &Path| Ok(linkat(CWD, &unnamed, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let names = tempfile::Builder::new();
        let named = names.make_in(&self.folder, link).or_else(|_| {
            // Without O_TMPFILE, as on NFS, the file was deleted and can't be linked.
            let mut copy = names.make_in(&self.folder, |name| File::create_new(name))?;
            file.rewind()?;
            io::copy(&mut file, copy.as_file_mut())?;
            settle(copy.as_file())?;
            io::Result::Ok(tempfile::NamedTempFile::from_parts(
                (),
                copy.into_temp_path(),
            ))
        })?;
        Ok(named.into_temp_path().persist(&self.target)?)
    }
}

/// Has `fill` write a file that takes the place of `path` only once it is complete.
pub(crate) fn write_whole(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let mut draft = Draft::create(path)?;
    fill(&mut draft.file).with_context(|| cannot_write(path))?;
    draft.publish()
}

pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let check = || Place::of(path)?.map_or(Ok(()), |place| place.unnamed_file().map(drop));
    check().with_context(|| cannot_write(path))
}

/// Refuses to write `path` if, by any name, it is one of the inputs.
pub(crate) fn spare(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<()> {
    let identity = |path: &Path| {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some((file.dev(), file.ino()))
    };
    let output = identity(path);
    let mut inputs = inputs.iter().map(AsRef::as_ref);
    match inputs.find(|input| output.is_some() && identity(input) == output) {
        None => Ok(()),
        Some(input) => Err(wrong_usage(format!(
            "{}: that would replace the input {}; give another name",
            cannot_write(path),
            input.display()
        ))),
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_has_no_name_until_it_is_published() {
        let folder = tempfile::tempdir().unwrap();
        let (path, usual) = (folder.path().join("new"), folder.path().join("usual"));
        let mut draft = Draft::create(&path).unwrap();
        draft.write_all(b"whole").unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        draft.publish().unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert_eq!(fs::read(&path).unwrap(), b"whole");
        fs::write(&usual, "").unwrap();
        let mode = |path| fs::metadata(path).unwrap().mode();
        assert_eq!(mode(&path), mode(&usual));
    }

    #[test]
    fn a_draft_that_cannot_be_linked_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new");
        let mut draft = Draft::create(&path).unwrap();
        draft.file = tempfile::NamedTempFile::new().unwrap().into_file();
        draft.write_all(b"whole").unwrap();
        draft.publish().unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert_eq!(fs::read(&path).unwrap(), b"whole");
    }
}

//! Files that are written whole or not at all.

use std::ffi::CString;
use std::fs::{self, File, Metadata, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::figure::{Error, Result};

/// A file that has no name until it is complete, so that a killed process leaves nothing behind.
pub struct Draft {
    path: PathBuf,
    file: File,
    /// A pipe, a device or this process's own output can't be replaced, and is added to.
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
    /// Starts an empty file.
    pub fn create(path: &Path) -> Result<Self> {
        let create = || {
            let place = Place::of(path)?;
            let file = match &place {
                Some(place) => place.unnamed_file()?,
                None => File::options().append(true).open(path)?,
            };
            let path = path.into();
            io::Result::Ok(Self { path, file, place })
        };
        create().map_err(|cause| cannot_write(path, cause))
    }

    /// Takes the place of whatever had its path.
    pub fn publish(self) -> Result<()> {
        let published = self.place.map_or(Ok(()), |place| place.take(&self.file));
        published.map_err(|cause| cannot_write(&self.path, cause))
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
            Ok(old) if is_own_output(&old) => return Ok(None),
            Ok(old) if old.is_file() && old.permissions().readonly() => {
                return Err(io::Error::other("it is read-only; give another name"));
            }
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
        let mut unnamed = File::options();
        unnamed.read(true).write(true).custom_flags(libc::O_TMPFILE);
        unnamed.open(&self.folder).or_else(|_| {
            // Some file systems, such as NFS, have no such files.
            let name = self.temporary_name();
            let file = File::create_new(&name)?;
            fs::remove_file(name).map(|()| file)
        })
    }

    fn temporary_name(&self) -> PathBuf {
        let unique = RandomState::new().hash_one(std::process::id());
        self.folder.join(format!(".coretally-{unique:016x}"))
    }

    /// A link replaces nothing, so the file has a temporary name for a moment.
    fn take(self, mut file: &File) -> io::Result<()> {
        let settle = |file: &File| {
            (self.permissions.clone()).map_or(Ok(()), |old| file.set_permissions(old))?;
            file.sync_all()
        };
        settle(file)?;
        let name = self.temporary_name();
        let named = link(file, &name).or_else(|_| {
            // A file that was deleted can't be linked.
            let mut copy = File::create_new(&name)?;
            file.rewind()?;
            io::copy(&mut file, &mut copy)?;
            settle(&copy)
        });
        let taken = named.and_then(|()| fs::rename(&name, &self.target));
        taken.inspect_err(|_| drop(fs::remove_file(&name)))
    }
}

/// As `/dev/stdout` is, when the shell has sent it to a log.
fn is_own_output(file: &Metadata) -> bool {
    let outputs = ["/proc/self/fd/1", "/proc/self/fd/2"].map(fs::metadata);
    (outputs.iter().flatten()).any(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()))
}

/// Gives an unnamed file a name. `fs::hard_link` would link the entry in `/proc` itself.
fn link(file: &File, name: &Path) -> io::Result<()> {
    let from = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let to = CString::new(name.as_os_str().as_bytes())?;
    let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
    // SAFETY: both paths end in a zero, and outlive the call.
    match unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), follow) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Has `fill` write a file that takes the place of `path` only once it is complete.
pub fn write_whole(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let mut draft = Draft::create(path)?;
    fill(&mut draft.file).map_err(|cause| cannot_write(path, cause))?;
    draft.publish()
}

/// Fails now if a file could not be started there later.
pub fn check_writable(path: &Path) -> Result<()> {
    let check = || Place::of(path)?.map_or(Ok(()), |place| place.unnamed_file().map(drop));
    check().map_err(|cause| cannot_write(path, cause))
}

fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::system(format!("cannot write {}: {cause}", path.display()))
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

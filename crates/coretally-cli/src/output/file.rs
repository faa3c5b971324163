//! Files that are written whole or not at all.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Has `fill` write a file that takes the place of `path` only once it is complete.
pub(crate) fn write_whole(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let write = || match draft_for(path)? {
        Some((mut draft, target)) => {
            fill(draft.as_file_mut())?;
            draft.as_file().sync_all()?;
            draft.persist(target).map(drop).map_err(io::Error::from)
        }
        None => fill(&mut File::create(path)?),
    };
    write().with_context(|| cannot_write(path))
}

pub(crate) fn check_writable(path: &Path) -> Result<()> {
    draft_for(path)
        .map(drop)
        .with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// A temporary file beside the one that `path` leads to. A pipe or a device can't be replaced.
fn draft_for(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    let (target, permissions) = match fs::metadata(path) {
        Ok(old) if old.is_file() => (path.canonicalize()?, old.permissions()),
        Ok(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(_) => return Ok(None),
        Err(_) => (std::path::absolute(path)?, Permissions::from_mode(0o666)),
    };
    let folder = target.parent().unwrap_or(&target);
    if !folder.is_dir() {
        return Err(io::Error::other(
            "its folder does not exist; create it first",
        ));
    }
    let draft = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(folder)?;
    Ok(Some((draft, target)))
}

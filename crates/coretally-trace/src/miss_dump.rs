//! Writes the misses of chosen caches, as gzipped lines of `pid,0xpc,0xaddress`.

use crate::{Error, Result};
use coretally_model::{Access, CacheId, Observer};
use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;
use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// An observer that writes misses to files. None appears until `finish`.
pub struct MissDump {
    files: Vec<DumpFile>,
    file_of_cache: FxHashMap<CacheId, usize>,
}

struct DumpFile {
    path: PathBuf,
    /// After a failure to write, the error.
    writer: io::Result<BufWriter<GzEncoder<NamedTempFile>>>,
}

impl MissDump {
    /// Starts a file for each path. Caches may share one.
    pub fn create(targets: &[(CacheId, PathBuf)]) -> Result<Self> {
        let mut files: Vec<DumpFile> = Vec::new();
        let mut file_of_cache = FxHashMap::default();
        for (cache, path) in targets {
            let known = files.iter().position(|file| file.path == *path);
            file_of_cache.insert(*cache, known.unwrap_or(files.len()));
            if known.is_none() {
                files.push(DumpFile::create(path).map_err(|error| failed(path, error))?);
            }
        }
        Ok(Self {
            files,
            file_of_cache,
        })
    }

    /// Completes the files, and gives them their names.
    pub fn finish(self) -> Result<()> {
        self.files
            .into_iter()
            .try_for_each(|DumpFile { path, writer }| {
                let complete = || {
                    writer?
                        .into_inner()?
                        .finish()?
                        .persist(&path)
                        .map_err(io::Error::from)
                };
                complete().map(drop).map_err(|error| failed(&path, error))
            })
    }
}

impl DumpFile {
    fn create(path: &Path) -> io::Result<Self> {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a plain file"));
        }
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
        Ok(Self {
            path: path.to_owned(),
            writer: Ok(BufWriter::new(GzEncoder::new(file, Compression::fast()))),
        })
    }
}

impl Observer for MissDump {
    fn miss(&mut self, cache: CacheId, access: &Access) {
        let (pid, pc, address) = (access.thread.pid, access.pc, access.address);
        if let Some(&index) = self.file_of_cache.get(&cache)
            && let Ok(writer) = &mut self.files[index].writer
            && let Err(error) = writeln!(writer, "{pid},{pc:#x},{address:#x}")
        {
            self.files[index].writer = Err(error);
        }
    }
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::new(path, format!("the misses can't be written here: {error}"))
}

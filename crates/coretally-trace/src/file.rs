//! Opens what users name, and reads it whole, within a limit.

use crate::{Error, Result};
use coretally::internal::units::size;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// How long a named pipe may be without a writer. One that it has may take any time.
const WRITER_WAIT: Duration = Duration::from_secs(3);
/// Enough to tell a file's kind.
const START_BYTES: u64 = 4096;

/// Reads a text file of up to `limit` bytes, in UTF-8 or as its byte-order mark says.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    Started::open(path)?.text(limit)
}

/// The lines of a text, with any system's line ends.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

pub(crate) fn open(path: &Path) -> Result<File> {
    let is_pipe = path.metadata().is_ok_and(|file| file.file_type().is_fifo());
    let opened = if is_pipe {
        open_pipe(path)
    } else {
        File::open(path)
    };
    opened.map_err(|error| Error::new(path, error))
}

/// Opening blocks until there is a writer, so another thread does it, and may be left waiting.
fn open_pipe(path: &Path) -> io::Result<File> {
    let (path, (sender, opened)) = (path.to_owned(), mpsc::channel());
    thread::Builder::new().spawn(move || sender.send(File::open(path)))?;
    let unused = |_| io::Error::other("nothing writes to this pipe; start its writer first");
    opened.recv_timeout(WRITER_WAIT).map_err(unused)?
}

/// A file whose first bytes have been read. It may be a pipe, which can't be read again.
pub(crate) struct Started<'a> {
    path: &'a Path,
    file: File,
    pub(crate) start: Vec<u8>,
}

impl<'a> Started<'a> {
    pub(crate) fn open(path: &'a Path) -> Result<Self> {
        let (file, mut start) = (open(path)?, Vec::new());
        let read = (&file).take(START_BYTES).read_to_end(&mut start);
        read.map_err(|error| Error::new(path, error))?;
        Ok(Self { path, file, start })
    }

    pub(crate) fn text(self, limit: u64) -> Result<String> {
        let decode = |bytes: &[u8]| encoding_rs::UTF_8.decode(bytes).0.into_owned();
        if decode(&self.start).contains('\0') {
            let message = "it is not text, or is UTF-16 without a byte-order mark";
            return Err(Error::new(self.path, message));
        }
        Ok(decode(&self.bytes(limit)?))
    }

    pub(crate) fn bytes(self, limit: u64) -> Result<Vec<u8>> {
        let Self {
            path,
            file,
            start: mut bytes,
        } = self;
        let failed = |error: io::Error| Error::new(path, error);
        // A pipe states no length.
        let stated = file.metadata().map_err(failed)?.len();
        if stated <= limit {
            let room = bytes.try_reserve_exact(stated as usize);
            room.map_err(|error| failed(error.into()))?;
            let most = (limit + 1).saturating_sub(bytes.len() as u64);
            file.take(most).read_to_end(&mut bytes).map_err(failed)?;
        }
        if stated.max(bytes.len() as u64) > limit {
            let limit = size(limit as f64);
            let message = format!("it is larger than {limit}, the limit for such a file");
            return Err(Error::new(path, message));
        }
        Ok(bytes)
    }
}

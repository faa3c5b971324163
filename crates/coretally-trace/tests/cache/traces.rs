//! Writes small traces, and reads them back.

use coretally_model::Event;
use coretally_trace::{Error, Recording, Result};
use std::io::{Cursor, Write};
use std::ops::ControlFlow;
use std::path::Path;
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

/// Type, size and value.
pub(crate) type Entry = (u16, u16, u64);

pub(crate) const PID: u32 = 77;

pub(crate) fn timestamp(time: u64) -> Entry {
    (28, 2, time)
}

pub(crate) fn encode(entries: &[Entry]) -> Vec<u8> {
    let bytes = |&(kind, size, value): &Entry| {
        [
            &kind.to_le_bytes()[..],
            &size.to_le_bytes(),
            &value.to_le_bytes(),
        ]
        .concat()
    };
    entries.iter().flat_map(bytes).collect()
}

/// One thread's plain trace: four entries, the body, and two more.
pub(crate) fn trace(tid: u64, body: &[Entry]) -> Vec<u8> {
    let head = [(25, 0, 7), (28, 12, 7), (22, 4, tid), (24, 4, PID.into())];
    encode(&[&head, body, &[(23, 4, tid), (26, 0, 0)]].concat())
}

/// A trace of several buffers, which compresses only a little.
pub(crate) fn long_trace() -> Vec<u8> {
    let loads = (0..10_000_u64).map(|n| (0, 8, n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    trace(1, &loads.collect::<Vec<_>>())
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut writer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap()
}

fn lz4(bytes: &[u8]) -> Vec<u8> {
    let mut writer = lz4_flex::frame::FrameEncoder::new(Vec::new());
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap()
}

pub(crate) fn zip(members: &[(&str, &[u8])], method: CompressionMethod) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = SimpleFileOptions::default().compression_method(method);
        writer.start_file(*name, options).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// The same bytes in every container.
pub(crate) fn containers(bytes: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let (front, back) = bytes.split_at(bytes.len() / 2 + 1);
    let chunks = [("chunk.0001", back), ("chunk.0000", front)];
    let mut snappy = snap::write::FrameEncoder::new(Vec::new());
    snappy.write_all(bytes).unwrap();
    vec![
        ("plain", bytes.to_vec()),
        ("gzip", [gzip(front), gzip(back)].concat()),
        ("snappy", snappy.into_inner().unwrap()),
        ("lz4", [lz4(front), lz4(back)].concat()),
        ("zip", zip(&chunks, CompressionMethod::DEFLATE)),
        ("stored zip", zip(&chunks, CompressionMethod::STORE)),
    ]
}

/// The events and the warnings.
pub(crate) fn read(path: &Path) -> Result<(Vec<Event>, Vec<Error>)> {
    let mut events = Vec::new();
    let keep = |batch: &[Event]| {
        events.extend(batch);
        ControlFlow::Continue(())
    };
    let warnings = Recording::open(path)?.read(keep, |_| {})?;
    Ok((events, warnings))
}

/// `read`, on a file called `one.trace`.
pub(crate) fn read_bytes(bytes: &[u8]) -> Result<(Vec<Event>, Vec<Error>)> {
    let folder = folder(&[("one.trace", bytes)]);
    read(&folder.path().join("one.trace"))
}

pub(crate) fn folder(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

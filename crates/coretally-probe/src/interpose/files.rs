//! Hides or replaces the files that would reveal the real machine.

use std::ffi::{CStr, c_char, c_int};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{FromRawFd, IntoRawFd};

use coretally_core::NodeId;

use super::kernel;
use crate::executor::raw::real;
use crate::executor::{Guard, enter};

/// The real machine's limits on CPU time and memory, and its huge pages.
const HIDDEN: [&str; 2] = ["/proc/self/cgroup", "/sys/kernel/mm/transparent_hugepage/"];

type Open = unsafe extern "C" fn(*const c_char, c_int, ...) -> c_int;

/// What `std` opens files with. libc's takes the mode as a variadic argument, which Rust 1.94 can't
/// define. On x86-64, that is passed as a fixed one is.
#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the program vouches for the path.
    let name = unsafe { CStr::from_ptr(path) }.to_str().unwrap_or_default();
    match enter().and_then(|mut sim| contents(&mut sim, name)) {
        // SAFETY: the arguments are the program's own.
        None => unsafe { real!(c"open64" as Open)(path, flags, mode) },
        Some(text) => text
            .and_then(|text| file_with(&text))
            .unwrap_or_else(|| kernel::fail(libc::ENOENT) as c_int),
    }
}

/// `None` leaves the file to the real kernel. `Some(None)` means that it does not exist.
fn contents(sim: &mut Guard, path: &str) -> Option<Option<String>> {
    if HIDDEN.iter().any(|hidden| path.starts_with(hidden)) {
        return Some(None);
    }
    if let Some(text) = sim.setup.files.get(path).cloned() {
        sim.facts.has_counted_cpus = true;
        return Some(Some(text));
    }
    let node = path.strip_prefix("/sys/devices/system/node/node")?;
    let node = NodeId(node.strip_suffix("/meminfo")?.parse().ok()?);
    Some(sim.setup.node_bytes.get(&node).map(|bytes| {
        let free = bytes.saturating_sub(sim.machine.bytes_on(node));
        let (total, free) = (bytes >> 10, free >> 10);
        format!("Node {node} MemTotal: {total} kB\nNode {node} MemFree: {free} kB\n")
    }))
}

fn file_with(text: &str) -> Option<c_int> {
    // SAFETY: the name is a string, and nobody else owns a new descriptor.
    let mut file = unsafe {
        let descriptor = libc::memfd_create(c"modelled".as_ptr(), libc::MFD_CLOEXEC);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
    };
    file.write_all(text.as_bytes()).and(file.rewind()).ok()?;
    Some(file.into_raw_fd())
}

//! Pages that the kernel fills and moves.

use std::fs::File;
use std::io::Read;
use std::thread;

const BYTES: usize = 4 << 20;

/// The main thread reads a file. Another thread makes the buffer larger, and sums it.
pub(crate) fn run() {
    let mut bytes = vec![0_u8; BYTES];
    let filled = File::open("/dev/zero").and_then(|mut file| file.read_exact(&mut bytes));
    filled.unwrap();
    let sum = move || {
        bytes.reserve(8 * BYTES);
        bytes.iter().fold(0, |all, byte| all | byte)
    };
    println!("{}", thread::spawn(sum).join().unwrap());
}

//! Plain loads and stores, and the functions that copy, fill and compare memory.

use std::ffi::{c_int, c_void};

use coretally_model::AccessKind::{self, Load, Store};

use crate::carrier::{Inside, enter};
use crate::world::Piece;

/// Models an access of at least one byte, which the caller is about to make.
#[inline(always)]
pub(super) fn touch(inside: &mut Inside, pc: u64, address: u64, size: u64, kind: AccessKind) {
    if !inside.try_private_hit(address, size, kind) {
        inside.access(Piece {
            pc,
            address,
            size,
            kind,
        });
    }
}

/// Models a pass over some ranges of one size, side by side.
#[inline(always)]
pub(super) fn sweep<const N: usize>(pc: u64, ranges: [(u64, AccessKind); N], size: usize) {
    let Some(mut inside) = enter() else { return };
    let (line, size) = (inside.line_size(), size as u64);
    let mut done = [0; N];
    while done.iter().any(|&done| done < size) {
        for ((start, kind), done) in ranges.into_iter().zip(&mut done) {
            let address = start.wrapping_add(*done);
            let piece = (line - (address & (line - 1))).min(size - *done);
            if piece > 0 {
                touch(&mut inside, pc, address, piece, kind);
                *done += piece;
            }
        }
    }
}

macro_rules! sized {
    ($($size:literal)*) => {$(
        hook!(concat!("__asan_load", $size), "rsi", fn(address: u64, pc: u64) {
            if let Some(mut inside) = enter() {
                touch(&mut inside, pc, address, $size, Load);
            }
        });
        hook!(concat!("__asan_store", $size), "rsi", fn(address: u64, pc: u64) {
            if let Some(mut inside) = enter() {
                touch(&mut inside, pc, address, $size, Store);
            }
        });
    )*};
}
sized!(1 2 4 8 16);

// These are the wide, odd and unaligned ones.
hook!("__asan_loadN", "rdx", fn(address: u64, size: u64, pc: u64) {
    if let Some(mut inside) = enter().filter(|_| size > 0) {
        touch(&mut inside, pc, address, size, Load);
    }
});
hook!("__asan_storeN", "rdx", fn(address: u64, size: u64, pc: u64) {
    if let Some(mut inside) = enter().filter(|_| size > 0) {
        touch(&mut inside, pc, address, size, Store);
    }
});

type Bytes = *mut c_void;

macro_rules! copies {
    ($($name:literal)*) => {$(
        hook!($name, "rcx", fn(to: Bytes, from: Bytes, size: usize, pc: u64) -> Bytes {
            sweep(pc, [(from as u64, Load), (to as u64, Store)], size);
            // SAFETY: the program asked for this copy.
            unsafe { libc::memmove(to, from, size) }
        });
    )*};
}
copies!("__asan_memcpy" "__asan_memmove" "__tsan_memcpy" "__tsan_memmove");

macro_rules! fills {
    ($($name:literal)*) => {$(
        hook!($name, "rcx", fn(to: Bytes, byte: c_int, size: usize, pc: u64) -> Bytes {
            sweep(pc, [(to as u64, Store)], size);
            // SAFETY: the program asked for this fill.
            unsafe { libc::memset(to, byte, size) }
        });
    )*};
}
fills!("__asan_memset" "__tsan_memset");

macro_rules! comparisons {
    ($($name:literal)*) => {$(
        hook!($name, "rcx", fn(a: *const u8, b: *const u8, size: usize, pc: u64) -> c_int {
            // SAFETY: the program asked to compare this many bytes of each.
            let difference = |at: usize| unsafe { c_int::from(*a.add(at)) - c_int::from(*b.add(at)) };
            let first = (0..size).find(|&at| difference(at) != 0);
            let result = first.map_or(0, difference);
            sweep(pc, [(a as u64, Load), (b as u64, Load)], first.map_or(size, |at| at + 1));
            result
        });
    )*};
}
comparisons!("__wrap_memcmp" "__wrap_bcmp");

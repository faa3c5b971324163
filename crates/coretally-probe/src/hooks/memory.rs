//! Plain loads and stores, and the functions that copy, fill and compare memory.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::mem::offset_of;

use coretally_model::AccessKind::{self, Load, Store};

use crate::executor::{Guard, enter_without_flush};
use crate::simulator::RawAccess;
use crate::simulator::fast_path::{GROUPS, LINE_SHIFT, LOADS, RecentLines, STORES};

/// Models an access of at least one byte, which the caller is about to make.
#[inline(always)]
pub(super) fn touch(sim: &mut Guard, pc: u64, address: u64, size: u64, kind: AccessKind) {
    if !sim.try_private_hit(pc, address, size, kind) {
        sim.access(RawAccess {
            pc,
            address,
            size,
            kind,
        });
    }
}

/// Models a pass over several ranges of the same size, a cache line of each in turn.
#[inline(never)]
pub(super) fn access_ranges<const N: usize>(pc: u64, ranges: [(u64, AccessKind); N], size: usize) {
    let Some(mut sim) = enter_without_flush() else {
        return;
    };
    let (line, size) = (sim.line_size(), size as u64);
    let mut done = [0; N];
    while done.iter().any(|&done| done < size) {
        for ((start, kind), done) in ranges.into_iter().zip(&mut done) {
            let address = start.wrapping_add(*done);
            let piece = (line - (address & (line - 1))).min(size - *done);
            if piece > 0 {
                touch(&mut sim, pc, address, piece, kind);
                *done += piece;
            }
        }
    }
}

/// Exports a hook for an access. It only counts an access to a line in `$table`, and passes any
/// other to `$model`. `$length` is the access's size, or the register that holds that.
macro_rules! access {
    ($name:expr, $length:literal, $table:ident, $model:ident) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn entry() {
                naked_asm!(
                    ".p2align 6",
                    // The first byte chooses the entry, and the last byte's line is compared with
                    // it, so an access that spans two lines never matches.
                    concat!("lea rcx, [rdi + ", $length, " - 1]; shr rcx, {shift}"),
                    "mov eax, edi; shr eax, {shift}; and eax, {groups} - 1",
                    "lea rdx, [rip + {table}]",
                    "cmp rcx, [rdx + {lines} + rax * 8]; jne 2f",
                    "inc qword ptr [rdx + {tally}]; ret",
                    concat!("2: mov rsi, ", $length, "; mov rdx, [rsp]; dec rdx; jmp {model}"),
                    shift = const LINE_SHIFT,
                    groups = const GROUPS,
                    lines = const offset_of!(RecentLines, lines),
                    tally = const offset_of!(RecentLines, tally),
                    table = sym $table,
                    model = sym $model,
                )
            }
        };
    };
    ($($suffix:literal $length:literal),*) => {$(
        access!(concat!("__asan_load", $suffix), $length, LOADS, load);
        access!(concat!("__asan_store", $suffix), $length, STORES, store);
    )*};
}
// `N` is for accesses that are wide, unaligned or of an odd size.
access!(1 1, 2 2, 4 4, 8 8, 16 16, "N" "rsi");

extern "C" fn load(address: u64, size: u64, pc: u64) {
    if let Some(mut sim) = enter_without_flush().filter(|_| size > 0) {
        touch(&mut sim, pc, address, size, Load);
    }
}

extern "C" fn store(address: u64, size: u64, pc: u64) {
    if let Some(mut sim) = enter_without_flush().filter(|_| size > 0) {
        touch(&mut sim, pc, address, size, Store);
    }
}

type Bytes = *mut c_void;

macro_rules! copies {
    ($($name:literal)*) => {$(
        hook!($name, "rcx", fn(to: Bytes, from: Bytes, size: usize, pc: u64) -> Bytes {
            access_ranges(pc, [(from as u64, Load), (to as u64, Store)], size);
            // SAFETY: the program asked for this copy.
            unsafe { libc::memmove(to, from, size) }
        });
    )*};
}
copies!("__asan_memcpy" "__asan_memmove" "__tsan_memcpy" "__tsan_memmove");

macro_rules! fills {
    ($($name:literal)*) => {$(
        hook!($name, "rcx", fn(to: Bytes, byte: c_int, size: usize, pc: u64) -> Bytes {
            access_ranges(pc, [(to as u64, Store)], size);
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
            access_ranges(pc, [(a as u64, Load), (b as u64, Load)], first.map_or(size, |at| at + 1));
            result
        });
    )*};
}
comparisons!("__wrap_memcmp" "__wrap_bcmp");

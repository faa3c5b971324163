//! Atomic operations. LLVM's pass replaces each with a call, so the hook must also perform it.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use coretally_model::AccessKind::{self, Atomic, Load, Store};
use coretally_model::timing::AtomicAccess;

use super::memory::touch;
use crate::executor::enter;

/// C's `memory_order_relaxed`.
const RELAXED: c_int = 0;
/// C's `memory_order_seq_cst`, which makes a store or a fence as costly as an exchange.
const SEQ_CST: c_int = 5;

/// The instruction `pause`, which no pass instruments.
const PAUSE: [u8; 2] = [0xf3, 0x90];
/// A spin loop lies within this many bytes of its load.
const LOOP_BYTES: usize = 64;

fn has_pause(pc: u64) -> bool {
    let start = (pc as usize - LOOP_BYTES) as *const u8;
    // SAFETY: `pc` is in the program's code. The linker puts the C runtime's start before that, and
    // the procedure linkage table after it, and each is longer than this.
    let code = unsafe { std::slice::from_raw_parts(start, 2 * LOOP_BYTES) };
    code.windows(2).any(|bytes| bytes == PAUSE)
}

#[inline(always)]
fn model<T>(cell: &T, kind: AccessKind, order: c_int, pc: u64) {
    let (address, size) = (std::ptr::from_ref(cell) as u64, size_of::<T>() as u64);
    model_at(address, size, kind, order, pc);
}

/// The hooks share one copy of this, which halves the time that the probe takes to build.
#[inline(never)]
fn model_at(address: u64, size: u64, kind: AccessKind, order: c_int, pc: u64) {
    // SAFETY: a prefetch accesses nothing. It lets the real miss overlap with the modelling.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) };
    if let Some(mut sim) = enter() {
        // An unrolled loop of atomics could get far ahead between the checks of its basic blocks.
        if sim.is_turn_over() {
            sim.await_turn();
        }
        sim.before_atomic(
            AtomicAccess {
                pc,
                address,
                kind,
                is_relaxed: order == RELAXED,
            },
            || has_pause(pc),
        );
        let before = sim.current.timed.clock;
        touch(&mut sim, pc, address, size, kind);
        sim.follow_lock(pc, address, before);
    }
}

macro_rules! atomics {
    ($bits:literal, $cell:ty, $value:ty) => {
        hook!(concat!("__tsan_atomic", $bits, "_load"), "rdx",
            fn(cell: &$cell, order: c_int, pc: u64) -> $value {
            model(cell, Load, order, pc);
            cell.load(SeqCst)
        });
        hook!(concat!("__tsan_atomic", $bits, "_store"), "rcx",
            fn(cell: &$cell, value: $value, order: c_int, pc: u64) {
            model(cell, if order == SEQ_CST { Atomic } else { Store }, order, pc);
            cell.store(value, if order == SEQ_CST { SeqCst } else { Release });
        });
        hook!(concat!("__tsan_atomic", $bits, "_compare_exchange_val"), "r9",
            fn(cell: &$cell, old: $value, new: $value, order: c_int, _failure: c_int, pc: u64) -> $value {
            model(cell, Atomic, order, pc);
            let (Ok(found) | Err(found)) = cell.compare_exchange(old, new, SeqCst, SeqCst);
            found
        });
        atomics!($bits, $cell, $value: "exchange" swap, "fetch_add" fetch_add, "fetch_sub" fetch_sub,
            "fetch_and" fetch_and, "fetch_or" fetch_or, "fetch_xor" fetch_xor, "fetch_nand" fetch_nand);
    };
    ($bits:literal, $cell:ty, $value:ty: $($name:literal $method:ident),*) => {$(
        hook!(concat!("__tsan_atomic", $bits, "_", $name), "rcx",
            fn(cell: &$cell, value: $value, order: c_int, pc: u64) -> $value {
            model(cell, Atomic, order, pc);
            cell.$method(value, SeqCst)
        });
    )*};
}
atomics!(8, AtomicU8, u8);
atomics!(16, AtomicU16, u16);
atomics!(32, AtomicU32, u32);
atomics!(64, AtomicU64, u64);

#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_thread_fence(order: c_int) {
    if order == SEQ_CST {
        match enter() {
            Some(mut sim) => {
                let time = sim.delays.fence;
                sim.work(time);
            }
            None => fence(SeqCst),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_signal_fence(_order: c_int) {}

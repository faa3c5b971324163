//! Atomic operations. LLVM's pass replaces each with a call, so the hook must also perform it.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use coretally_model::AccessKind::{self, Atomic, Load, Store};

use super::memory::touch;
use crate::executor::enter;

/// C's `memory_order_seq_cst`, which makes a store or a fence as costly as an exchange.
const SEQ_CST: c_int = 5;

#[inline(always)]
fn model<T>(cell: &T, kind: AccessKind, pc: u64) {
    if let Some(mut sim) = enter() {
        let address = std::ptr::from_ref(cell) as u64;
        if kind == Load {
            sim.poll(pc, address);
        }
        let before = sim.current.timed.clock;
        touch(&mut sim, pc, address, size_of::<T>() as u64, kind);
        sim.follow_lock(pc, address, before);
    }
}

macro_rules! atomics {
    ($bits:literal, $cell:ty, $value:ty) => {
        hook!(concat!("__tsan_atomic", $bits, "_load"), "rdx",
            fn(cell: &$cell, _order: c_int, pc: u64) -> $value {
            model(cell, Load, pc);
            cell.load(SeqCst)
        });
        hook!(concat!("__tsan_atomic", $bits, "_store"), "rcx",
            fn(cell: &$cell, value: $value, order: c_int, pc: u64) {
            model(cell, if order == SEQ_CST { Atomic } else { Store }, pc);
            cell.store(value, SeqCst);
        });
        hook!(concat!("__tsan_atomic", $bits, "_compare_exchange_val"), "r9",
            fn(cell: &$cell, old: $value, new: $value, _order: c_int, _failure: c_int, pc: u64) -> $value {
            model(cell, Atomic, pc);
            let (Ok(found) | Err(found)) = cell.compare_exchange(old, new, SeqCst, SeqCst);
            found
        });
        atomics!($bits, $cell, $value: "exchange" swap, "fetch_add" fetch_add, "fetch_sub" fetch_sub,
            "fetch_and" fetch_and, "fetch_or" fetch_or, "fetch_xor" fetch_xor, "fetch_nand" fetch_nand);
    };
    ($bits:literal, $cell:ty, $value:ty: $($name:literal $method:ident),*) => {$(
        hook!(concat!("__tsan_atomic", $bits, "_", $name), "rcx",
            fn(cell: &$cell, value: $value, _order: c_int, pc: u64) -> $value {
            model(cell, Atomic, pc);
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

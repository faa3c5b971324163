//! Gives `main` an aligned stack.
//!
//! Linux moves the main thread's stack by a random multiple of 16 bytes, unless address
//! randomisation can be turned off. That would decide which local variables share a cache line.
//! Everything else that it randomises moves by whole pages.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::executor::raw::real;

const ALIGNMENT: i32 = 64 << 10;

type Pointer = *mut c_void;
type Start =
    unsafe extern "C" fn(Pointer, c_int, Pointer, Pointer, Pointer, Pointer, Pointer) -> c_int;

static MAIN: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// A program's entry point calls this with its `main`. See
/// <https://refspecs.linuxbase.org/LSB_3.1.0/LSB-generic/LSB-generic/baselib---libc-start-main-.html>.
#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_start_main(
    main: Pointer,
    count: c_int,
    arguments: Pointer,
    init: Pointer,
    fini: Pointer,
    loader_fini: Pointer,
    stack_end: Pointer,
) -> c_int {
    MAIN.store(main, Relaxed);
    // SAFETY: the arguments are the caller's own, and `aligned_main` passes on those of `main`.
    unsafe {
        let start = real!(c"__libc_start_main" as Start);
        start(
            aligned_main as Pointer,
            count,
            arguments,
            init,
            fini,
            loader_fini,
            stack_end,
        )
    }
}

#[unsafe(naked)]
unsafe extern "C" fn aligned_main() {
    naked_asm!(
        "push rbp; mov rbp, rsp; and rsp, {mask}",
        "call qword ptr [rip + {main}]",
        "leave; ret",
        mask = const -ALIGNMENT,
        main = sym MAIN,
    )
}

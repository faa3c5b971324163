//! Direct access to the real kernel and the real libc, bypassing `interpose`.

use std::arch::asm;
use std::ffi::CStr;

/// A system call's arguments.
pub(crate) type Arguments = [u64; 6];

/// Makes a system call. A failure returns the negated error number.
///
/// # Safety
/// The arguments must be right for the call.
pub(crate) unsafe fn system_call(number: i64, arguments: Arguments) -> i64 {
    let result;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the call.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// The thread pointer, which is also the thread's `pthread_t`.
#[inline(always)]
pub(crate) fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the x86-64 ABI keeps the thread pointer at its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// libc's own function of this name and type. Use it inside `unsafe`.
macro_rules! real {
    ($name:tt as $type:ty) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let find = || $crate::executor::raw::find($name);
        std::mem::transmute::<usize, $type>(*ADDRESS.get_or_init(find))
    }};
}
pub(crate) use real;

/// The address of libc's function.
pub(crate) fn find(name: &CStr) -> usize {
    let is_versioned = name.to_bytes().starts_with(b"pthread_cond_");
    let name = name.as_ptr();
    // SAFETY: the name and the version are strings.
    unsafe {
        // Before glibc 2.36, `dlsym` finds an older kind of condition variable.
        let current =
            is_versioned.then(|| libc::dlvsym(libc::RTLD_NEXT, name, c"GLIBC_2.3.2".as_ptr()));
        let current = current.filter(|address| !address.is_null());
        current.unwrap_or_else(|| libc::dlsym(libc::RTLD_NEXT, name)) as usize
    }
}

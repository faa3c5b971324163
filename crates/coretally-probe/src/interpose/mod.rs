//! Functions that replace libc's, for the program and its C libraries.
//!
//! Most turn their call into a system call, which `kernel` models or passes on to the real kernel.

/// Fails the build unless each of these functions has the signature of libc's own.
macro_rules! declared_as_in_libc {
    ($($name:ident),*) => {
        const _: () = { $(let _ = [$name, libc::$name];)* };
    };
}

mod affinity;
mod clocks;
mod conditions;
mod destructors;
mod files;
mod io_calls;
mod kernel;
mod libc_calls;
mod locks;
mod pages;
mod start;
mod threads;
mod transfers;
mod waits;

/// What a modelled system call returns, or its error number.
type SyscallResult = Result<i64, std::ffi::c_int>;

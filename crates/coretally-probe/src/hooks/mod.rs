//! The functions that LLVM's sanitizer passes call, and those that the linker wraps.

/// Exports a function whose last parameter, which its callers don't pass, is an address in the
/// call. `$register` is the one that the C convention has for that parameter.
macro_rules! hook {
    ($name:expr, $register:literal, fn($($parameter:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn entry() {
                std::arch::naked_asm!(
                    concat!("mov ", $register, ", [rsp]; dec ", $register),
                    "jmp {}",
                    sym body,
                )
            }
            unsafe extern "C" fn body($($parameter: $type),*) $(-> $result)? $body
        };
    };
}

mod allocation;
mod atomics;
mod control;
mod library;
mod memory;

//! The entries of a trace, and the numbers that say what they are.

/// The bytes in an entry.
pub(super) const SIZE: usize = 12;

/// One entry. The meaning of `size` and `value` depends on `kind`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub kind: u16,
    pub size: u16,
    pub value: u64,
}

impl Entry {
    #[inline(always)]
    pub(super) fn parse(&[a, b, c, d, value @ ..]: &[u8; SIZE]) -> Self {
        Self {
            kind: u16::from_le_bytes([a, b]),
            size: u16::from_le_bytes([c, d]),
            value: u64::from_le_bytes(value),
        }
    }
}

/// Values of `Entry::kind`.
pub(super) mod kind {
    pub(crate) const LOAD: u16 = 0;
    pub(crate) const STORE: u16 = 1;
    pub(crate) const FIRST_PREFETCH: u16 = 2;
    pub(crate) const LAST_PREFETCH: u16 = 8;
    pub(crate) const CODE_PREFETCH: u16 = 9;
    pub(crate) const INSTRUCTION: u16 = 10;
    pub(crate) const JUMP: u16 = 11;
    pub(crate) const INDIRECT_JUMP: u16 = 12;
    pub(crate) const CONDITIONAL: u16 = 13;
    pub(crate) const CALL: u16 = 14;
    pub(crate) const INDIRECT_CALL: u16 = 15;
    pub(crate) const RETURN: u16 = 16;
    pub(crate) const BUNDLE: u16 = 17;
    pub(crate) const CODE_FLUSH: u16 = 18;
    pub(crate) const CODE_FLUSH_END: u16 = 19;
    pub(crate) const DATA_FLUSH: u16 = 20;
    pub(crate) const DATA_FLUSH_END: u16 = 21;
    pub(crate) const THREAD: u16 = 22;
    pub(crate) const THREAD_EXIT: u16 = 23;
    pub(crate) const PROCESS: u16 = 24;
    pub(crate) const HEADER: u16 = 25;
    pub(crate) const FOOTER: u16 = 26;
    pub(crate) const MARKER: u16 = 28;
    pub(crate) const REPEAT: u16 = 29;
    pub(crate) const MAYBE_REPEAT: u16 = 30;
    pub(crate) const SYSENTER: u16 = 31;
    pub(crate) const FIRST_ARM_PREFETCH: u16 = 32;
    pub(crate) const LAST_ARM_PREFETCH: u16 = 46;
    pub(crate) const ENCODING: u16 = 47;
    pub(crate) const TAKEN: u16 = 48;
    pub(crate) const UNTAKEN: u16 = 49;
}

/// Values of a marker's `Entry::size`.
pub(super) mod marker {
    pub(crate) const KERNEL_EVENT: u16 = 0;
    pub(crate) const KERNEL_RETURN: u16 = 1;
    pub(crate) const TIMESTAMP: u16 = 2;
    pub(crate) const CPU: u16 = 3;
    pub(crate) const FILE_TYPE: u16 = 9;
    pub(crate) const CHUNK_END: u16 = 21;
}

/// Bits of a file type marker's value.
pub(super) mod file_type {
    pub(crate) const AARCH64: u64 = 0x8;
    pub(crate) const X86_64: u64 = 0x40;
}

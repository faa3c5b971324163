//! Memory for one thread's counters. It comes straight from the kernel, so it lies on the
//! thread's own node, and an allocator may count its calls without being called back.

use std::alloc::{Layout, handle_alloc_error};
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::{ptr, slice, str};

use crossbeam_utils::CachePadded;

use crate::machine::mapping::Mapping;

const LINE: usize = align_of::<CachePadded<u8>>();
/// Only the pages that get written take memory.
const CHUNK: usize = 64 << 10;

/// Hands out pieces that share no cache line and are never freed.
#[derive(Default)]
pub(super) struct Arena {
    /// Still zero, and aligned to a line.
    unused: &'static mut [MaybeUninit<u8>],
}

impl Arena {
    pub(super) fn keep<T>(&mut self, value: T) -> &'static T {
        const { assert!(align_of::<T>() <= LINE) };
        let piece = self.take(size_of::<T>()).cast::<T>();
        // SAFETY: the piece is large enough, aligned, used by nothing else and never freed.
        unsafe {
            piece.write(value);
            &*piece
        }
    }

    pub(super) fn zeroed(&mut self, len: usize) -> &'static [AtomicU64] {
        let piece = self.take(len * size_of::<AtomicU64>());
        // SAFETY: as in `keep`; fresh pages are zero, which is a valid atomic.
        unsafe { slice::from_raw_parts(piece.cast(), len) }
    }

    pub(super) fn links<T, const N: usize>(&mut self) -> &'static [Link<T>; N] {
        // SAFETY: as in `keep`; fresh pages are zero, which is a link to nothing.
        unsafe { &*self.take(size_of::<[Link<T>; N]>()).cast() }
    }

    pub(super) fn text(&mut self, text: &str) -> &'static str {
        let piece = self.take(text.len());
        // SAFETY: as in `keep`; the bytes are those of a `str`.
        unsafe {
            piece.copy_from_nonoverlapping(text.as_ptr(), text.len());
            str::from_utf8_unchecked(slice::from_raw_parts(piece, text.len()))
        }
    }

    fn take(&mut self, bytes: usize) -> *mut u8 {
        let bytes = bytes.max(1).next_multiple_of(LINE);
        if self.unused.len() < bytes {
            self.unused = chunk(bytes.next_multiple_of(CHUNK));
        }
        let (piece, rest) = mem::take(&mut self.unused).split_at_mut(bytes);
        self.unused = rest;
        piece.as_mut_ptr().cast()
    }
}

/// A reference that one thread sets and others follow, without a lock.
#[repr(transparent)]
pub(super) struct Link<T>(AtomicPtr<T>);

impl<T> Default for Link<T> {
    fn default() -> Self {
        Self(AtomicPtr::default())
    }
}

impl<T: Sync + 'static> Link<T> {
    #[inline(always)]
    pub(super) fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or came from a `&'static T` in `set`.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    #[inline(always)]
    pub(super) fn set(&self, target: &'static T) {
        self.0
            .store(ptr::from_ref(target).cast_mut(), Ordering::Release);
    }
}

fn chunk(bytes: usize) -> &'static mut [MaybeUninit<u8>] {
    // Counting has no way to return an error, so it fails as `Box::new` does.
    let Ok(mapping) = Mapping::new(bytes, LINE).map(ManuallyDrop::new) else {
        handle_alloc_error(Layout::new::<[u8; CHUNK]>())
    };
    // A huge page would span the chunks of threads on different nodes.
    mapping.advise_huge_pages(false);
    mapping.keep_local();
    // SAFETY: the mapping is never dropped, and this is its only view.
    unsafe { slice::from_raw_parts_mut(mapping.start().as_ptr().cast(), bytes) }
}

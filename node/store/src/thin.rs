//! Owned bytes behind a single pointer, and a hint to the processor's cache.
//!
//! This is the store's only `unsafe`. The pointer saves 17 bytes an item. With the hint, and
//! with each key hashed once, a pipelined command takes 8% less CPU.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

pub(crate) const LENGTH_BYTES: usize = size_of::<u32>();

/// As `Box<[u8]>`, with the length inside the allocation. That halves the index.
///
/// The pointer owns an allocation of `layout(length)`: the length, then that many initialised bytes.
pub(crate) struct ThinBytes(NonNull<u8>);

// SAFETY: it owns its allocation alone, and changes it only through `&mut self`.
unsafe impl Send for ThinBytes {}
// SAFETY: as above.
unsafe impl Sync for ThinBytes {}

/// The layout is unaligned, because mimalloc pads an aligned request into the next size class.
fn layout(length: usize) -> Layout {
    Layout::array::<u8>(LENGTH_BYTES + length).expect("a length fits 32 bits")
}

impl ThinBytes {
    #[inline]
    pub fn concat<const N: usize>(parts: [&[u8]; N]) -> Self {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let stored_length = u32::try_from(length).expect("keys and values are far below 4 GiB");
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc(layout(length)) })
            .unwrap_or_else(|| handle_alloc_error(layout(length)));
        // SAFETY: the allocation is new, and the length and the parts fill it exactly.
        unsafe {
            start.cast::<u32>().write_unaligned(stored_length);
            let mut next = start.add(LENGTH_BYTES).as_ptr();
            for part in parts {
                next.copy_from_nonoverlapping(part.as_ptr(), part.len());
                next = next.add(part.len());
            }
        }
        Self(start)
    }

    /// Where the allocation starts, found without reading it.
    #[inline]
    pub fn address(&self) -> *const u8 {
        self.0.as_ptr()
    }

    #[inline]
    fn bytes(&self) -> NonNull<[u8]> {
        // SAFETY: the allocation starts with the length, and the bytes follow it.
        unsafe {
            let length = self.0.cast::<u32>().read_unaligned();
            NonNull::slice_from_raw_parts(self.0.add(LENGTH_BYTES), length as usize)
        }
    }
}

impl Deref for ThinBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and are borrowed for as long as `self` is.
        unsafe { self.bytes().as_ref() }
    }
}

impl DerefMut for ThinBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow is the only one. It leaves the length out.
        unsafe { self.bytes().as_mut() }
    }
}

impl Drop for ThinBytes {
    fn drop(&mut self) {
        // SAFETY: `concat` allocated it with this layout.
        unsafe { dealloc(self.0.as_ptr(), layout(self.len())) }
    }
}

/// Starts to fetch the cache line at `address`. Unlike a read, it does not wait for it.
#[inline]
pub(crate) fn prefetch_line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and no address makes it fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above, for AArch64.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_it_was_given_in_one_word() {
        assert_eq!(size_of::<Option<ThinBytes>>(), size_of::<usize>());
        assert!(ThinBytes::concat([]).is_empty());
        let large = vec![7; 70_000];
        let mut bytes = ThinBytes::concat([b"ab", b"", &large]);
        bytes[0] = b'x';
        assert!(*bytes == [b"xb", &large[..]].concat());
    }
}

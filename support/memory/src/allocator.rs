//! The allocator that counts.
#![allow(unsafe_code, reason = "`GlobalAlloc` is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

thread_local! {
    /// What this thread has allocated, less what it has freed. It has no destructor and is
    /// constant, so using it never allocates.
    pub(crate) static NET_BYTES: Cell<isize> = const { Cell::new(0) };
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// How many blocks the calling thread has asked for or resized.
pub fn allocations() -> u64 {
    ALLOCATIONS.get()
}

/// An allocator that counts each thread's bytes. Unless it is the global one, all work is free.
pub struct Counting<A>(pub A);

/// Rounds a block's size up, as allocators do.
#[inline]
fn counted(size: usize) -> isize {
    size.next_multiple_of(16) as isize
}

#[inline]
fn count(change: isize) {
    NET_BYTES.set(NET_BYTES.get().wrapping_add(change));
}

#[inline]
fn count_block(change: isize) {
    ALLOCATIONS.set(ALLOCATIONS.get().wrapping_add(1));
    count(change);
}

// SAFETY: Each method passes its arguments to `A` and returns its result, both unchanged, so the
// caller's promises and those of `A` carry over. Counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count_block(counted(layout.size()));
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count_block(counted(layout.size()));
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count_block(counted(new_size).wrapping_sub(counted(layout.size())));
        unsafe { self.0.realloc(block, layout, new_size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(counted(layout.size()).wrapping_neg());
        unsafe { self.0.dealloc(block, layout) }
    }
}

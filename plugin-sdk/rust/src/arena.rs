//! The plugin's allocator. An instance ends with its call, so a usual call need neither reuse memory nor ask for more.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Also the most that a call can waste. The standard allocator serves the rest.
const BYTES: usize = 128 << 10;

#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: Arena = Arena::new();

struct Arena {
    used: AtomicUsize,
    bytes: UnsafeCell<[u8; BYTES]>,
}

// SAFETY: `used` gives each byte to one caller, once.
unsafe impl Sync for Arena {}

impl Arena {
    const fn new() -> Self {
        Self { used: AtomicUsize::new(0), bytes: UnsafeCell::new([0; BYTES]) }
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < BYTES
    }
}

// SAFETY: blocks of the arena are aligned and never overlap, and all others go back to where they came from.
unsafe impl GlobalAlloc for Arena {
    // A copy at each call would only make the module larger.
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (base, mut start) = (self.bytes.get().cast::<u8>(), 0);
        let reserve = |used: usize| {
            start = used + ((base.addr() + used).wrapping_neg() & (layout.align() - 1));
            start.checked_add(layout.size()).filter(|end| *end <= BYTES)
        };
        match self.used.fetch_update(Relaxed, Relaxed, reserve) {
            Ok(_) => base.wrapping_add(start),
            // SAFETY: the caller vouches for the layout.
            Err(_) => unsafe { System.alloc(layout) },
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            // SAFETY: it is the standard allocator's.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and the new size, and a new block does not overlap it.
        unsafe {
            if !self.holds(block) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                ptr::copy_nonoverlapping(block, moved, size.min(layout.size()));
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_keep_their_bytes_in_the_arena_and_beyond() {
        let arena = Arena::new();
        // SAFETY: each block is used within its size, and freed once with its layout.
        unsafe {
            let make = |mark: u8| {
                let layout = Layout::from_size_align(1 + usize::from(mark) * 7, 1 << (mark % 9)).unwrap();
                let block = arena.alloc(layout);
                block.write_bytes(mark, layout.size());
                let resized = Layout::from_size_align(1 + usize::from(mark % 5) * 300, layout.align()).unwrap();
                (arena.realloc(block, layout, resized.size()), resized, layout.size().min(resized.size()), mark)
            };
            let blocks = Vec::from_iter((0..=255).map(make));
            assert!(arena.holds(blocks[0].0) && !arena.holds(blocks[254].0));
            for (block, layout, kept, mark) in blocks {
                assert_eq!(block.addr() % layout.align(), 0);
                assert_eq!(std::slice::from_raw_parts(block, kept), vec![mark; kept]);
                arena.dealloc(block, layout);
            }
        }
    }
}

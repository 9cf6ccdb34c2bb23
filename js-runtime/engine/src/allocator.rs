//! The allocator of QuickJS and of Rust: libc's, adapted to the snapshot.
//!
//! During the build it wipes what QuickJS frees, so that the parser's garbage adds nothing to the component. Afterwards
//! it neither frees nor reuses anything in the snapshot. So what a run allocates is close together, and an instance has
//! few pages of its own to copy, keep and wipe.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::wasm32::memory_size;
use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rquickjs::allocator::Allocator;

unsafe extern "C" {
    fn malloc(size: usize) -> *mut u8;
    fn calloc(count: usize, size: usize) -> *mut u8;
    fn realloc(block: *mut u8, size: usize) -> *mut u8;
    fn free(block: *mut u8);
    fn malloc_usable_size(block: *mut u8) -> usize;
}

const PAGE_BYTES: usize = 64 << 10;
/// A run has this much before its memory must grow, which costs the host system calls.
const SPARE_BYTES: usize = 1 << 20;

/// Where the snapshot's heap ends, or 0 during the build.
static SEALED_END: AtomicUsize = AtomicUsize::new(0);

fn is_sealed(block: *mut u8) -> bool {
    block.addr() < SEALED_END.load(Relaxed)
}

/// Takes up every gap in the heap, and returns the address above which all later blocks lie.
pub extern "C" fn close_heap() -> usize {
    let end = memory_size(0) * PAGE_BYTES;
    let mut beyond = end;
    for size in [PAGE_BYTES, 4096, 256, 1] {
        // SAFETY: only the block that lies beyond the end is freed, and none is written to.
        unsafe {
            let mut blocks = std::iter::repeat_with(|| black_box(malloc(size)));
            let block = blocks.find(|block| block.is_null() || block.addr() + size > end).expect("it repeats");
            beyond = block.addr();
            free(block);
        }
    }
    // SAFETY: the block is freed once.
    unsafe { free(black_box(malloc(SPARE_BYTES))) };
    SEALED_END.store(beyond, Relaxed);
    beyond
}

/// Copies a sealed block, which cannot grow where it is.
unsafe fn move_out(block: *mut u8, to: *mut u8, size: usize) -> *mut u8 {
    if !to.is_null() {
        unsafe { to.copy_from_nonoverlapping(block, size.min(malloc_usable_size(block))) };
    }
    to
}

pub struct Sealable;

#[global_allocator]
static GLOBAL: Sealable = Sealable;

// SAFETY: each function keeps the contract of libc's, and writes only to a block that is new or about to be freed.
unsafe impl Allocator for Sealable {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        unsafe { malloc(size) }
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        unsafe { calloc(count, size) }
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        if SEALED_END.load(Relaxed) == 0 {
            unsafe { block.write_bytes(0, malloc_usable_size(block)) };
        }
        if !is_sealed(block) {
            unsafe { free(black_box(block)) };
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        unsafe { if is_sealed(block) { move_out(block, malloc(size), size) } else { realloc(block, size) } }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { malloc_usable_size(block) }
    }
}

// SAFETY: as above. `System` is libc's allocator too.
unsafe impl GlobalAlloc for Sealable {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !is_sealed(block) {
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            if is_sealed(block) {
                move_out(block, System.alloc(Layout::from_size_align_unchecked(size, layout.align())), size)
            } else {
                System.realloc(block, layout, size)
            }
        }
    }
}

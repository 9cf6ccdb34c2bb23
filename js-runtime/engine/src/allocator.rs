//! The engine's allocator: libc's, which also wipes what is freed during the build.
//!
//! The snapshot leaves out zeros, so the parser's garbage then adds nothing to the component.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rquickjs::allocator::Allocator;

unsafe extern "C" {
    fn malloc(size: usize) -> *mut u8;
    fn calloc(count: usize, size: usize) -> *mut u8;
    fn realloc(block: *mut u8, size: usize) -> *mut u8;
    fn free(block: *mut u8);
    fn malloc_usable_size(block: *mut u8) -> usize;
}

static IS_WIPING: AtomicBool = AtomicBool::new(true);

pub fn stop_wiping() {
    IS_WIPING.store(false, Relaxed);
}

pub struct Wiping;

// SAFETY: each function keeps the contract of libc's, and writes only within a block that is about to be freed.
unsafe impl Allocator for Wiping {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        unsafe { malloc(size) }
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        unsafe { calloc(count, size) }
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            if IS_WIPING.load(Relaxed) {
                block.write_bytes(0, malloc_usable_size(block));
            }
            free(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        unsafe { realloc(block, size) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { malloc_usable_size(block) }
    }
}

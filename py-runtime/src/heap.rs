//! Arranges memory for a snapshot. Each page that a run writes to becomes its own, and must be restored after it.

use std::arch::wasm32::memory_size;
use std::hint::black_box;

use pyo3::prelude::*;

/// CPython's `_Py_IMMORTAL_MINIMUM_REFCNT` and `_Py_IMMORTAL_INITIAL_REFCNT`, on a 32-bit machine.
const LEAST_IMMORTAL: pyo3::ffi::Py_ssize_t = 1 << 30;
const IMMORTAL: pyo3::ffi::Py_ssize_t = 5 << 28;
/// A free block of this size is worth keeping, since a run uses it from one end.
const ROOM_BYTES: usize = 512 * 1024;
/// Each size takes up the holes that the one before it has left.
const PLUG_BYTES: [usize; 4] = [16 * 1024, 1024, 64, 1];

/// CPython does not count the references to an immortal object, so using one writes nothing. It is never freed.
/// Returns those that were mortal until now.
#[pyfunction]
pub fn make_immortal(mut objects: Vec<Bound<PyAny>>) -> Vec<Bound<PyAny>> {
    objects.retain(|object| {
        // SAFETY: the object is alive, and its count is its first field.
        let count: &mut pyo3::ffi::Py_ssize_t = unsafe { &mut *object.as_ptr().cast() };
        let was_mortal = *count < LEAST_IMMORTAL;
        *count = IMMORTAL.max(*count);
        was_mortal
    });
    objects
}

/// Takes up the small free blocks, so that a run's objects lie together, and not one on each page of the heap.
#[pyfunction]
pub fn fill_holes() {
    let mut rooms = Vec::with_capacity(u32::MAX as usize / ROOM_BYTES);
    until_memory_grows(|| rooms.push(Vec::<u8>::with_capacity(ROOM_BYTES)));
    for size in PLUG_BYTES {
        until_memory_grows(|| std::mem::forget(black_box(Vec::<u8>::with_capacity(size))));
    }
    black_box(rooms);
}

fn until_memory_grows(mut allocate: impl FnMut()) {
    let pages = memory_size::<0>();
    while memory_size::<0>() == pages {
        allocate();
    }
}

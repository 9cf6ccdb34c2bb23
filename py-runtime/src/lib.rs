//! What the Python SDK cannot do quickly in Python, or at all. `guest-sdk/python/_stepwell.pyi` has its types.

mod heap;
mod request;
mod stack;
mod steps;

wit_bindgen::generate!({
    path: ["../wit", "../guest-sdk/python/builder/python.wit"],
    world: "stepwell:python/native",
    generate_all,
});

#[pyo3::pymodule]
mod _stepwell {
    #[pymodule_export]
    use super::heap::{fill_holes, make_immortal};
    #[pymodule_export]
    use super::request::{Request, poll};
    #[pymodule_export]
    use super::stack::call_as_outermost;
    #[pymodule_export]
    use super::steps::{Attempt, Bodies, Event, Failure, complete, enter, idle, leave, next_turn, step};
}

/// The host calls this for room to put a list or a string in. Each library with imports of its own must export one.
///
/// # Safety
/// The arguments must be those of the canonical ABI. With UTF-8 strings it never resizes a block.
#[unsafe(no_mangle)]
unsafe extern "C" fn cabi_realloc(_old: *mut u8, _old_size: usize, align: usize, size: usize) -> *mut u8 {
    let layout = std::alloc::Layout::from_size_align(size, align).expect("the host asks for a valid layout");
    // SAFETY: the size is not zero.
    let block = if size == 0 { std::ptr::without_provenance_mut(align) } else { unsafe { std::alloc::alloc(layout) } };
    if block.is_null() { std::alloc::handle_alloc_error(layout) } else { block }
}

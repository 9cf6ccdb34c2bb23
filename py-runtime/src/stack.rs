//! Lets handler code run on top of a blocked body's frames, without a sign that they are there. Replay has no such frames.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pyo3::ffi::{Py_GetRecursionLimit, PyObject, PyThreadState_Get};
use pyo3::prelude::*;

/// The start of CPython 3.14's `PyThreadState`, on a 32-bit machine. No function of its API sets these fields.
#[repr(C)]
struct ThreadState {
    _before: [u32; 8],
    frames_left: c_int,
    recursion_limit: c_int,
    _between: [u32; 9],
    handled: *mut Handled,
}

/// CPython's `_PyErr_StackItem`: the exception that an `except` block is handling.
#[repr(C)]
struct Handled {
    exception: *mut PyObject,
    outer: *mut c_void,
}

/// Calls the function with the whole recursion limit to itself, and outside any `except` block of its callers.
#[pyfunction]
pub fn call_as_outermost<'py>(function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let mut nothing = Handled { exception: null_mut(), outer: null_mut() };
    // SAFETY: the guest has one thread, and the build links only this version of CPython. The call ends every `except`
    // block that it begins, so `nothing` is empty again when it is unlinked.
    unsafe {
        let state: *mut ThreadState = PyThreadState_Get().cast();
        assert_eq!((*state).recursion_limit, Py_GetRecursionLimit(), "CPython's thread state has another layout");
        let depth = (*state).recursion_limit - (*state).frames_left;
        (*state).frames_left += depth;
        let handled = (&raw mut (*state).handled).replace(&raw mut nothing);
        let result = function.call0();
        (*state).handled = handled;
        (*state).frames_left -= depth;
        result
    }
}

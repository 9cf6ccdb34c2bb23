//! Replacements for functions of libc, which the linker takes in place of libc's own.

use std::ffi::c_int;

/// Release 1's engine and Node.js both take these from fdlibm, whose results differ from libc's in the last bit.
macro_rules! from_fdlibm {
    ($($name:ident),*) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $name(number: f64) -> f64 {
            libm::$name(number)
        })*
    };
}

from_fdlibm!(exp, log, log2);

// Only panics and QuickJS's own checks print through libc. Its files would add twenty imports to the component, and the
// host links each import for each instance.

#[repr(C)]
struct Piece {
    bytes: *const u8,
    length: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(_file: c_int, bytes: *const u8, length: usize) -> isize {
    if length > 0 {
        // SAFETY: the caller gives that many bytes.
        let text = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(bytes, length) });
        crate::system::print(&wasip2::cli::stderr::get_stderr(), &text);
    }
    length as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(file: c_int, pieces: *const Piece, count: c_int) -> isize {
    // SAFETY: the caller gives that many pieces, each with that many bytes.
    unsafe { (0..count as usize).map(|at| &*pieces.add(at)).map(|piece| write(file, piece.bytes, piece.length)).sum() }
}

#[unsafe(no_mangle)]
extern "C" fn close(_file: c_int) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn __lseek(_file: c_int, _offset: i64, _from: c_int) -> i64 {
    -1
}

#[unsafe(no_mangle)]
extern "C" fn lseek(file: c_int, offset: i64, from: c_int) -> i64 {
    __lseek(file, offset, from)
}

#[unsafe(no_mangle)]
extern "C" fn __isatty(_file: c_int) -> c_int {
    0
}

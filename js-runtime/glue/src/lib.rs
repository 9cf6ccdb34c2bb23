//! What the crates of the runtime share: conversions between Rust and JavaScript, and native modules.

mod bytes;
pub mod files;
mod module;
mod text;

pub use self::bytes::{Bytes, NewBytes};
pub use self::module::{Exports, declare};
pub use self::text::Text;

/// Fills `bytes` from the host, which is seeded in handler code and random in a body.
///
/// The runtime keeps no generator of its own, since a body's draws would then shift those of handler code.
pub fn fill_random(bytes: &mut [u8]) {
    bytes.copy_from_slice(&wasip2::random::random::get_random_bytes(bytes.len() as u64));
}

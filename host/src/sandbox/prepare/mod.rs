//! What Python's builder needs of WebAssembly: linking the interpreter into an engine, and taking its snapshots.
//!
//! Only `stepwell build` gets here, with a component from the pinned toolchain. A host never does.

#[cfg(test)]
pub mod fuzz;
mod link;
mod merge;
mod snapshot;

pub use self::link::link;
pub use self::snapshot::{Mount, advance};

/// An export that [`link`] adds. It closes the guest's files, and returns its whole memory.
const READ_MEMORY: &str = "read-memory";
const PAGE_BITS: i32 = 16;

//! The native module `stepwell:engine/crypto`: hashes, ciphers, keys and compression.
//!
//! `platform/crypto/native.d.ts` describes each export. The TypeScript beside it checks the arguments' types and gives
//! errors the shape that WebCrypto or Node.js would.

mod aes;
mod compression;
mod derive;
mod fault;
mod hash;
mod held;
mod keys;

use ctutils::CtEq;
use glue::{Bytes, Exports};

use self::fault::{Result, bytes_or_throw, zeroed};

pub fn define<'js>(exports: &Exports<'js>) -> rquickjs::Result<()> {
    exports
        .function("equalInConstantTime", |left: Bytes<'js>, right: Bytes<'js>| left[..].ct_eq(&right[..]).to_bool())?;
    exports.function("randomBytes", |length| bytes_or_throw(random_bytes(length)))?;
    hash::define(exports)?;
    derive::define(exports)?;
    aes::define(exports)?;
    keys::define(exports)?;
    compression::define(exports)
}

fn random_bytes(length: usize) -> Result<Vec<u8>> {
    let mut bytes = zeroed(length)?;
    // The host limits the size of one draw.
    bytes.chunks_mut(1 << 16).for_each(glue::fill_random);
    Ok(bytes)
}

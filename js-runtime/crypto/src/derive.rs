//! Key derivation. HKDF and PBKDF2 are written over `hash::State`, since their crates are compiled anew for each hash.

use glue::{Bytes, Exports, Text};

use crate::fault::{Fault, Result, bytes_or_throw, with_capacity, zeroed};
use crate::hash::{Hash, refuse_placeholder};

pub fn define<'js>(exports: &Exports<'js>) -> rquickjs::Result<()> {
    exports.function("hkdf", |hash: Text<'js>, key: Bytes<'js>, salt: Bytes<'js>, info: Bytes<'js>, length| {
        bytes_or_throw(hkdf(&hash, &key, &salt, &info, length))
    })?;
    exports.function("pbkdf2", |hash: Text<'js>, password: Bytes<'js>, salt: Bytes<'js>, iterations, length| {
        bytes_or_throw(pbkdf2(&hash, &password, &salt, iterations, length))
    })?;
    exports.function("scrypt", |password: Bytes<'js>, salt: Bytes<'js>, log_n, r, p, length| {
        bytes_or_throw(scrypt(&password, &salt, log_n, r, p, length))
    })
}

/// RFC 5869.
fn hkdf(hash: &str, key: &[u8], salt: &[u8], info: &[u8], length: usize) -> Result<Vec<u8>> {
    refuse_placeholder(key)?;
    let hash = Hash::named(hash)?;
    let mac = hash.start(Some(&hash.start(Some(salt)).finish_with(&[key])));
    let most = 255 * mac.output_size();
    if length > most {
        let message = format!("Invalid key length: HKDF gives at most {most} bytes with this hash");
        return Err(Fault::new("ERR_CRYPTO_INVALID_KEYLEN", &message));
    }
    let mut output = Vec::new();
    let mut block = Vec::new();
    for index in (1..=u8::MAX).take(length.div_ceil(mac.output_size())) {
        block = mac.finish_with(&[&block, info, &[index]]);
        output.extend_from_slice(&block);
    }
    output.truncate(length);
    Ok(output)
}

/// RFC 8018, section 5.2.
fn pbkdf2(hash: &str, password: &[u8], salt: &[u8], iterations: u32, length: usize) -> Result<Vec<u8>> {
    refuse_placeholder(password)?;
    let mac = Hash::named(hash)?.start(Some(password));
    let mut output = zeroed(length)?;
    for (block, index) in output.chunks_mut(mac.output_size()).zip(1u32..) {
        let mut link = mac.finish_with(&[salt, &index.to_be_bytes()]);
        crate::aes::xor(block, &link);
        for _ in 1..iterations {
            link = mac.finish_with(&[&link]);
            crate::aes::xor(block, &link);
        }
    }
    Ok(output)
}

fn scrypt(password: &[u8], salt: &[u8], log_n: u8, r: u32, p: u32, length: usize) -> Result<Vec<u8>> {
    refuse_placeholder(password)?;
    let invalid = || Fault::new("ERR_CRYPTO_INVALID_SCRYPT_PARAMS", "Invalid scrypt params");
    let params = scrypt::Params::new(log_n, r, p).map_err(|_| invalid())?;
    let mut output = zeroed(length)?;
    // The crate traps if it cannot have its working memory, so this asks for as much first.
    let blocks = (1usize << log_n).saturating_add(p as usize).saturating_add(1);
    drop(std::hint::black_box(with_capacity(blocks.saturating_mul(128 * r as usize))?));
    if length > 0 {
        scrypt::scrypt(password, salt, &params, &mut output).map_err(|_| invalid())?;
    }
    Ok(output)
}

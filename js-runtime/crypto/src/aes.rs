//! AES in its modes. They are written here because the crates fix the key size, the counter's width and the lengths of
//! the IV and the tag at compile time, and the one for GCM cannot take its input in pieces.

mod blocks;
mod counter;

use aes::cipher::consts::U16;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Aes192, Aes256, Block};
use aes_kw::AesKw;
use glue::{Bytes, Exports, Text};

use self::blocks::Blocks;
use self::counter::{Authenticator, Keystream, start_gcm};
use crate::fault::{Fault, OrThrow, Result, bytes_or_throw, zeroed};
use crate::held::{Held, Lent};

const BLOCK: usize = 16;

pub fn define<'js>(exports: &Exports<'js>) -> rquickjs::Result<()> {
    exports.function("aesStart", |mode: Text<'js>, decrypts, key: Bytes<'js>, iv: Bytes<'js>, counter_bits| {
        OrThrow(Cipher::new(&mode, decrypts, &key, &iv, counter_bits).map(Held))
    })?;
    exports.function("aesAssociate", |mut cipher: Lent<'js, Cipher>, data: Bytes<'js>| {
        OrThrow(cipher.0.associate(&data))
    })?;
    exports.function("aesUpdate", |mut cipher: Lent<'js, Cipher>, data: Bytes<'js>, padded| {
        bytes_or_throw(cipher.0.update(&data, padded))
    })?;
    exports.function("aesFinish", |mut cipher: Lent<'js, Cipher>, padded| bytes_or_throw(cipher.0.finish(padded)))?;
    exports.function("aesWrap", |unwraps, key: Bytes<'js>, data: Bytes<'js>| {
        bytes_or_throw(match key.len() {
            16 => wrap::<Aes128>(unwraps, &key, &data),
            24 => wrap::<Aes192>(unwraps, &key, &data),
            _ => wrap::<Aes256>(unwraps, &key, &data),
        })
    })
}

pub fn xor(target: &mut [u8], mask: &[u8]) {
    for (byte, mask) in target.iter_mut().zip(mask) {
        *byte ^= mask;
    }
}

trait Aes {
    fn encrypt(&self, blocks: &mut [Block]);
    fn decrypt(&self, blocks: &mut [Block]);
}

impl<C: BlockCipherEncrypt<BlockSize = U16> + BlockCipherDecrypt> Aes for C {
    fn encrypt(&self, blocks: &mut [Block]) {
        self.encrypt_blocks(blocks);
    }

    fn decrypt(&self, blocks: &mut [Block]) {
        self.decrypt_blocks(blocks);
    }
}

fn keyed<C: KeyInit>(key: &[u8]) -> Result<C> {
    C::new_from_slice(key).map_err(|_| Fault::new("ERR_CRYPTO_INVALID_KEYLEN", "Invalid key length"))
}

/// RFC 3394.
fn wrap<C>(unwraps: bool, key: &[u8], data: &[u8]) -> Result<Vec<u8>>
where
    C: KeyInit + BlockCipherEncrypt<BlockSize = U16> + BlockCipherDecrypt,
{
    let least = if unwraps { 24 } else { 16 };
    if data.len() < least || !data.len().is_multiple_of(8) {
        let message = format!("AES-KW needs a multiple of 8 bytes, and at least {least}, but got {}", data.len());
        return Err(Fault::new("ERR_OSSL_INVALID_INPUT_LENGTH", &message));
    }
    let cipher = keyed::<AesKw<C>>(key)?;
    let mut output = zeroed(data.len() + 8)?;
    let result = if unwraps { cipher.unwrap_key(data, &mut output) } else { cipher.wrap_key(data, &mut output) };
    result.map(<[u8]>::to_vec).map_err(|_| bad_decrypt())
}

fn bad_decrypt() -> Fault {
    Fault::new("ERR_OSSL_BAD_DECRYPT", "bad decrypt: the key is wrong, or the data was changed")
}

struct Cipher {
    aes: Box<dyn Aes>,
    decrypts: bool,
    mode: Mode,
}

enum Mode {
    Blocks(Blocks),
    Ctr(Keystream),
    Gcm(Keystream, Box<Authenticator>),
}

impl Cipher {
    fn new(mode: &str, decrypts: bool, key: &[u8], iv: &[u8], counter_bits: u32) -> Result<Self> {
        let aes: Box<dyn Aes> = match key.len() {
            16 => Box::new(keyed::<Aes128>(key)?),
            24 => Box::new(keyed::<Aes192>(key)?),
            _ => Box::new(keyed::<Aes256>(key)?),
        };
        let mode = match (mode, Block::try_from(iv)) {
            ("ecb", _) if iv.is_empty() => Mode::Blocks(Blocks::new(None)),
            ("cbc", Ok(iv)) => Mode::Blocks(Blocks::new(Some(iv))),
            ("ctr", Ok(iv)) if (1..=128).contains(&counter_bits) => Mode::Ctr(Keystream::new(iv, counter_bits)),
            ("gcm", _) if !iv.is_empty() => start_gcm(&*aes, iv),
            _ => return Err(Fault::new("ERR_CRYPTO_INVALID_IV", "Invalid initialization vector")),
        };
        Ok(Self { aes, decrypts, mode })
    }

    fn associate(&mut self, data: &[u8]) -> Result<()> {
        match &mut self.mode {
            Mode::Gcm(_, authenticator) if !authenticator.has_ciphertext() => {
                authenticator.add_associated(data);
                Ok(())
            }
            _ => Err(Fault::new("ERR_CRYPTO_INVALID_STATE", "Invalid state for operation setAAD")),
        }
    }

    fn update(&mut self, data: &[u8], padded: bool) -> Result<Vec<u8>> {
        match &mut self.mode {
            Mode::Blocks(blocks) => blocks.update(&*self.aes, self.decrypts, data, self.decrypts && padded),
            Mode::Ctr(keystream) => keystream.apply(&*self.aes, data),
            Mode::Gcm(keystream, authenticator) => {
                let output = keystream.apply(&*self.aes, data)?;
                authenticator.add_ciphertext(if self.decrypts { data } else { &output });
                Ok(output)
            }
        }
    }

    /// Returns the last of the output, or in GCM the whole tag.
    fn finish(&mut self, padded: bool) -> Result<Vec<u8>> {
        match &mut self.mode {
            Mode::Blocks(blocks) => blocks.finish(&*self.aes, self.decrypts, padded),
            Mode::Ctr(_) => Ok(Vec::new()),
            Mode::Gcm(_, authenticator) => Ok(authenticator.tag().to_vec()),
        }
    }
}

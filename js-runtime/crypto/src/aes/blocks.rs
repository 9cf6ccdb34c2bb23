//! ECB and CBC, with the padding of PKCS #7.

use aes::Block;

use super::{Aes, BLOCK, bad_decrypt, xor};
use crate::fault::{Fault, Result, with_capacity};

pub struct Blocks {
    /// In CBC, the previous block of ciphertext.
    chain: Option<Block>,
    pending: Vec<u8>,
}

impl Blocks {
    pub fn new(iv: Option<Block>) -> Self {
        Self { chain: iv, pending: Vec::new() }
    }

    /// With `keeps_last`, a whole last block stays pending, because it may turn out to hold the padding.
    pub fn update(&mut self, aes: &dyn Aes, decrypts: bool, data: &[u8], keeps_last: bool) -> Result<Vec<u8>> {
        let mut output = with_capacity(self.pending.len() + data.len())?;
        output.extend_from_slice(&self.pending);
        output.extend_from_slice(data);
        let ready = output.len().saturating_sub(usize::from(keeps_last)) / BLOCK * BLOCK;
        self.pending = output.split_off(ready);
        let (blocks, _) = Block::slice_as_chunks_mut(&mut output);
        match (&mut self.chain, decrypts) {
            (None, false) => aes.encrypt(blocks),
            (None, true) => aes.decrypt(blocks),
            (Some(chain), false) => {
                for block in blocks {
                    xor(block, chain);
                    aes.encrypt(std::slice::from_mut(block));
                    *chain = *block;
                }
            }
            // AES in software works on several blocks at once, which only decryption can use.
            (Some(chain), true) => {
                for batch in blocks.chunks_mut(64) {
                    let ciphertext = batch.to_vec();
                    aes.decrypt(batch);
                    for (block, next) in batch.iter_mut().zip(ciphertext) {
                        xor(block, &std::mem::replace(chain, next));
                    }
                }
            }
        }
        Ok(output)
    }

    pub fn finish(&mut self, aes: &dyn Aes, decrypts: bool, padded: bool) -> Result<Vec<u8>> {
        let missing = if padded && !decrypts { BLOCK - self.pending.len() } else { 0 };
        let mut last = self.update(aes, decrypts, &vec![missing as u8; missing], false)?;
        if !self.pending.is_empty() || (padded && last.is_empty()) {
            let message = "wrong final block length: the data must be whole blocks of 16 bytes";
            return Err(Fault::new("ERR_OSSL_WRONG_FINAL_BLOCK_LENGTH", message));
        }
        if padded && decrypts {
            let count = last[BLOCK - 1];
            let length = BLOCK.checked_sub(count.into()).ok_or_else(bad_decrypt)?;
            if count == 0 || last[length..].iter().any(|&byte| byte != count) {
                return Err(bad_decrypt());
            }
            last.truncate(length);
        }
        Ok(last)
    }
}

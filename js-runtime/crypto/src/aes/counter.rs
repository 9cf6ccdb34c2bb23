//! CTR, and GCM on top of it (NIST SP 800-38A and 800-38D).

use aes::Block;
use ghash::GHash;
use ghash::universal_hash::UniversalHash;

use super::{Aes, BLOCK, Mode, xor};
use crate::fault::{Fault, Result, zeroed};

pub struct Keystream {
    counter: u128,
    /// The bits of `counter` that count. The others are the nonce.
    mask: u128,
    blocks_made: u128,
    /// What is left of the last block that was made.
    spare: Vec<u8>,
}

impl Keystream {
    pub fn new(first: Block, counter_bits: u32) -> Self {
        let mask = u128::MAX >> (128 - counter_bits);
        Self { counter: u128::from_be_bytes(first.into()), mask, blocks_made: 0, spare: Vec::new() }
    }

    fn next_counter(&mut self) -> Block {
        let block = self.counter.to_be_bytes();
        self.counter = self.counter & !self.mask | self.counter.wrapping_add(1) & self.mask;
        self.blocks_made += 1;
        block.into()
    }

    pub fn apply(&mut self, aes: &dyn Aes, data: &[u8]) -> Result<Vec<u8>> {
        let spare = self.spare.len();
        let mut output = zeroed(spare + data.len().saturating_sub(spare).next_multiple_of(BLOCK))?;
        output[..spare].copy_from_slice(&self.spare);
        let (blocks, _) = Block::slice_as_chunks_mut(&mut output[spare..]);
        blocks.fill_with(|| self.next_counter());
        if self.blocks_made.saturating_sub(1) > self.mask {
            return Err(Fault::new("ERR_CRYPTO_INVALID_COUNTER", "The counter has too few bits for this much data"));
        }
        aes.encrypt(blocks);
        self.spare = output.split_off(data.len());
        xor(&mut output, data);
        Ok(output)
    }
}

pub fn start_gcm(aes: &dyn Aes, iv: &[u8]) -> Mode {
    let mut hash_key = [Block::default()];
    aes.encrypt(&mut hash_key);
    let first = if iv.len() == 12 {
        let mut block = Block::from(1u128.to_be_bytes());
        block[..12].copy_from_slice(iv);
        block
    } else {
        let mut of_iv = Authenticator::new(&hash_key[0], Block::default());
        of_iv.add_ciphertext(iv);
        of_iv.tag()
    };
    let mut keystream = Keystream::new(first, 32);
    let mut tag_mask = [keystream.next_counter()];
    aes.encrypt(&mut tag_mask);
    Mode::Gcm(keystream, Box::new(Authenticator::new(&hash_key[0], tag_mask[0])))
}

pub struct Authenticator {
    hash: GHash,
    tag_mask: Block,
    /// Less than a block, which the hash has not yet seen.
    pending: Vec<u8>,
    associated_length: u64,
    ciphertext_length: u64,
}

impl Authenticator {
    fn new(key: &Block, tag_mask: Block) -> Self {
        Self { hash: GHash::new(key), tag_mask, pending: Vec::new(), associated_length: 0, ciphertext_length: 0 }
    }

    pub fn has_ciphertext(&self) -> bool {
        self.ciphertext_length > 0
    }

    pub fn add_associated(&mut self, data: &[u8]) {
        self.associated_length += data.len() as u64;
        self.absorb(data);
    }

    pub fn add_ciphertext(&mut self, data: &[u8]) {
        if !self.has_ciphertext() && !data.is_empty() {
            self.end_block();
        }
        self.ciphertext_length += data.len() as u64;
        self.absorb(data);
    }

    pub fn tag(&mut self) -> Block {
        self.end_block();
        self.absorb(&(self.associated_length * 8).to_be_bytes());
        self.absorb(&(self.ciphertext_length * 8).to_be_bytes());
        let mut tag = self.hash.clone().finalize();
        xor(&mut tag, &self.tag_mask);
        tag
    }

    fn absorb(&mut self, data: &[u8]) {
        let (head, rest) = data.split_at(data.len().min(BLOCK - self.pending.len()));
        self.pending.extend_from_slice(head);
        if self.pending.len() == BLOCK {
            self.end_block();
            let (blocks, tail) = Block::slice_as_chunks(rest);
            self.hash.update(blocks);
            self.pending.extend_from_slice(tail);
        }
    }

    fn end_block(&mut self) {
        self.hash.update_padded(&self.pending);
        self.pending.clear();
    }
}

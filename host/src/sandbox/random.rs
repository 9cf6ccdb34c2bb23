//! `wasi:random`. A body has real randomness. Handler code has ChaCha20, keyed by the run's seed,
//! on the stream of the operation whose result came last. This is part of the replay rules.

use rand::rngs::ChaCha20Rng;
use rand::{Rng, RngExt, SeedableRng};
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};

use super::fault::Limit;
use super::guest::Guest;
use crate::model::Operation;
use crate::model::failure::code;
use crate::model::limits::MIB;
use crate::model::work::Attempt;

const BYTES_PER_CALL: usize = 16 * MIB;
/// No operation has this number.
const HASH_SEED_STREAM: u64 = u64::MAX;

pub struct Random {
    seed: [u8; 32],
    stream: u64,
    /// Made at the first draw, since most results are followed by none.
    generator: Option<ChaCha20Rng>,
}

impl Random {
    pub fn new(seed: [u8; 32]) -> Self {
        Self { seed, stream: 0, generator: None }
    }

    pub fn rekey(&mut self, operation: Operation, new_seed: Option<[u8; 32]>) {
        (self.seed, self.stream, self.generator) = (new_seed.unwrap_or(self.seed), operation, None);
    }

    fn fill(&mut self, bytes: &mut [u8]) {
        self.generator.get_or_insert_with(|| generator(self.seed, self.stream)).fill_bytes(bytes);
    }
}

/// Gives a wave the same numbers when a crash makes it run again.
pub struct Staged {
    random: Random,
    wave: Vec<(Operation, u32)>,
}

impl Staged {
    pub fn new(seed: [u8; 32]) -> Self {
        Self { random: Random::new(seed.map(|byte| !byte)), wave: Vec::new() }
    }

    pub fn open_wave(&mut self, attempts: &[Attempt]) {
        self.wave = attempts.iter().map(|attempt| (attempt.operation, attempt.number)).collect();
        self.random
            .rekey(self.wave.first().map_or(0, |&(operation, number)| operation << 32 | u64::from(number)), None);
    }
}

fn generator(seed: [u8; 32], stream: u64) -> ChaCha20Rng {
    let mut generator = ChaCha20Rng::from_seed(seed);
    generator.set_stream(stream);
    generator
}

impl Guest {
    fn fill_random(&mut self, bytes: &mut [u8]) {
        match (self.open_bodies, &mut self.staged_random) {
            (0, _) => self.random.fill(bytes),
            (_, Some(staged)) => {
                self.launch.session.note_draw(&staged.wave);
                staged.random.fill(bytes);
            }
            (_, None) => rand::rng().fill_bytes(bytes),
        }
    }
}

impl random::Host for Guest {
    fn get_random_bytes(&mut self, length: u64) -> wasmtime::Result<Vec<u8>> {
        if length > BYTES_PER_CALL as u64 {
            let message =
                format!("the guest asked for {length} random bytes at once, and the limit is {BYTES_PER_CALL}");
            return Err(Limit { code: code::RESOURCE_LIMIT, message }.into());
        }
        let mut bytes = vec![0; length as usize];
        self.fill_random(&mut bytes);
        Ok(bytes)
    }

    fn get_random_u64(&mut self) -> wasmtime::Result<u64> {
        let mut bytes = [0; 8];
        self.fill_random(&mut bytes);
        Ok(u64::from_le_bytes(bytes))
    }
}

impl insecure::Host for Guest {
    fn get_insecure_random_bytes(&mut self, length: u64) -> wasmtime::Result<Vec<u8>> {
        random::Host::get_random_bytes(self, length)
    }

    fn get_insecure_random_u64(&mut self) -> wasmtime::Result<u64> {
        random::Host::get_random_u64(self)
    }
}

/// A guest asks once and keeps the answer, so it must not matter whether a body asked first.
impl insecure_seed::Host for Guest {
    fn insecure_seed(&mut self) -> wasmtime::Result<(u64, u64)> {
        Ok(generator(self.launch.seed, HASH_SEED_STREAM).random())
    }
}

#[cfg(test)]
#[test]
fn the_generator_is_chacha20_and_starts_afresh_at_each_result() {
    let draw = |random: &mut Random| {
        let mut bytes = [0; 8];
        random.fill(&mut bytes);
        hex::encode(bytes)
    };
    let mut random = Random::new([0; 32]);
    // The key streams for a zero key, with the 64-bit nonces 0 and 1.
    assert_eq!(draw(&mut random), "76b8e0ada0f13d90");
    random.rekey(1, None);
    assert_eq!(draw(&mut random), "ef3fdfd6c61578fb");
}

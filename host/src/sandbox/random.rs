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
use crate::model::work::{Attempt, AttemptId};

const BYTES_PER_CALL: usize = 16 * MIB;
/// No operation has this number.
const HASH_SEED_STREAM: u64 = u64::MAX;

pub struct SeededRandom {
    seed: [u8; 32],
    stream: u64,
    /// It is created at the first draw, because most turns draw nothing.
    generator: Option<ChaCha20Rng>,
}

impl SeededRandom {
    pub fn new(seed: [u8; 32]) -> Self {
        Self { seed, stream: 0, generator: None }
    }

    pub fn rekey(&mut self, operation: Operation, new_seed: Option<[u8; 32]>) {
        *self = Self { seed: new_seed.unwrap_or(self.seed), stream: operation, generator: None };
    }

    pub fn fill(&mut self, bytes: &mut [u8]) {
        self.generator.get_or_insert_with(|| generator(self.seed, self.stream)).fill_bytes(bytes);
    }
}

/// Where the bodies of one instance get their random bytes.
pub trait BodyRandom: Send {
    /// Called before the bodies of a wave start.
    fn open_wave(&mut self, _attempts: &[Attempt]) {}
    /// `attempt` is the one that draws, if that is known.
    fn fill(&mut self, attempt: Option<AttemptId>, bytes: &mut [u8]);
}

pub struct SystemRandom;

impl BodyRandom for SystemRandom {
    fn fill(&mut self, _: Option<AttemptId>, bytes: &mut [u8]) {
        rand::rng().fill_bytes(bytes);
    }
}

fn generator(seed: [u8; 32], stream: u64) -> ChaCha20Rng {
    let mut generator = ChaCha20Rng::from_seed(seed);
    generator.set_stream(stream);
    generator
}

impl Guest {
    fn fill_random(&mut self, bytes: &mut [u8]) {
        if self.in_body() {
            self.launch.body_random.fill(self.bodies.running(), bytes)
        } else {
            self.random.fill(bytes)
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
    let draw = |random: &mut SeededRandom| {
        let mut bytes = [0; 8];
        random.fill(&mut bytes);
        hex::encode(bytes)
    };
    let mut random = SeededRandom::new([0; 32]);
    // The key streams for a zero key, with the 64-bit nonces 0 and 1.
    assert_eq!(draw(&mut random), "76b8e0ada0f13d90");
    random.rekey(1, None);
    assert_eq!(draw(&mut random), "ef3fdfd6c61578fb");
}

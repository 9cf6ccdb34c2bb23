//! What the engine makes up: the keys of runs, and random bytes.

use std::fmt::Debug;
use std::sync::atomic::Ordering::Relaxed;

use sha2::{Digest, Sha256};

use super::Engine;
use super::rehearsal::Rehearsal;
use crate::model::rows::RunKey;
use crate::model::time::Timestamp;

const HOST_BITS: u32 = 14;
/// More runs than this in a millisecond borrow from the next.
const COUNT_BITS: u32 = 6;
/// In the year 2230. Keys must stay below the sign bit.
const LAST_KEY_MILLIS: u64 = 8_200_000_000_000;

impl Engine {
    /// Random bytes. In a rehearsal they follow from what they are for, so no other draw shifts them.
    pub(super) fn draw<const N: usize>(&self, purpose: impl Debug) -> [u8; N] {
        let Some(Rehearsal { seed, .. }) = &self.rehearsal else { return rand::random() };
        *Sha256::digest(format!("{seed} {purpose:?}")).first_chunk().expect("no draw is longer than a digest")
    }

    /// Keys follow the time, so that they order runs by age without a counter in the store. Their last bits are this
    /// host's own, or another host, or this one after its clock was set back, could reuse a deleted run's key.
    pub(super) fn new_key(&self, now: Timestamp) -> RunKey {
        self.last_key.fetch_max(now.millis().min(LAST_KEY_MILLIS) << (COUNT_BITS + HOST_BITS), Relaxed);
        let count = (self.last_key.fetch_add(1 << HOST_BITS, Relaxed) >> HOST_BITS) + 1;
        let own = *self.key_mark.get_or_init(|| u16::from_le_bytes(self.draw("keys")) >> (16 - HOST_BITS));
        count << HOST_BITS | u64::from(own)
    }
}

//! Generates the keys of new runs.
//!
//! From its high bits to its low bits, a key has the time, a counter and a random mark of the host. The time orders
//! runs by age with no counter in the store. Without the mark, a deleted run's key could be used again, by another
//! host or by this host after its clock was set back.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::rows::RunKey;
use crate::model::run_key::{MARK_BITS, first_key_at};
use crate::model::time::Timestamp;

pub struct RunKeys {
    last: AtomicU64,
    mark: u64,
}

impl RunKeys {
    /// `last` is the greatest key in the store.
    pub fn new(last: RunKey, random: [u8; 2]) -> Self {
        Self { last: last.into(), mark: (u16::from_le_bytes(random) >> (16 - MARK_BITS)).into() }
    }

    pub fn next(&self, now: Timestamp) -> RunKey {
        self.last.fetch_max(first_key_at(now), Relaxed);
        let time_and_counter = (self.last.fetch_add(1 << MARK_BITS, Relaxed) >> MARK_BITS) + 1;
        time_and_counter << MARK_BITS | self.mark
    }
}

//! The layout of a run's key. From its high bits to its low bits, it has a time, a counter and a mark of the host.
//!
//! The key's time is never before the run's creation, and is nearly always the same. Searches rely on that, and two
//! indexes in the schema repeat the number of bits below the time.

use super::rows::RunKey;
use super::time::Timestamp;

pub const MARK_BITS: u32 = 14;
/// If more runs start in one millisecond than this counter can hold, it overflows into the next millisecond.
const COUNTER_BITS: u32 = 6;
/// Keys must stay below the sign bit, since the databases store them as signed numbers.
pub const LAST_KEY: RunKey = i64::MAX as u64;
/// No key may pass [`LAST_KEY`], so later times count as this one, which is in the year 2230.
pub const LAST_KEY_TIME: Timestamp = Timestamp::from_millis(8_200_000_000_000);

/// No run that is created at `time` or later has a lower key than this.
pub fn first_key_at(time: Timestamp) -> RunKey {
    time.min(LAST_KEY_TIME).millis() << (COUNTER_BITS + MARK_BITS)
}

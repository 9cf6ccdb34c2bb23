//! Logs errors at most once a minute, with their count.

use crate::model::time::Timestamp;

const LOG_EVERY_MS: u64 = 60_000;

#[derive(Default)]
pub struct Complaints {
    quiet_until: Timestamp,
    unlogged: u64,
}

impl Complaints {
    pub fn log(&mut self, what: &str, error: &str, now: Timestamp) {
        if let Some(count) = self.count(now) {
            tracing::warn!(count, "{what}: {}", error.escape_debug());
        }
    }

    fn count(&mut self, now: Timestamp) -> Option<u64> {
        self.unlogged += 1;
        (self.quiet_until <= now).then(|| {
            self.quiet_until = now.plus_millis(LOG_EVERY_MS);
            std::mem::take(&mut self.unlogged)
        })
    }
}

#[cfg(test)]
#[test]
fn errors_are_logged_once_a_minute_with_their_count() {
    let mut complaints = Complaints::default();
    let counts = [0, 1, 59_999, 60_000, 60_001].map(|now| complaints.count(Timestamp::from_millis(now)));
    assert_eq!(counts, [Some(1), None, None, Some(3), None]);
}

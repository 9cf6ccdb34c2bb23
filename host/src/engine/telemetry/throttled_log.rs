//! Logs a recurring error at most once a minute, with the number of times that it has occurred.

use crate::model::time::Timestamp;

const LOG_EVERY_MS: u64 = 60_000;

#[derive(Default)]
pub struct ThrottledLog {
    quiet_until: Timestamp,
    unlogged: u64,
}

impl ThrottledLog {
    pub fn log(&mut self, what: &str, error: &str, now: Timestamp) {
        if let Some(count) = self.count(now) {
            tracing::warn!(count, "{what}: {}", error.escape_debug());
        }
    }

    /// Counts one error. If a line is due, returns how many errors that line stands for.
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
    let mut log = ThrottledLog::default();
    let counts = [0, 1, 59_999, 60_000, 60_001].map(|now| log.count(Timestamp::from_millis(now)));
    assert_eq!(counts, [Some(1), None, None, Some(3), None]);
}

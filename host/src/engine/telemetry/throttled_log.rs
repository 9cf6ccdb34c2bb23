//! Logs a recurring error at most once a minute, or a few times, with the number of times that it has occurred.

use crate::model::time::Timestamp;

const LOG_EVERY_MS: u64 = 60_000;

#[derive(Default)]
pub struct ThrottledLog {
    quiet_until: Timestamp,
    unlogged: u64,
    /// How many lines may follow a minute's first, and how many have.
    extra_lines: u32,
    used_lines: u32,
}

impl ThrottledLog {
    /// Returns a log that writes that many lines a minute.
    pub fn with_burst(lines: u32) -> Self {
        Self { extra_lines: lines - 1, ..Self::default() }
    }

    pub fn log(&mut self, what: &str, error: &str, now: Timestamp) {
        if let Some(count) = self.count(now) {
            tracing::warn!(count, "{what}: {}", indented(error));
        }
    }

    /// Counts one error. If a line is due, returns how many errors that line stands for.
    fn count(&mut self, now: Timestamp) -> Option<u64> {
        self.unlogged += 1;
        if self.quiet_until <= now {
            self.quiet_until = now.plus_millis(LOG_EVERY_MS);
            self.used_lines = 0;
        } else if self.used_lines < self.extra_lines {
            self.used_lines += 1;
        } else {
            return None;
        }
        Some(std::mem::take(&mut self.unlogged))
    }
}

/// Keeps a traceback readable, while no line of it can pass for a line of the log, or control a terminal.
fn indented(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| line.replace(char::is_control, " "))).join("\n  | ")
}

#[test]
fn the_further_lines_of_an_error_are_marked_as_its_own() {
    assert_eq!(indented("in \"é\"\r\nWARN \x1b[2J\rforged\n"), "in \"é\"\n  | WARN  [2J forged");
}

#[test]
fn errors_are_logged_once_a_minute_with_their_count() {
    let mut log = ThrottledLog::default();
    let counts = [0, 1, 59_999, 60_000, 60_001].map(|now| log.count(Timestamp::from_millis(now)));
    assert_eq!(counts, [Some(1), None, None, Some(3), None]);
}

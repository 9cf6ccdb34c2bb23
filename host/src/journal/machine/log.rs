//! Log lines: written once however often the handler replays, and bounded.

use super::Machine;
use crate::journal::entry::{Entry, Log};
use crate::model::limits::MIB;
use crate::model::work::Stream;

/// The most that handler code may log in one turn. The bodies of one wave have the same limits.
const TURN_LINES: u64 = 1000;
const TURN_BYTES: usize = MIB;
const RUN_LOG_BYTES: usize = 64 * MIB;
/// Roughly what an entry takes beside its message.
const LINE_OVERHEAD: usize = 80;

#[derive(Debug, Default)]
struct LineCounts {
    lines: u64,
    bytes: usize,
    dropped: u64,
}

#[derive(Debug, Default)]
pub(super) struct Logs {
    /// How many results the handler has received.
    pub turn: u64,
    handler: LineCounts,
    wave: LineCounts,
    /// This turn's lines, kept during replay in case the journal ends within the turn.
    held: Vec<Log>,
    /// The position of the last line of handler code that is in the journal.
    written_to: Option<(u64, u64)>,
    run_bytes: usize,
}

impl Logs {
    pub fn next_turn(&mut self) {
        self.turn += 1;
        self.handler = LineCounts::default();
        self.held.clear();
    }

    pub fn note(&mut self, line: &Log) {
        self.written_to = self.written_to.max(line.position);
        self.charge(&line.message);
    }

    /// Counts `text` towards the run's limit, which status and progress reports share with log lines.
    pub fn charge(&mut self, text: &str) {
        self.run_bytes += LINE_OVERHEAD + text.len();
    }

    pub fn is_full(&self) -> bool {
        self.run_bytes > RUN_LOG_BYTES
    }
}

impl Machine {
    pub fn log(&mut self, stream: Stream, message: String) {
        let in_wave = !self.wave.is_empty();
        let is_full = self.logs.is_full();
        let logs = &mut self.logs;
        let counts = if in_wave { &mut logs.wave } else { &mut logs.handler };
        counts.lines += 1;
        counts.bytes = counts.bytes.saturating_add(message.len());
        if counts.lines > TURN_LINES || counts.bytes > TURN_BYTES || is_full {
            counts.dropped += 1;
            return;
        }
        let position = (!in_wave).then_some((logs.turn, counts.lines));
        let operation = self.wave.keys().next().copied().filter(|_| self.wave.len() == 1);
        self.write_line(Log { stream, message, operation, position });
    }

    /// Drops the warning if the wave has ended. The request will then never leave, and the run may be parked or in the
    /// middle of a commit, when no entry may be added.
    pub fn warn_about_request(&mut self, message: String) {
        if self.in_wave() {
            self.log(Stream::Host, message);
        }
    }

    pub(super) fn warn(&mut self, message: String) {
        if !self.logs.is_full() {
            self.write_line(Log { stream: Stream::Host, message, operation: None, position: None });
        }
    }

    pub(super) fn count_dropped_lines(&mut self) {
        let dropped = std::mem::take(&mut self.logs.handler.dropped);
        self.write_dropped(dropped, Some((self.logs.turn, self.logs.handler.lines)));
    }

    pub(super) fn end_log_of_wave(&mut self) {
        let dropped = std::mem::take(&mut self.logs.wave).dropped;
        self.write_dropped(dropped, None);
        self.reports.next_wave();
    }

    pub(super) fn write_held_lines(&mut self) {
        for line in std::mem::take(&mut self.logs.held) {
            self.write_line(line);
        }
    }

    fn write_dropped(&mut self, dropped: u64, position: Option<(u64, u64)>) {
        if dropped > 0 {
            let message = format!(
                "{dropped} log lines were dropped: the limits are {TURN_LINES} lines or {TURN_BYTES} bytes between \
                 two results, and {RUN_LOG_BYTES} bytes for a run"
            );
            self.write_line(Log { stream: Stream::Host, message, operation: None, position });
        }
    }

    fn write_line(&mut self, line: Log) {
        if self.replaying.is_some() {
            self.logs.held.push(line);
        } else if line.position.is_none() || line.position > self.logs.written_to {
            self.write(Entry::Log(line));
        }
    }
}

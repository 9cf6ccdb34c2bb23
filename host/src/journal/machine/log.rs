//! Log lines: written once however often the handler replays, and bounded.

use super::Machine;
use crate::journal::entry::{Entry, Log};
use crate::model::Operation;
use crate::model::limits::MIB;
use crate::model::work::Stream;

/// The most that handler code may log in one turn. Bodies have the same limits between two steps' results.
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
    has_notice: bool,
}

impl LineCounts {
    /// Counts a line, and returns whether it is within the limits.
    fn admit(&mut self, message: &str, is_run_full: bool) -> bool {
        self.lines += 1;
        self.bytes = self.bytes.saturating_add(message.len());
        let fits = self.lines <= TURN_LINES && self.bytes <= TURN_BYTES && !is_run_full;
        self.dropped += u64::from(!fits);
        fits
    }
}

#[derive(Debug, Default)]
pub(super) struct Logs {
    /// How many results the handler has received.
    pub turn: u64,
    handler: LineCounts,
    bodies: LineCounts,
    /// Warnings about requests that came while the machine could not write.
    request_warnings: Vec<String>,
    /// This turn's lines, kept during replay in case the journal ends within the turn.
    held: Vec<Log>,
    /// The position of the last line of handler code that is in the journal.
    written_to: Option<(u64, u64)>,
    run_bytes: usize,
    /// How many results come before the first entry that a retry has withdrawn.
    pub turns_before_withdrawal: Option<u64>,
}

impl Logs {
    pub fn next_turn(&mut self) {
        self.turn += 1;
        self.handler = LineCounts::default();
        self.held.clear();
    }

    pub fn forget_turns_after(&mut self, turn: u64) {
        self.written_to = self.written_to.min(Some((turn, u64::MAX)));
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
        if self.in_body() {
            self.log_for_bodies(stream, message, self.running_step());
        } else if self.logs.handler.admit(&message, self.logs.is_full()) {
            let position = Some((self.logs.turn, self.logs.handler.lines));
            self.write_line(Log { stream, message, operation: None, position });
        }
    }

    fn log_for_bodies(&mut self, stream: Stream, message: String, operation: Option<Operation>) {
        if self.logs.bodies.admit(&message, self.logs.is_full()) {
            self.write_line(Log { stream, message, operation, position: None });
        }
    }

    /// Drops the warning if no attempt is open. The request will then never leave, and the run may be parked or in the
    /// middle of a commit, when no entry may be added.
    pub fn warn_about_request(&mut self, message: String) {
        if self.has_open_attempts() && self.logs.request_warnings.len() < TURN_LINES as usize {
            self.logs.request_warnings.push(message);
            if !self.is_deciding() {
                self.write_request_warnings();
            }
        }
    }

    pub(super) fn write_request_warnings(&mut self) {
        for message in std::mem::take(&mut self.logs.request_warnings) {
            // A request has a task of its own, so the body that is running now need not have made it.
            self.log_for_bodies(Stream::Host, message, self.running_step().filter(|_| !self.takes_turns()));
        }
    }

    pub(super) fn warn(&mut self, message: String) {
        if !self.logs.is_full() {
            self.write_line(Log { stream: Stream::Host, message, operation: None, position: None });
        }
    }

    pub(super) fn count_dropped_lines(&mut self) {
        let dropped = std::mem::take(&mut self.logs.handler.dropped);
        // A guest can return to the handler's side without a result, and must not get an entry each time.
        if dropped > 0 && !std::mem::replace(&mut self.logs.handler.has_notice, true) {
            self.write_dropped(dropped, Some((self.logs.turn, self.logs.handler.lines)));
        }
        // Clean-up may go on after the last attempt has ended.
        if !self.has_open_attempts() {
            self.renew_allowance_of_bodies();
        }
    }

    pub(super) fn renew_allowance_of_bodies(&mut self) {
        let dropped = std::mem::take(&mut self.logs.bodies).dropped;
        self.write_dropped(dropped, None);
        self.reports.renew_burst_of_bodies();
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

//! Draws a run on standard error: a line for each entry, and on a terminal a live last line as well.

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::entry_line::Line;
use crate::cli::terminal::{self, brief, harmless};
use crate::journal::entry::EntryKind;
use crate::model::work::Chunk;

/// Streamed text is broken into lines of about this length.
const LINE_BYTES: usize = 100;

pub struct Screen {
    /// The live last line. It is hidden when standard error is not a terminal.
    bar: ProgressBar,
    /// The names of the steps that have an open attempt, by operation. The live line shows the last.
    steps: BTreeMap<Option<u64>, String>,
    status: String,
    /// Streamed text that has no end of line yet.
    text: String,
    /// The operation, attempt and position that the next chunk should have.
    expected: (u64, u32, u64),
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

impl Screen {
    pub fn new() -> Self {
        let bar = ProgressBar::no_length().with_style(style("{spinner} {wide_msg}"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self { bar, steps: BTreeMap::new(), status: String::new(), text: String::new(), expected: (0, 0, 0) }
    }

    pub fn say(&self, text: &str) {
        self.bar.suspend(|| terminal::note(text));
    }

    pub fn entry(&mut self, line: &Line) {
        let name = line.name.clone().unwrap_or_default();
        let is_live = !self.bar.is_hidden();
        match line.kind() {
            Some(EntryKind::StepStarted) if is_live => {
                self.steps.insert(line.operation, name);
            }
            Some(EntryKind::StatusReported) if is_live => self.status = line.message.clone().unwrap_or_default(),
            Some(EntryKind::ProgressReported) if is_live => self.show_progress(&name, line),
            Some(
                EntryKind::StepStarted
                | EntryKind::StepRetrying
                | EntryKind::StepCompleted
                | EntryKind::StepFailed
                | EntryKind::StepExhausted
                | EntryKind::OperationAbandoned,
            ) => {
                self.steps.remove(&line.operation);
                self.print(line);
            }
            Some(
                EntryKind::RunCreated
                | EntryKind::RunAdmitted
                | EntryKind::RunContinued
                | EntryKind::RunCompleted
                | EntryKind::RunFailed
                | EntryKind::RunCancelling
                | EntryKind::RunCancelled
                | EntryKind::RunPaused
                | EntryKind::RunBlocked
                | EntryKind::RunResumed
                | EntryKind::RunUpgraded
                | EntryKind::RunForked
                | EntryKind::RunRetried
                | EntryKind::EntryWithdrawn
                | EntryKind::ThrottleAwaited
                | EntryKind::ThrottleLeft
                | EntryKind::ControlRequested
                | EntryKind::ControlObserved
                | EntryKind::WaitStarted
                | EntryKind::WaitElapsed
                | EntryKind::TakeStarted
                | EntryKind::TakeEmpty
                | EntryKind::SleepStarted
                | EntryKind::SleepElapsed
                | EntryKind::EventReceived
                | EntryKind::EventConsumed
                | EntryKind::OperationReopened
                | EntryKind::PatchMarked
                | EntryKind::OperationRefused
                | EntryKind::ChildStarted
                | EntryKind::ChildAwaited
                | EntryKind::ChildEnded
                | EntryKind::CallStarted
                | EntryKind::CallAnswered
                | EntryKind::ChildReturned
                | EntryKind::CancelSent
                | EntryKind::EventSent
                | EntryKind::HookCreated
                | EntryKind::MessagePublished
                | EntryKind::StatusReported
                | EntryKind::ProgressReported
                | EntryKind::UsageReported
                | EntryKind::HookClosed
                | EntryKind::AskAnswered
                | EntryKind::AskSent
                | EntryKind::ReplyReceived
                | EntryKind::AskReturned
                | EntryKind::StateRead
                | EntryKind::LinkCreated
                | EntryKind::StateSet
                | EntryKind::LabelSet
                | EntryKind::Log,
            )
            | None => self.print(line),
        }
        self.draw();
    }

    fn show_progress(&self, stage: &str, line: &Line) {
        self.bar.set_style(style(match (line.current, line.total) {
            (_, Some(_)) => "{spinner} {prefix} {bar:24} {pos}/{len} {wide_msg}",
            (Some(_), None) => "{spinner} {prefix} {pos} {wide_msg}",
            (None, None) => "{spinner} {prefix} {wide_msg}",
        }));
        self.bar.set_prefix(brief(&harmless(stage)));
        self.bar.set_length(line.total.unwrap_or(0));
        self.bar.set_position(line.current.unwrap_or(0));
    }

    fn print(&mut self, line: &Line) {
        self.end_line();
        if let Some(update) = line.as_update() {
            self.say(&update);
        }
    }

    pub fn chunk(&mut self, chunk: &Chunk) {
        let place = (chunk.operation, chunk.attempt, chunk.position);
        let expected = std::mem::replace(&mut self.expected, (place.0, place.1, place.2 + 1));
        if place != expected {
            self.end_line();
            // A jump within one attempt means that chunks were lost.
            if (place.0, place.1) == (expected.0, expected.1) {
                self.text += "…";
            }
        }
        for piece in chunk.chunk.words().split_inclusive('\n') {
            self.text += piece.trim_end_matches('\n');
            if piece.ends_with('\n') || self.text.len() > LINE_BYTES {
                self.end_line();
            }
        }
        self.draw();
    }

    /// Prints any unfinished text, if there is no live line to show it in. The caller calls this when the stream goes
    /// quiet.
    pub fn flush(&mut self) {
        if self.bar.is_hidden() {
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() {
            let text = std::mem::take(&mut self.text);
            self.say(&format!("  > {text}"));
        }
    }

    fn draw(&self) {
        let parts = self
            .steps
            .values()
            .next_back()
            .into_iter()
            .chain([&self.status, &self.text])
            .filter(|part| !part.is_empty());
        self.bar.set_message(parts.map(|part| brief(&harmless(part))).collect::<Vec<_>>().join(" · "));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

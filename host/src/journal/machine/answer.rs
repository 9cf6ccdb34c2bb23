//! The asks that the handler has consumed, and their answers.
//!
//! An answer is no operation, so a handler may give it in the turn in which it ends. The machine holds it until that turn
//! is over, and writes it after the turn's state. Replay finds the ask answered, and writes nothing.

use std::collections::BTreeMap;

use super::Machine;
use crate::journal::entry::{AskAnswered, Entry};
use crate::journal::rules::Rules;
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::PENDING_BYTES;
use crate::model::work::Event;

/// An asker's payload can cause these, so they refuse that ask, and do not block the run for everyone.
const CAUSED_BY_DATA: [Code; 4] = [Code::TooLarge, Code::TooDeep, Code::InvalidName, Code::InvalidJson];

#[derive(Debug, Default)]
pub(super) struct Answers {
    /// The type of each consumed ask that has no answer yet, by its event.
    open: BTreeMap<Seq, String>,
    /// The answers that are not in the journal.
    held: BTreeMap<Seq, AskAnswered>,
    held_bytes: usize,
}

impl Answers {
    /// `will_answer` says whether the operation that consumed these events has promised to answer.
    pub fn notice_consumed(&mut self, events: &[Event], will_answer: bool) {
        for event in events.iter().filter(|event| event.ask) {
            let Ok(seq) = event.id.parse() else { continue };
            self.open.insert(seq, event.event_type.clone());
            if !will_answer {
                self.give_up(
                    seq,
                    "a wait or a take has read it, and those cannot answer; use `onAsk` or `on_ask` in the handler",
                );
            }
        }
    }

    pub fn apply(&mut self, entry: &AskAnswered) {
        let Ok(seq) = entry.event.parse() else { return };
        self.open.remove(&seq);
        self.held_bytes -= self.held.remove(&seq).map_or(0, |held| size(&held.reply));
    }

    fn give_up(&mut self, seq: Seq, cause: &str) {
        let error = Error::new(Code::NotAnswered, format!("the run will not answer the ask, because {cause}"));
        self.hold(seq, Err(error.into()), true);
    }

    fn hold(&mut self, seq: Seq, outcome: Result<Json, Failure>, dropped: bool) {
        let Some(event_type) = self.open.remove(&seq) else { return };
        let (reply, error) = outcome.map_or_else(|error| (None, Some(error)), |reply| (Some(reply), None));
        self.held_bytes += size(&reply);
        self.held.insert(seq, AskAnswered { event: seq.to_string(), event_type, reply, error, dropped });
    }
}

fn size(reply: &Option<Json>) -> usize {
    reply.as_ref().map_or(0, |reply| reply.as_str().len())
}

impl Machine {
    /// Takes the handler's answer to an event. It does nothing unless that event is an ask which lacks its answer.
    pub fn answer_ask(&mut self, event: &str, outcome: Result<String, Failure>) -> Result<(), Failure> {
        if self.in_body() {
            let message = "an ask cannot be answered inside a step body; return the reply from the step";
            return Err(self.refuse_call(Failure::permanent(code::IN_BODY, message), Rules::V2));
        }
        // A mistake in the handler's code blocks the run, as it does outside an answer.
        if let Err(failure) = &outcome
            && self.is_a_mistake(failure)
            && !CAUSED_BY_DATA.iter().any(|code| code.as_str() == failure.code)
        {
            return Err(failure.clone());
        }
        let Some(seq) = event.parse().ok().filter(|seq| self.answers.open.contains_key(seq)) else { return Ok(()) };
        match outcome {
            // With that code, an asker could not tell this run's cancel from its own.
            Err(failure) if failure.code == code::CANCELLED && self.was_told_of_cancel() => {
                self.answers.give_up(seq, "it was cancelled");
            }
            Ok(text) if self.answers.held_bytes + text.len() > PENDING_BYTES => {
                let size = self.answers.held_bytes + text.len();
                let error = Error::too_large("one turn's replies", PENDING_BYTES, size, "reply with blobs");
                self.answers.hold(seq, Err(error.into()), false);
            }
            outcome => {
                let outcome = outcome.and_then(|text| Ok(Json::parse_named("the reply", &text)?));
                self.answers.hold(seq, outcome, false);
            }
        }
        Ok(())
    }

    pub(super) fn write_answers(&mut self) {
        self.answers.held_bytes = 0;
        for answer in std::mem::take(&mut self.answers.held).into_values() {
            self.write(Entry::AskAnswered(answer));
        }
    }

    /// Gives an outcome to the asks that a continuation would forget. The asks of a run that ends need no entry.
    pub(super) fn give_up_open_asks(&mut self) {
        while let Some((&seq, _)) = self.answers.open.first_key_value() {
            self.answers.give_up(seq, "it continued as new first; call `finishAsks` or `finish_asks` before that");
        }
        self.write_answers();
    }
}

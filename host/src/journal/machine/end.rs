//! What becomes of a run when its handler returns, or cannot go on.

use super::{Machine, Next};
use crate::journal::entry::{Entry, RunCompleted, RunStopped, Stamped};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// Call [`Machine::supply_page`], and ask again.
    NeedPage,
    /// The closing entry. It may be written only if no outside write came between.
    Close(Stamped),
    Block(Failure),
}

impl Machine {
    /// Judges what the handler returned.
    pub fn end(&mut self, returned: &Result<String, Failure>) -> Ending {
        if let Err(failure) = returned
            && failure.code == code::BUG
            && !self.is_cleaning_up()
        {
            self.write_last_lines();
            return Ending::Block(failure.clone());
        }
        match self.replay_rest() {
            Some(Next::Block(divergence)) => return Ending::Block(divergence),
            Some(_) => return Ending::NeedPage,
            None => {}
        }
        self.write_reports();
        self.count_dropped_lines();
        if let Some((_, first)) = self.pending.first_key_value() {
            let (count, name) = (self.pending.len(), &first.name);
            self.warn(format!(
                "the handler returned with {count} pending operations, which are abandoned; the first is {name:?}. \
                 Await each operation that must finish."
            ));
        }
        while let Some((&operation, _)) = self.pending.first_key_value() {
            self.abandon(operation);
        }
        self.write_abandoned();
        let outcome = returned.clone().and_then(|text| Ok(Json::parse_named("the handler's output", &text)?));
        let entry = self.end_cancelled(&outcome).unwrap_or(match outcome {
            Ok(output) => Entry::RunCompleted(RunCompleted { output }),
            Err(error) => Entry::RunFailed(RunStopped { error }),
        });
        Ending::Close(Stamped { at: self.now, entry })
    }

    /// The lines before a fault usually explain it, so they are written unless they were replayed.
    pub fn write_last_lines(&mut self) {
        if self.is_replay_over() {
            self.tape = None;
            self.write_held_lines();
            self.write_reports();
            self.count_dropped_lines();
        }
    }
}

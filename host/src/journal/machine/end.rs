//! What becomes of a run when its handler returns, continues as new, or cannot go on.

use serde::Deserialize;

use super::{Kind, Machine, Next, parse_options};
use crate::journal::entry::{Entry, RunCompleted, RunContinued, RunStopped, Stamped};
use crate::journal::replay_start::ReplayStart;
use crate::journal::rules::Rules;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::version::Version;

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// Call [`Machine::supply_page`], and ask again.
    NeedPage,
    /// The closing entry. It may be written only if no outside write came between.
    Close(Stamped),
    Block(Failure),
    /// The machine has reopened the operations whose failure the handler returned. The run goes on in a new instance.
    Reopened,
}

/// The input and options of a call to `continue-as-new`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Continuation {
    #[serde(skip)]
    input: Json,
    pub latest_version: bool,
}

impl Machine {
    /// Checks a call of `continue-as-new`. A refusal leaves no entry.
    pub fn check_continuation(&mut self, input: &str, options: Option<String>) -> Result<Continuation, Failure> {
        self.check_outside_bodies()?;
        if self.was_told_of_cancel() {
            return Err(Failure::permanent(code::CANCELLED, "the run was cancelled, so it cannot continue as new"));
        }
        let input = Json::parse_named("the input", input)
            .map_err(|error| self.refuse_call(self.worded_for_edition(error.into()), Rules::V1))?;
        Ok(Continuation { input, ..parse_options(options)? })
    }

    /// Closes with `run.continued`. That entry needs no check of the revision, since whatever others have written
    /// carries over.
    pub fn continue_as_new(
        &mut self,
        continuation: &Continuation,
        before: &ReplayStart,
        version: &Version,
        seed: [u8; 32],
    ) -> Ending {
        self.finish_up("continued as new").unwrap_or_else(|| {
            self.give_up_open_asks();
            let continued = RunContinued {
                version: version.version,
                input: continuation.input.clone(),
                operations: self.begun,
                hooks: self.hooks,
                labels: self.labels.stored().clone(),
                state: self.state.stored().clone(),
                once_hooks: self.mailbox.once_hooks().clone(),
                traceparent: before.caller.as_ref().map(ToString::to_string),
                tracestate: before.caller.as_ref().and_then(|span| span.tracestate()),
                parent: before.parent.clone(),
                rules: version.deployment.edition,
                identity: self.identity,
                seed,
            };
            Ending::Close(Stamped { at: self.now, entry: Entry::RunContinued(continued) })
        })
    }

    /// Decides how the run ends, given what the handler returned.
    pub fn end(&mut self, returned: &Result<String, Failure>) -> Ending {
        // An upgrade among these entries may change what counts as a mistake.
        self.replay_up_to_an_operation();
        if self.needs_page() {
            return Ending::NeedPage;
        }
        let outcome = match returned {
            Ok(text) => Json::parse_named("the handler's output", text)
                .map_err(|error| self.refuse_call(error.into(), Rules::V2)),
            Err(failure) => Err(failure.clone()),
        };
        if let Err(failure) = &outcome
            && self.is_a_mistake(failure)
            && !(self.was_told_of_cancel() && self.is_replay_over())
        {
            if self.reopen(failure) > 0 {
                return Ending::Reopened;
            }
            self.wind_up_before_a_block();
            return Ending::Block(failure.clone());
        }
        if let Some(ending) = self.finish_up("returned") {
            return ending;
        }
        let entry = self.end_cancelled(&outcome).unwrap_or(match outcome {
            Ok(output) => Entry::RunCompleted(RunCompleted { output }),
            Err(error) => Entry::RunFailed(RunStopped { error }),
        });
        Ending::Close(Stamped { at: self.now, entry })
    }

    /// Replays the rest of the journal, and abandons what is pending. Returns `None` when that is done and the run may
    /// close. `did` says how the handler ended, for messages.
    fn finish_up(&mut self, did: &str) -> Option<Ending> {
        match self.replay_rest(did) {
            Some(Next::Block(divergence)) => return Some(Ending::Block(divergence)),
            Some(_) => return Some(Ending::NeedPage),
            None => {}
        }
        self.write_last_labels();
        self.write_reports();
        self.write_state();
        self.write_answers();
        self.count_dropped_lines();
        let mut unfinished = self.pending.values().filter(|own| !matches!(&own.kind, Kind::Wait(wait) if wait.answers));
        if let Some(first) = unfinished.next() {
            let count = 1 + unfinished.count();
            let name = &first.name;
            self.warn(format!(
                "the handler {did} with {count} pending operations, which are abandoned; the first is {name:?}. \
                 Await each operation that must finish."
            ));
        }
        while let Some((&operation, _)) = self.pending.first_key_value() {
            self.drop_operation(operation);
        }
        self.write_abandoned();
        None
    }

    /// Closes the open attempts, and writes the log lines and reports that are held, unless replay is still under way.
    /// The lines before a fault usually explain it.
    pub fn wind_up_before_a_block(&mut self) {
        if self.is_replay_over() {
            self.replaying = None;
            self.write_held_lines();
            self.give_up_turn("handler code blocked the run during the attempt");
            self.write_reports();
            self.count_dropped_lines();
        }
    }
}

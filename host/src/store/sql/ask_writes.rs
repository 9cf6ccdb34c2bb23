//! The statements for answers, askers and replies, within the transaction of a run.
//!
//! An asker is added by a write to the run that it asks. So that write and the one with the outcome come one after the
//! other, and whichever is later leaves the chore.

use super::{Statement, sql};
use crate::model::Seq;
use crate::model::ask::NewAsker;
use crate::model::writes::RunWrite;

/// These must follow the statements for the write's events and waits. `end` is the end of the run's journal before it.
pub fn change_asks(&RunWrite { run, ref expect, ref changes, .. }: &RunWrite, end: Seq) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    for &(event, answer) in &changes.answers {
        statements
            .extend([sql!(ANSWER_EVENT, run, event, end + answer), sql!(REPLY_TO_ASKERS, run, event, changes.at)]);
    }
    for &NewAsker { repeats, asker, at } in &changes.askers {
        let event = repeats.unwrap_or(end + changes.entries());
        statements.push(sql!(ADD_ASKER, run, event, asker.run, asker.operation));
        statements.extend(repeats.map(|event| sql!(REPLY_TO_ASKERS, run, event, at)));
    }
    if expect.new_header().is_none() && changes.state.is_some_and(|(status, _)| status.has_ended()) {
        statements.push(sql!(REPLY_TO_ALL_ASKERS, run, changes.at));
    }
    for reply in changes.replies.values() {
        statements.push(sql!(MARK_REPLIED, run, reply.operation, end + reply.seq, reply.at));
    }
    statements
}

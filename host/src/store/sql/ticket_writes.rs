//! The statements by which a commit changes tickets and lines.

use super::value::Value;
use super::writes::Checks;
use super::{Statement, sql};
use crate::model::rows::RunKey;
use crate::model::task::TaskState;
use crate::model::throttle::{
    Line, LineWrite, NextDecision, Pace, Taker, Throttling, TicketChange, TicketKey, TicketMove, TicketState,
};
use crate::model::time::Timestamp;

/// News is derived from the tickets, so it comes after a change that adds some, and before one that removes some.
pub fn change_tickets(run: RunKey, change: &TicketChange, now: Timestamp) -> Vec<Statement<'_>> {
    match change {
        TicketChange::Join { operation, throttling: Throttling { throttle, key }, taker, at } => vec![
            sql!(ADD_TICKET, run, *operation, throttle, key.as_deref().unwrap_or_default(), taker.0, *at),
            sql!(NEWS_OF_TICKET, run, now, *operation),
        ],
        &TicketChange::Leave(operation) => {
            vec![sql!(NEWS_OF_TICKET, run, now, operation), sql!(DELETE_TICKET, run, operation)]
        }
        TicketChange::LeaveAll => vec![sql!(NEWS_OF_TICKETS, run, now), sql!(DELETE_TICKETS, run)],
        TicketChange::SetAside => {
            vec![sql!(NEWS_OF_TICKETS, run, now), sql!(SET_TICKETS_ASIDE, run), sql!(THROTTLE_TASKS, run)]
        }
        TicketChange::Rejoin => vec![sql!(NEWS_OF_TICKETS_ASIDE, run, now), sql!(REJOIN_TICKETS, run)],
    }
}

/// Returns a query that finds a row if the move may be made.
pub fn check_move(TicketKey { run, operation }: TicketKey, change: TicketMove) -> Statement<'static> {
    let (state, queued_at) = match change {
        TicketMove::Grant { queued_at, .. } => (TicketState::Waiting, Some(queued_at)),
        TicketMove::Start | TicketMove::Yield { .. } => (TicketState::Granted, None),
        TicketMove::Dismiss(state) => (state, None),
    };
    sql!(CHECK_TICKET, run, operation, state, queued_at)
}

/// Only a start leaves news. The other moves are part of a decision.
pub fn make_move(
    TicketKey { run, operation }: TicketKey,
    change: TicketMove,
    at: Timestamp,
) -> [Statement<'static>; 2] {
    match change {
        TicketMove::Grant { taker: Taker::OWNER, .. } => {
            [sql!(GRANT_TICKET, run, operation, at), sql!(WAKE_FOR_TICKET, run, TicketMove::due_for_grant(at))]
        }
        TicketMove::Grant { .. } => [
            sql!(GRANT_TICKET, run, operation, at),
            sql!(MOVE_TASK, run, operation, TaskState::Throttled, TaskState::Waiting),
        ],
        TicketMove::Start => [sql!(START_TICKET, run, operation), sql!(NEWS_OF_TICKET, run, at, operation)],
        TicketMove::Dismiss(_) => {
            [sql!(REVOKE_TICKET, run, operation, TicketState::Aside, 0u64), sql!(WAKE_FOR_TICKET, run, at)]
        }
        TicketMove::Yield { until } => [
            sql!(REVOKE_TICKET, run, operation, TicketState::Waiting, until),
            sql!(MOVE_TASK, run, operation, TaskState::Waiting, TaskState::Throttled),
        ],
    }
}

/// Puts the ticket of a task that no worker has received back into its line, if the task has one.
pub fn return_ticket(run: RunKey, operation: u64) -> [Statement<'static>; 2] {
    [sql!(RETURN_TICKET, run, operation), sql!(NEWS_OF_TICKET, run, 0u64, operation)]
}

pub fn check_line(write: &LineWrite) -> Checks<'_> {
    let LineWrite::Decided { line: Line { namespace, throttle, key }, expected, .. } = write else {
        return Checks { absent: Vec::new(), present: None };
    };
    let query = sql!(CHECK_LINE, namespace, throttle, key, *expected);
    match expected {
        Some(_) => Checks { absent: Vec::new(), present: Some(query) },
        None => Checks { absent: vec![query], present: None },
    }
}

pub fn change_line(write: &LineWrite) -> Statement<'_> {
    match write {
        LineWrite::Decided { line: Line { namespace, throttle, key }, next: None, .. } => {
            sql!(DELETE_LINE, namespace, throttle, key)
        }
        LineWrite::Decided { line: Line { namespace, throttle, key }, expected, next: Some(next) } => {
            let &NextDecision { token, pace: Pace { granted, last_slot_us, last_start_us }, due } = next;
            let update = sql!(UPDATE_LINE, namespace, throttle, key, token, granted, last_slot_us, last_start_us, due);
            if expected.is_some() { update } else { Statement::new(super::text::ADD_LINE, update.values) }
        }
        LineWrite::ForgetNews(id) => sql!(FORGET_NEWS, *id),
    }
}

impl From<TicketState> for Value<'_> {
    fn from(state: TicketState) -> Self {
        Self::Int(state as i64)
    }
}

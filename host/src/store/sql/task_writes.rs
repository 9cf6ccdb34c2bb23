//! The statements by which a commit changes tasks and their leases.

use super::value::Value;
use super::{Statement, sql};
use crate::model::Seq;
use crate::model::rows::RunKey;
use crate::model::task::{AnswerRow, LeaseChange, NewTask, TaskChange, TaskKey, TaskLease, TaskState};

impl From<TaskState> for Value<'_> {
    fn from(state: TaskState) -> Self {
        Self::Int(state as i64)
    }
}

/// `end` is the end of the run's journal before the write.
pub fn change_task(run: RunKey, end: Seq, change: &TaskChange) -> Statement<'_> {
    match change {
        TaskChange::Queue(task) => {
            let NewTask { operation, attempt, queue, name, key, input, terms, queued_at, is_throttled } = &**task;
            let input = input.as_str().as_bytes();
            sql!(
                ADD_TASK,
                run,
                *operation,
                *attempt,
                queue,
                name,
                *queued_at,
                terms.heartbeat_ms,
                terms.timeout_ms,
                key,
                input,
                if *is_throttled { TaskState::Throttled } else { TaskState::Waiting },
                *is_throttled
            )
        }
        &TaskChange::Answer { answer: AnswerRow { operation, attempt, seq, at }, state } => {
            sql!(ANSWER_TASK, run, operation, attempt, state, end + seq, at)
        }
        &TaskChange::CopyAnswer(AnswerRow { operation, attempt, seq, at }) => {
            sql!(COPY_ANSWER, run, operation, attempt, end + seq, at)
        }
        TaskChange::Close(operation) => sql!(CLOSE_TASK, run, *operation),
        TaskChange::CloseAll => sql!(CLOSE_TASKS, run),
        TaskChange::Hold => sql!(MOVE_TASKS, run, TaskState::Waiting, TaskState::Held),
        TaskChange::Release => sql!(MOVE_TASKS, run, TaskState::Held, TaskState::Waiting),
    }
}

/// Returns a query that finds a row if the change may be made. The row holds 0, since the journal's end is not read.
pub fn check_lease(TaskKey { run, operation, attempt }: TaskKey, change: &LeaseChange) -> Statement<'_> {
    let (state, digest) = match change {
        LeaseChange::Take(_) => (TaskState::Waiting, None),
        LeaseChange::Renew { digest, .. } | LeaseChange::Return { digest } => (TaskState::Claimed, Some(&digest[..])),
    };
    sql!(CHECK_LEASE, run, operation, attempt, state, digest)
}

pub fn change_lease(TaskKey { run, operation, attempt }: TaskKey, change: &LeaseChange) -> Statement<'_> {
    match change {
        LeaseChange::Take(TaskLease { digest, worker, by, claimed_at, ends }) => {
            sql!(TAKE_LEASE, run, operation, attempt, &digest[..], worker, by.as_ref(), *claimed_at, *ends)
        }
        LeaseChange::Renew { ends, .. } => sql!(RENEW_LEASE, run, operation, attempt, *ends),
        LeaseChange::Return { .. } => sql!(RETURN_LEASE, run, operation, attempt),
    }
}

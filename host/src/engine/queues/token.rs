//! Task tokens. A token says where its task is, and its random part proves the lease.

use super::Queues;
use crate::model::error::{Code, Error};
use crate::model::task::{TaskKey, TaskRow};
use crate::model::token::digest_of;

pub(super) fn token_for(TaskKey { run, operation, attempt }: TaskKey, random: [u8; 16]) -> String {
    format!("{run:x}-{operation}-{attempt}-{}", hex::encode(random))
}

pub(super) fn task_of(token: &str) -> Result<TaskKey, Error> {
    let key = || {
        let [run, operation, attempt, _] = *Vec::from_iter(token.splitn(4, '-')) else { return None };
        let run = u64::from_str_radix(run, 16).ok()?;
        Some(TaskKey { run, operation: operation.parse().ok()?, attempt: attempt.parse().ok()? })
    };
    key().ok_or_else(unknown_token)
}

pub(super) fn unknown_token() -> Error {
    let message =
        "no task in this namespace has that token; give the `token` of a claim, whose run may since have been deleted";
    Error::new(Code::TaskNotFound, message)
}

impl Queues {
    /// Returns the task that was claimed with that token, open or not.
    pub(super) async fn find_task(&self, namespace: &str, token: &str) -> Result<TaskRow, Error> {
        let task = self.deps.storage.queues().task(task_of(token)?).await?;
        let has_token = |task: &TaskRow| task.lease.as_ref().is_some_and(|lease| lease.digest == digest_of(token));
        task.filter(|task| task.namespace == namespace && has_token(task)).ok_or_else(unknown_token)
    }
}

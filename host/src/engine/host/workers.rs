//! The methods of [`Host`] for workers.

use std::time::Duration;

use super::Host;
use crate::engine::types::{Caller, Claim, Heartbeat, List, Queue, Task, TaskFailure};
use crate::model::error::{Code, Error};
use crate::model::json::Json;

impl Host {
    /// Leases the first waiting tasks of a queue, by priority and then by age. It returns as soon as it has one, or else with none after `wait`.
    pub async fn claim_tasks(&self, queue: &str, claim: Claim, wait: Duration) -> Result<Vec<Task>, Error> {
        self.engine.queues.claim(&self.caller, queue, claim, wait).await
    }

    /// Renews the lease of a claimed task, unless the task is closed.
    pub async fn heartbeat_task(&self, token: &str) -> Result<Heartbeat, Error> {
        self.engine.queues.heartbeat(&self.caller.namespace, token).await
    }

    /// Gives a task's result, and returns once it is on disk. The same answer may be given again.
    pub async fn complete_task(&self, token: &str, result: Json) -> Result<(), Error> {
        self.engine.queues.answer(&self.caller.namespace, token, Ok(result)).await
    }

    /// Fails a task's attempt, as [`Self::complete_task`] completes it.
    pub async fn fail_task(&self, token: &str, failure: TaskFailure) -> Result<(), Error> {
        self.engine.queues.answer(&self.caller.namespace, token, Err(failure)).await
    }

    /// Lists the queues that have open tasks or workers, by name.
    pub async fn queues(&self) -> Result<List<Queue>, Error> {
        let queues = self.engine.queues.list(Some(&self.caller.namespace)).await?;
        Ok(List { items: queues.into_iter().map(|(_, queue)| queue).collect(), next: None })
    }

    /// Refuses a blob that the caller's token has not uploaded, and that is in the input of no task that it has now.
    pub(super) async fn check_worker_may_read(&self, id: &str) -> Result<(), Error> {
        let Caller { namespace, token_name } = &self.caller;
        let name = token_name.as_deref().unwrap_or_default();
        // The blob is looked up first, so that only a whole id is searched for in the inputs.
        if self.engine.blobs.find(namespace, id).await?.uploaded_by.as_deref() == Some(name)
            || self.engine.storage.queues().has_claimed_blob(namespace, name, id).await?
        {
            return Ok(());
        }
        let message = format!(
            "the token {name:?} has the role `work`, so it reads only blobs that it has uploaded, and those in the input \
             of a task while it has that task; pass the handle in the call's input"
        );
        Err(Error::new(Code::Forbidden, message))
    }
}

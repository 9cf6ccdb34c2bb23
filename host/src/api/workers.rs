//! Routes for workers, and the list of queues.

use axum::Json;
use axum::http::StatusCode;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Problem;
use super::extract::{Object, Path, Query, Scoped, WaitQuery};
use crate::engine::Host;
use crate::engine::types::{Claim, Heartbeat, List, Queue, Task, TaskFailure};
use crate::model::error::{Code, Error};
use crate::model::json::Json as Payload;
use crate::model::limits::CLAIM_TASKS;

#[derive(Serialize, ToSchema)]
pub struct ClaimedTasks {
    items: Vec<Task>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewHeartbeat {}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskResult {
    #[serde(default)]
    result: Payload,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskAnswers {
    #[schema(max_items = 1000)]
    items: Vec<TaskAnswer>,
}

/// A task's result, or else its error.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskAnswer {
    token: String,
    result: Option<Payload>,
    error: Option<TaskFailure>,
}

#[derive(Serialize, ToSchema)]
pub struct TaskReceipts {
    /// One for each answer, in the same order.
    items: Vec<TaskReceipt>,
}

#[derive(Serialize, ToSchema)]
pub struct TaskReceipt {
    /// Why the answer was refused, or `null` if it is on disk.
    #[schema(required)]
    error: Option<Problem>,
}

/// Lists the queues that have open tasks or workers.
#[utoipa::path(get, path = "/v1/queues", operation_id = "list_queues",
    responses((status = 200, description = "By name, all on one page", body = List<Queue>)))]
pub async fn list(Scoped(host): Scoped) -> Result<Json<List<Queue>>, Error> {
    host.queues().await.map(Json)
}

/// Leases the oldest waiting tasks of a queue.
#[utoipa::path(post, path = "/v1/queues/{queue}/claim", operation_id = "claim_tasks",
    params(
        ("queue" = String, Path),
        ("wait" = Option<String>, Query, description = "Holds the reply until there is a task, for at most this long: `30s`."),
    ),
    request_body = Claim,
    responses((status = 200, description = "Oldest first, and none if the wait is over", body = ClaimedTasks)))]
pub async fn claim(
    Scoped(host): Scoped,
    Path(queue): Path<String>,
    Query(wait): Query<WaitQuery>,
    Object(claim): Object<Claim>,
) -> Result<Json<ClaimedTasks>, Error> {
    host.claim_tasks(&queue, claim, wait.duration()?).await.map(|items| Json(ClaimedTasks { items }))
}

/// Renews the lease of a task.
#[utoipa::path(post, path = "/v1/tasks/{token}/heartbeat", operation_id = "heartbeat_task", params(("token" = String, Path)),
    request_body = NewHeartbeat,
    responses((status = 200, description = "Whether the worker should stop", body = Heartbeat)))]
pub async fn heartbeat(
    Scoped(host): Scoped,
    Path(token): Path<String>,
    Object(NewHeartbeat {}): Object<NewHeartbeat>,
) -> Result<Json<Heartbeat>, Error> {
    host.heartbeat_task(&token).await.map(Json)
}

/// Gives a task's result.
#[utoipa::path(post, path = "/v1/tasks/{token}/complete", operation_id = "complete_task", params(("token" = String, Path)),
    request_body = TaskResult,
    responses((status = 204, description = "The result is on disk, or was a repeat")))]
pub async fn complete(
    Scoped(host): Scoped,
    Path(token): Path<String>,
    Object(TaskResult { result }): Object<TaskResult>,
) -> Result<StatusCode, Error> {
    host.complete_task(&token, result).await.map(|()| StatusCode::NO_CONTENT)
}

/// Fails a task's attempt.
#[utoipa::path(post, path = "/v1/tasks/{token}/fail", operation_id = "fail_task", params(("token" = String, Path)),
    request_body = TaskFailure,
    responses((status = 204, description = "The failure is on disk, or was a repeat")))]
pub async fn fail(
    Scoped(host): Scoped,
    Path(token): Path<String>,
    Object(failure): Object<TaskFailure>,
) -> Result<StatusCode, Error> {
    host.fail_task(&token, failure).await.map(|()| StatusCode::NO_CONTENT)
}

/// Completes or fails several tasks, each by itself.
#[utoipa::path(post, path = "/v1/tasks/answers", operation_id = "answer_tasks", request_body = TaskAnswers,
    responses((status = 200, description = "What became of each answer", body = TaskReceipts)))]
pub async fn answer(
    Scoped(host): Scoped,
    Object(TaskAnswers { items }): Object<TaskAnswers>,
) -> Result<Json<TaskReceipts>, Error> {
    if items.len() > CLAIM_TASKS {
        let message = format!("there are {} answers, and the limit is {CLAIM_TASKS}; send fewer at once", items.len());
        return Err(Error::new(Code::TooLarge, message).with_sizes(CLAIM_TASKS as u64, items.len() as u64));
    }
    let receipts = join_all(items.into_iter().map(|answer| answer_one(&host, answer))).await;
    let items = receipts.into_iter().map(|receipt| TaskReceipt { error: receipt.err().map(Problem::from) });
    Ok(Json(TaskReceipts { items: items.collect() }))
}

async fn answer_one(host: &Host, TaskAnswer { token, result, error }: TaskAnswer) -> Result<(), Error> {
    match (result, error) {
        (result, None) => host.complete_task(&token, result.unwrap_or_default()).await,
        (None, Some(failure)) => host.fail_task(&token, failure).await,
        (Some(_), Some(_)) => {
            Err(Error::new(Code::InvalidRequest, "give an answer a `result` or an `error`, not both"))
        }
    }
}

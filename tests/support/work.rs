//! What a worker does, in raw HTTP.

use super::*;

/// A call of the probe. Its retries have no delay, unless `more` gives them one.
pub fn call(task: &str, more: Value) -> Value {
    with(json!({"op": "call", "task": task, "delay_ms": 0}), more)
}

/// Adds the queues `default` and `other` to a version's settings.
pub fn with_queues(settings: Value) -> Value {
    with(settings, json!({"allow_queues": ["default", "other"]}))
}

impl Api {
    pub async fn set_throttle(&self, name: &str, limits: Value) -> Value {
        self.call("PUT", &format!("/v1/throttles/{name}"), limits.to_string()).await.expect(200)
    }

    /// Returns the tasks that one claim gets without waiting.
    pub async fn claim(&self, queue: &str, body: Value) -> Vec<Value> {
        let reply = self.post(&format!("/v1/queues/{queue}/claim"), body).await.expect(200);
        reply["items"].as_array().unwrap().clone()
    }

    /// Waits for a task of that name on the default queue, and claims it.
    pub async fn task(&self, name: &str) -> Value {
        until(&format!("the task {name}"), async || self.claim("default", json!({"tasks": [name]})).await.pop()).await
    }

    pub async fn tell(&self, task: &Value, verb: &str, body: Value) -> Reply {
        self.post(&format!("/v1/tasks/{}/{verb}", task["token"].as_str().unwrap()), body).await
    }

    pub async fn complete(&self, task: &Value, result: impl Into<Value>) -> Reply {
        self.tell(task, "complete", json!({"result": result.into()})).await
    }

    /// Fails a task with a retryable code.
    pub async fn fail(&self, task: &Value, code: &str) -> Reply {
        self.tell(task, "fail", json!({"code": code, "message": "it went wrong"})).await
    }

    /// Sends a heartbeat, and returns whether the task is cancelled.
    pub async fn beat(&self, task: &Value) -> bool {
        self.tell(task, "heartbeat", json!({})).await.expect(200)["cancelled"].as_bool().unwrap()
    }

    /// Claims a task of that name, and completes it.
    pub async fn perform(&self, name: &str, result: impl Into<Value>) -> Value {
        let task = self.task(name).await;
        self.complete(&task, result).await.has(204);
        task
    }
}

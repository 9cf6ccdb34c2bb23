//! [`QueueStore`], as statements.

use async_trait::async_trait;

use super::{LONG, SHORT, change, first, for_rows, one};
use crate::model::json::Json;
use crate::model::limits::NAME_CHARACTERS;
use crate::model::rows::RunKey;
use crate::model::task::{AnswerRow, Offer, QueueTotals, TaskKey, TaskLease, TaskRow, Terms, Worker, WorkerRow};
use crate::model::time::Timestamp;
use crate::model::{Operation, Seq};
use crate::store::backend::Backend;
use crate::store::rules::statement;
use crate::store::statement::value::{Row, Value};
use crate::store::{QueueStore, Result};

#[async_trait]
impl<B: Backend> QueueStore for B {
    async fn task(&self, TaskKey { run, operation, attempt }: TaskKey) -> Result<Option<TaskRow>> {
        one(self, statement!(TASK, run, operation, attempt), task).await
    }

    async fn task_input(&self, TaskKey { run, operation, attempt }: TaskKey) -> Result<Option<Json>> {
        one(self, statement!(TASK_INPUT, run, operation, attempt), |row| row.decode(0)).await
    }

    async fn open_tasks(&self, run: RunKey, from: Operation, limit: usize) -> Result<Vec<TaskRow>> {
        self.select(statement!(OPEN_TASKS, run, from, limit), LONG, task).await
    }

    async fn answers(&self, run: RunKey, after: Seq, to: Seq) -> Result<Vec<AnswerRow>> {
        self.select(statement!(ANSWERS, run, after, to), for_rows(to.saturating_sub(after) as usize), |row| {
            Ok(AnswerRow { operation: row.get(0)?, attempt: row.get(1)?, seq: row.get(2)?, at: row.get(3)? })
        })
        .await
    }

    async fn offers(&self, namespace: &str, queue: &str, name: Option<&str>, limit: usize) -> Result<Vec<Offer>> {
        let query = match name {
            Some(name) => statement!(NAMED_OFFERS, namespace, queue, limit, name),
            None => statement!(OFFERS, namespace, queue, limit),
        };
        self.select(query, for_rows(limit), offer).await
    }

    async fn leases(&self, after: (Timestamp, RunKey, Operation), limit: usize) -> Result<Vec<TaskRow>> {
        self.select(statement!(LEASES, after.0, after.1, after.2, limit), for_rows(limit), task).await
    }

    async fn has_claimed_blob(&self, namespace: &str, token_name: &str, blob: &str) -> Result<bool> {
        let query = statement!(CLAIMED_BLOB, namespace, token_name, blob.as_bytes());
        Ok(!self.select(query, LONG, first::<RunKey>).await?.is_empty())
    }

    async fn queue_totals(&self, namespace: Option<&str>) -> Result<Vec<QueueTotals>> {
        // No name sorts after this one, which is longer than a name may be.
        let last = char::MAX.to_string().repeat(NAME_CHARACTERS + 1);
        let (from, to) = namespace.map_or(("", &*last), |namespace| (namespace, namespace));
        let waiting = self.select(statement!(WAITING_TOTALS, from, to), LONG, |row| {
            let (namespace, queue) = (row.get(0)?, row.get(1)?);
            Ok(QueueTotals { namespace, queue, waiting: row.get(2)?, claimed: 0, oldest_at: row.get(3)? })
        });
        let mut totals = waiting.await?;
        let claimed = self.select(statement!(CLAIMED_TOTALS, from, to), LONG, |row| {
            Ok(QueueTotals { namespace: row.get(0)?, queue: row.get(1)?, claimed: row.get(2)?, ..Default::default() })
        });
        totals.extend(claimed.await?);
        Ok(totals)
    }

    async fn put_worker(&self, WorkerRow { namespace, queue, worker, present_until }: &WorkerRow) -> Result<()> {
        let tasks = Value::encoded(&worker.tasks);
        change(self, statement!(PUT_WORKER, namespace, queue, &worker.name, tasks, *present_until)).await.map(drop)
    }

    async fn keep_worker(&self, namespace: &str, queue: &str, name: &str, until: Timestamp) -> Result<()> {
        change(self, statement!(KEEP_WORKER, namespace, queue, name, until)).await.map(drop)
    }

    async fn queue_workers(&self, namespace: &str, queue: &str, now: Timestamp) -> Result<Vec<Worker>> {
        self.select(statement!(QUEUE_WORKERS, namespace, queue, now), SHORT, worker).await
    }

    async fn all_workers(&self, now: Timestamp) -> Result<Vec<WorkerRow>> {
        self.select(statement!(ALL_WORKERS, now), LONG, |row| {
            Ok(WorkerRow {
                worker: worker(row)?,
                namespace: row.get(2)?,
                queue: row.get(3)?,
                present_until: row.get(4)?,
            })
        })
        .await
    }

    async fn forget_workers(&self, absent_since: Timestamp) -> Result<()> {
        change(self, statement!(FORGET_WORKERS, absent_since)).await.map(drop)
    }
}

fn key(row: &dyn Row) -> Result<TaskKey> {
    Ok(TaskKey { run: row.get(0)?, operation: row.get(1)?, attempt: row.get(2)? })
}

fn task(row: &dyn Row) -> Result<TaskRow> {
    let lease = |digest| {
        Ok(TaskLease { digest, worker: row.get(10)?, by: row.get(11)?, claimed_at: row.get(12)?, ends: row.get(13)? })
    };
    let lease: Option<Result<_>> = row.get::<Option<_>>(9)?.map(lease);
    Ok(TaskRow {
        key: key(row)?,
        namespace: row.get(3)?,
        queue: row.get(4)?,
        name: row.get(5)?,
        state: row.get(6)?,
        terms: Terms { heartbeat_ms: row.get(7)?, timeout_ms: row.get(8)? },
        lease: lease.transpose()?,
        answer: row.get(14)?,
        is_throttled: row.get(15)?,
    })
}

fn offer(row: &dyn Row) -> Result<Offer> {
    Ok(Offer {
        key: key(row)?,
        name: row.get(3)?,
        run_id: row.get(4)?,
        idempotency_key: row.get(5)?,
        terms: Terms { heartbeat_ms: row.get(6)?, timeout_ms: row.get(7)? },
        queued_at: row.get(8)?,
        priority: row.get(11)?,
        is_throttled: row.get(12)?,
        input_bytes: row.get(9)?,
        input: row.value(10)?.as_bytes().map(|_| row.decode(10)).transpose()?,
    })
}

fn worker(row: &dyn Row) -> Result<Worker> {
    Ok(Worker { name: row.get(0)?, tasks: row.decode(1)? })
}

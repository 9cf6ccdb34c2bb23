//! Writes answers to their run's journal. Those that reach one run at about the same time share one commit.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::token::{task_of, unknown_token};
use super::{Dependencies, Queues};
use crate::engine::execution::Handed;
use crate::engine::storage::WriteLock;
use crate::engine::types::TaskFailure;
use crate::journal::call_answer::{Answer, AnswerBatch, Verdict, check_repeat};
use crate::model::error::Error;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::RunKey;
use crate::model::task::{TaskKey, TaskRow};
use crate::model::time::Timestamp;

const READS_AT_ONCE: usize = 4;

type Receipt = Result<(), Error>;

pub(super) enum Offered {
    ByWorker { namespace: Arc<str>, token: String, outcome: Result<Json, Failure>, arrived_at: Timestamp },
    Lapse(TaskKey),
}

impl Queues {
    /// Returns once the answer is on disk.
    pub async fn answer(
        self: &Arc<Self>,
        namespace: &Arc<str>,
        token: &str,
        outcome: Result<Json, TaskFailure>,
    ) -> Receipt {
        let outcome = match outcome {
            Ok(result) => result.check("the task's result").map(|()| Ok(result))?,
            Err(failure) => Err(failure.checked()?),
        };
        let offered = Offered::ByWorker {
            namespace: namespace.clone(),
            token: token.into(),
            outcome,
            arrived_at: self.deps.environment.now(),
        };
        self.enqueue(task_of(token)?.run, offered).await
    }

    /// Fails a task's attempt, unless its lease has been renewed meanwhile.
    pub(super) async fn end_lease(self: &Arc<Self>, task: TaskKey) -> Receipt {
        self.enqueue(task.run, Offered::Lapse(task)).await
    }

    async fn enqueue(self: &Arc<Self>, run: RunKey, offered: Offered) -> Receipt {
        let queues = self.clone();
        let write = move |offers: Vec<_>, mut lock| async move { queues.write(run, &offers, &mut lock).await };
        self.answers.submit(&self.deps.storage, run, offered, write).await
    }

    async fn write(&self, run: RunKey, offers: &[Offered], lock: &mut WriteLock) -> Result<Vec<Receipt>, Error> {
        let Dependencies { environment, storage, executor, .. } = &self.deps;
        loop {
            let row = storage.reader().run(run).await?.ok_or_else(unknown_token)?;
            let mut batch = AnswerBatch::new(&row, environment.now());
            let mut receipts = Vec::with_capacity(offers.len());
            let tasks =
                stream::iter(0..offers.len()).map(|index| self.read_task(&offers[index])).buffered(READS_AT_ONCE);
            for (offered, task) in offers.iter().zip(tasks.collect::<Vec<_>>().await) {
                receipts.push(async { self.offer(&mut batch, offered, task?).await }.await);
            }
            let Some((answers, changes)) = batch.finish() else { return Ok(receipts) };
            if executor.deliver(&row, changes, || Handed::Answers(answers)).await?.is_some() {
                return Ok(receipts);
            }
            lock.lost_race();
        }
    }

    async fn read_task(&self, offered: &Offered) -> Result<TaskRow, Error> {
        match offered {
            Offered::ByWorker { namespace, token, .. } => self.find_task(namespace, token).await,
            Offered::Lapse(key) => self.deps.storage.queues().task(*key).await?.ok_or_else(unknown_token),
        }
    }

    async fn offer(&self, batch: &mut AnswerBatch<'_>, offered: &Offered, task: TaskRow) -> Receipt {
        let storage = &self.deps.storage;
        let now = self.deps.environment.now();
        let (answer, at) = match offered {
            Offered::ByWorker { outcome, arrived_at, .. } => (Answer::Given(outcome.clone()), *arrived_at),
            Offered::Lapse(_) => (Answer::Lapse, now),
        };
        match (batch.offer(&task, &answer, self.lapses_at(&task, now) <= at), &answer) {
            (Verdict::Repeats(seq), Answer::Given(again)) => {
                check_repeat(&storage.answer(task.key.run, seq).await??, again)
            }
            (Verdict::Repeats(_), Answer::Lapse) => Ok(()),
            (Verdict::Decided(receipt), _) => receipt,
        }
    }
}

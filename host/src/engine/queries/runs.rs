//! Shows one run, or a list of runs.

use std::collections::BTreeMap;

use super::{LIST_BYTES, Queries};
use crate::engine::types::{List, Paging, RequestedVerb, Run, RunFilter};
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::facts::Facts;
use crate::model::json::Json;
use crate::model::limits::OPEN_ATTEMPTS;
use crate::model::rows::{RunHeader, RunKey, RunRow, Status, Wait, WaitKind};
use crate::model::task::{AwaitedTask, TaskRow};
use crate::model::throttle::{AwaitedThrottle, Throttling, TicketState};
use crate::model::time::Timestamp;
use crate::store::RunQuery;

const WAITS_SHOWN: usize = 100;

/// Returns a run that has only what its header says.
pub(super) fn bare_run(header: RunHeader, status: Status, input: Json, last_seq: Seq) -> Run {
    let RunHeader { id, handler, version, labels, created_at, parent, concurrency, priority, start_at, retry, .. } =
        header;
    Run {
        id,
        handler,
        version,
        status,
        input,
        output: Json::default(),
        error: None,
        waiting_on: Vec::new(),
        usage: BTreeMap::new(),
        budget: BTreeMap::new(),
        message: None,
        progress: None,
        requested: None,
        pause_reason: None,
        cancel_deadline: None,
        cleaned_up: None,
        parent: parent.map(|parent| parent.id),
        concurrency_key: concurrency.map(|concurrency| concurrency.key),
        priority,
        start_at,
        retry_of: retry.map(|retry| retry.source),
        retried_as: None,
        labels,
        last_seq,
        created_at,
        ended_at: None,
    }
}

fn requested(status: Status, facts: &Facts) -> Option<RequestedVerb> {
    if facts.cancel.is_some() && !status.has_ended() {
        return Some(RequestedVerb::Cancel);
    }
    // A blocked run never pauses, because the resume that it needs also withdraws the request.
    (facts.pausing && !status.is_ended_or_blocked()).then_some(RequestedVerb::Pause)
}

fn payload_bytes(run: &Run) -> usize {
    let prompts = run.waiting_on.iter().filter_map(|wait| wait.prompt.as_ref());
    prompts.chain([&run.input, &run.output]).map(|json| json.as_str().len()).sum()
}

impl Queries {
    /// Completes a run's row with its input, output and open waits.
    pub async fn show_run(&self, row: RunRow) -> Result<Run, Error> {
        let has_output = matches!(row.status, Status::Completed | Status::Cancelled);
        let output = if has_output { self.storage.output(&row).await?? } else { None };
        let RunRow { key, header, status, error, facts, usage, retried_as, .. } = row;
        let input = self.storage.replay_start(key, 1).await??.input;
        let waiting_on =
            if status.is_ended_or_blocked() { Vec::new() } else { self.waits(key, &header.namespace).await? };
        Ok(Run {
            output: output.unwrap_or_default(),
            error,
            waiting_on,
            usage,
            retried_as,
            requested: requested(status, &facts),
            budget: facts.budget,
            message: facts.message,
            progress: facts.progress,
            pause_reason: facts.pause_reason.filter(|_| status == Status::Paused),
            cancel_deadline: facts.cancel_by.filter(|_| !status.has_ended()),
            cleaned_up: facts.cleaned_up,
            ended_at: status.has_ended().then_some(row.updated_at),
            ..bare_run(header, status, input, row.last_seq)
        })
    }

    /// A call whose ticket is granted waits only for a worker.
    async fn name_throttles(&self, run: RunKey, waits: &mut [Wait]) -> Result<(), Error> {
        let first = waits.iter().find(|wait| matches!(wait.kind, WaitKind::Throttle | WaitKind::Call));
        let Some(first) = first.map(|wait| wait.operation) else { return Ok(()) };
        for ticket in self.storage.throttles().tickets(run, first, WAITS_SHOWN + OPEN_ATTEMPTS).await? {
            let is_waiting = matches!(ticket.state, TicketState::Waiting | TicketState::Aside);
            if let Some(wait) = waits.iter_mut().find(|wait| wait.operation == ticket.key.operation)
                && (is_waiting || wait.kind == WaitKind::Throttle)
            {
                let Throttling { throttle: name, key } = ticket.throttling;
                wait.throttle = Some(AwaitedThrottle { name, key, since: ticket.queued_at });
            }
        }
        Ok(())
    }

    async fn waits(&self, run: RunKey, namespace: &str) -> Result<Vec<Wait>, Error> {
        let mut waits = self.storage.reader().waits(run, None, WAITS_SHOWN).await?;
        self.name_throttles(run, &mut waits).await?;
        let Some(first) = waits.iter().find(|wait| wait.kind == WaitKind::Call) else { return Ok(waits) };
        let store = self.storage.queues();
        let mut workers = BTreeMap::new();
        for TaskRow { key, queue, name, lease, .. } in store.open_tasks(run, first.operation, WAITS_SHOWN).await? {
            let Some(wait) = waits.iter_mut().find(|wait| wait.operation == key.operation) else { continue };
            if !workers.contains_key(&queue) {
                workers.insert(queue.clone(), store.queue_workers(namespace, &queue, self.environment.now()).await?);
            }
            let workers = workers[&queue].iter().filter(|worker| worker.takes(&name)).count() as u32;
            let worker = lease.map(|lease| lease.worker);
            wait.task = Some(AwaitedTask { queue, attempt: key.attempt, claimed: worker.is_some(), worker, workers });
        }
        Ok(waits)
    }

    pub async fn list_runs(&self, namespace: &str, filter: RunFilter, paging: Paging) -> Result<List<Run>, Error> {
        // A cursor has the time of the first page, so that `2h` means the same on every page.
        let (before, now) = match &paging.cursor {
            Some(cursor) if cursor.contains('.') => {
                paging.pair().map(|(key, millis)| (Some(key), Timestamp::from_millis(millis)))?
            }
            _ => (paging.position()?, self.environment.now()),
        };
        let limit = paging.limit()?;
        let time_in_cursor = if filter.has_times() { format!(".{}", now.millis()) } else { String::new() };
        let query = RunQuery { before, ..self.run_query(namespace, filter, now).await? };
        let mut items = Vec::new();
        let mut bytes = 0;
        let mut last = 0;
        for row in self.storage.reader().runs(query, limit + 1).await? {
            if items.len() == limit || bytes >= LIST_BYTES {
                return Ok(List { items, next: Some(format!("{last}{time_in_cursor}")) });
            }
            last = row.key;
            let bare = bare_run(row.header.clone(), row.status, Json::default(), row.last_seq);
            match self.show_run(row).await {
                Ok(run) => {
                    bytes += payload_bytes(&run);
                    items.push(run);
                }
                // One damaged run must not hide the others.
                Err(error) if matches!(error.code, Code::Damaged | Code::TooNew) => {
                    items.push(Run { error: Some(error.into()), ..bare })
                }
                // The run was deleted after its row was read.
                Err(_) if self.storage.reader().run(last).await?.is_none() => {}
                Err(error) => return Err(error),
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(List { items, next: None })
    }
}

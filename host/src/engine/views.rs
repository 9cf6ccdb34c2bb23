//! Reading runs, their events and their journals, in pages that are bounded in bytes too.

use std::collections::BTreeMap;

use super::reader::missing;
use super::types::{self, Event, List, Paging, Run, RunFilter};
use super::{Engine, Host};
use crate::journal::segment::{Record, Unreadable};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::limits::{KIB, MIB};
use crate::model::rows::{RunHeader, RunRow, Status};
use crate::store::RunQuery;

pub const LIST_BYTES: usize = 4 * MIB;
const WAITS_SHOWN: usize = 100;

impl Run {
    pub(super) fn of(header: RunHeader, status: Status, input: Json, last_seq: u64) -> Self {
        let RunHeader { id, handler, version, labels, created_at, parent, concurrency, .. } = header;
        Self {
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
            pause_reason: None,
            cancel_deadline: None,
            cleaned_up: None,
            parent: parent.map(|parent| parent.id),
            concurrency_key: concurrency.map(|concurrency| concurrency.key),
            labels,
            last_seq,
            created_at,
            ended_at: None,
        }
    }

    fn payload_bytes(&self) -> usize {
        let prompts = self.waiting_on.iter().filter_map(|wait| wait.prompt.as_ref());
        prompts.chain([&self.input, &self.output]).map(|json| json.as_str().len()).sum()
    }
}

impl Engine {
    pub(super) async fn view(&self, row: RunRow) -> Result<Run, Error> {
        let has_output = matches!(row.status, Status::Completed | Status::Cancelled);
        let output = if has_output { self.output(&row).await?? } else { None };
        let RunRow { key, header, status, error, facts, usage, .. } = row;
        let mut run = Run {
            error,
            usage,
            budget: facts.budget,
            message: facts.message,
            progress: facts.progress,
            pause_reason: facts.pause_reason.filter(|_| status == Status::Paused),
            cancel_deadline: facts.cancel_by.filter(|_| !status.has_ended()),
            cleaned_up: facts.cleaned_up,
            ..Run::of(header, status, self.beginning(key, 1).await??.input, row.last_seq)
        };
        run.ended_at = status.has_ended().then_some(row.updated_at);
        run.output = output.unwrap_or_default();
        if !status.is_ended_or_blocked() {
            run.waiting_on = self.store.waits(key, None, WAITS_SHOWN).await?;
        }
        Ok(run)
    }
}

impl Host {
    /// Lists runs, newest first.
    pub async fn runs(&self, filter: RunFilter, paging: Paging) -> Result<List<Run>, Error> {
        let RunFilter { status, handler, version, label, error_code, parent } = filter;
        let parent = if let Some(id) = parent { Some(self.find(&id).await?.key) } else { None };
        let label = label.map(|label| match label.split_once('=') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => Err(Error::new(Code::InvalidRequest, format!("the label {label:?} must be given as NAME=VALUE"))),
        });
        let (namespace, label, before) = (self.namespace.to_string(), label.transpose()?, paging.position()?);
        let (selection, limit) =
            (RunQuery { namespace, status, handler, version, label, error_code, parent, before }, paging.limit()?);
        let (mut items, mut bytes, mut last) = (Vec::new(), 0, 0);
        for row in self.engine.store.runs(selection, limit + 1).await? {
            if items.len() == limit || bytes >= LIST_BYTES {
                return Ok(List { items, next: Some(last.to_string()) });
            }
            last = row.key;
            let bare = Run::of(row.header.clone(), row.status, Json::default(), row.last_seq);
            match self.engine.view(row).await {
                Ok(run) => {
                    bytes += run.payload_bytes();
                    items.push(run);
                }
                // One run must not hide the others.
                Err(error) if error.code == Code::Damaged => items.push(Run { error: Some(error.into()), ..bare }),
                Err(_) if self.engine.store.run(last).await?.is_none() => {}
                Err(error) => return Err(error),
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(List { items, next: None })
    }

    /// Lists the events that a run has accepted, read or not, oldest first.
    pub async fn events(&self, id: &str, paging: Paging) -> Result<List<Event>, Error> {
        let (limit, after) = (paging.limit()?, paging.position()?.unwrap_or(0));
        let run = self.find(id).await?.key;
        let mut rows = self.engine.store.events(run, after, limit + 1).await?;
        let mut bytes = 0;
        let fitting = rows.iter().take(limit).take_while(|row| {
            bytes += row.bytes;
            bytes <= LIST_BYTES as u64
        });
        let fitting = fitting.count();
        let next = (fitting < rows.len()).then(|| rows[fitting - 1].seq.to_string());
        rows.truncate(fitting);
        let received = self.engine.received(run, &rows).await??;
        let items = rows.into_iter().zip(received).map(|(row, received)| Event {
            id: row.seq.to_string(),
            event_type: row.event_type,
            payload: received.payload,
            sender: received.sender,
            accepted_at: row.accepted_at,
            consumed: row.consumed,
        });
        Ok(List { items: items.collect(), next })
    }

    /// Lists the entries that follow the sequence number `after`, and have not expired.
    pub async fn journal(&self, id: &str, after: u64, paging: Paging) -> Result<List<types::Entry>, Error> {
        let (limit, mut after) = (paging.limit()?, paging.position()?.unwrap_or(0).max(after));
        let (row, mut items, mut bytes) = (self.find(id).await?, Vec::new(), 0);
        after = after.max(row.kept_from - 1);
        while after < row.last_seq && items.len() < limit && bytes < LIST_BYTES {
            let page = self.engine.page(row.key, after, 64 * KIB).await?;
            let records = page.records()?;
            if records.is_empty() {
                return Err(missing(after + 1).into());
            }
            for record in records.iter().take(limit - items.len()) {
                (after, bytes) = (record.seq, bytes + record.fields.get().len());
                items.push(show(record)?);
            }
        }
        Ok(List { items, next: (after < row.last_seq).then(|| after.to_string()) })
    }
}

pub fn show(record: &Record) -> Result<types::Entry, Unreadable> {
    let mut fields: BTreeMap<String, Json> = serde_json::from_str(record.fields.get())
        .map_err(|error| Unreadable { seq: record.seq, cause: error.to_string() })?;
    // Whoever knew the seed could foresee the run's random numbers.
    fields.remove("seed");
    if record.kind_name == "child.started" {
        // It means nothing outside the store.
        fields.remove("key");
    }
    Ok(types::Entry { seq: record.seq, at: record.at, kind: record.kind_name.into(), fields })
}

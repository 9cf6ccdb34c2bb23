//! Builds the header and the first entry of a new run.

use super::Preparer;
use crate::engine::types::NewRun;
use crate::journal::entry::{Entry, RunCreated, Stamped};
use crate::journal::family;
use crate::model::error::Error;
use crate::model::rows::{Concurrency, Due, RunHeader, RunKey, Status};
use crate::model::trace::SpanId;
use crate::model::writes::{Changes, Expect, QueuePlace, RunWrite, Write};

/// A run that is not in the store yet.
pub struct NewRunWrite {
    pub run: RunKey,
    pub header: RunHeader,
    /// These start with `created`.
    pub changes: Changes,
    pub created: Stamped,
}

impl NewRunWrite {
    /// Whether the run has a concurrency key, and has not been given a slot.
    pub fn is_queued(&self) -> bool {
        self.header.concurrency.is_some() && self.changes.slot.is_none()
    }

    pub fn is_delayed(&self) -> bool {
        self.header.starts_after(self.header.created_at)
    }

    /// Returns the write that creates the run as `pending`.
    pub fn into_write(self) -> Write {
        let changes = if self.is_queued() && !self.is_delayed() {
            family::queue(self.changes)
        } else {
            let place = self.is_queued().then_some(QueuePlace::Later);
            Changes { state: Some((Status::Pending, Due::At(self.header.not_before()))), place, ..self.changes }
        };
        Write::Run(RunWrite { run: self.run, expect: Expect::Absent(self.header), write_id: None, changes })
    }
}

impl Preparer {
    /// `parent` is the key and the header of the run that starts this one, and `by` the name of the token that does.
    pub async fn prepare_run(
        &self,
        namespace: &str,
        new: &NewRun,
        parent: Option<(RunKey, &RunHeader)>,
        by: Option<String>,
    ) -> Result<NewRunWrite, Error> {
        let limit = new.concurrency_limit.unwrap_or(1);
        let version = self.catalog.handlers.version(namespace, &new.handler, new.version).await?;
        let header = RunHeader {
            namespace: namespace.into(),
            id: new.id.clone().unwrap_or_else(|| self.environment.new_run_id()),
            handler: new.handler.clone(),
            version: version.version,
            labels: new.labels.clone(),
            created_at: self.environment.now(),
            parent: parent.map(|(key, parent)| parent.as_parent(key)),
            concurrency: new.concurrency_key.clone().map(|key| Concurrency { key, limit }),
            priority: new.priority,
            start_at: new.start_at,
            retry: None,
        };
        let trace = SpanId::from_headers(new.traceparent.as_deref(), new.tracestate.as_deref());
        let created = RunCreated {
            handler: header.handler.clone(),
            version: header.version,
            input: new.input.clone(),
            labels: header.labels.clone(),
            budget: new.budget.clone(),
            traceparent: trace.as_ref().map(ToString::to_string),
            tracestate: trace.and_then(|span| span.tracestate()),
            parent: parent.map(|(_, parent)| parent.first_id().into()),
            concurrency_key: new.concurrency_key.clone(),
            concurrency_limit: new.concurrency_key.as_ref().map(|_| limit),
            priority: new.priority,
            start_at: new.start_at,
            rules: version.deployment.edition,
            by,
            identity: self.environment.random(("identity", &header.id)),
            seed: self.environment.random(("seed", &header.id)),
        };
        let created = Stamped { at: header.created_at, entry: Entry::RunCreated(created) };
        Ok(NewRunWrite { run: self.new_key(header.created_at), header, changes: Changes::of(&created), created })
    }
}

//! Checks the whole store while it is in use: each run's indexes must equal a rebuild from its journal.

use std::collections::{BTreeMap, BTreeSet};

use super::Maintenance;
use crate::engine::catalog::digest_of_component;
use crate::engine::storage::{PAGE_BYTES, ReadResult, missing};
use crate::engine::types::{Fault, Paging, Verified};
use crate::journal::rebuild::Rebuild;
use crate::model::Seq;
use crate::model::blob;
use crate::model::error::Error;
use crate::model::limits::PENDING_OPERATIONS;
use crate::model::rows::{EventRow, RunHeader, RunRow};
use crate::store::{self, StoreError};

/// How often the check of a run is tried, if the run keeps changing during the check.
const TRIES: usize = 3;
const EVENTS_PAGE: usize = 256;

impl Maintenance {
    pub async fn verify(&self, paging: Paging) -> Result<Verified, Error> {
        let limit = paging.limit()?;
        let mut found = Verified::default();
        // The blobs come after the runs, and their cursor is a blob's id.
        if let Some(after) = paging.cursor.as_deref().filter(|cursor| blob::is_id(cursor)) {
            return self.verify_blobs(after, limit, &mut found).await.map(|()| found);
        }
        let after = paging.position()?;
        let general = |message| Fault { namespace: None, run: None, message };
        if after.is_none() {
            let faults = self.upkeep.faults().await?;
            found.faults = faults.iter().map(|fault| general(format!("the database: {fault}"))).collect();
            if !found.faults.is_empty() {
                return Ok(found);
            }
            for (namespace, digest) in self.catalog.components.all().await? {
                let wasm = self.catalog.components.bytes(&namespace, &digest).await?;
                if digest_of_component(wasm.into()).await != digest {
                    let message = format!("the component {digest} in {namespace:?} does not have that digest");
                    found.faults.push(general(message));
                }
            }
        }
        let rows = self.storage.reader().all_runs(after.unwrap_or(0), limit).await?;
        found.next = rows.get(limit - 1).map(|last| last.key.to_string());
        for row in rows {
            let RunHeader { namespace, id, .. } = row.header.clone();
            match self.verify_run(row, &mut found).await {
                Err(StoreError::Lasting(cause)) => {
                    let message = format!("the run {id:?} in {namespace:?}: {cause}");
                    found.faults.push(Fault { namespace: Some(namespace), run: Some(id), message });
                }
                verified => verified?,
            }
            tokio::task::coop::consume_budget().await;
        }
        if found.next.is_none() {
            self.verify_blobs("", limit, &mut found).await?;
        }
        Ok(found)
    }

    /// The reads share no transaction, so a difference counts only if the run has not changed during the check.
    async fn verify_run(&self, mut row: RunRow, found: &mut Verified) -> store::Result<()> {
        let namespace = row.header.namespace.clone();
        let id = row.header.id.clone();
        let name = format!("the run {id:?} in {namespace:?}");
        let fault = |message| Fault { namespace: Some(namespace), run: Some(id), message };
        found.runs += 1;
        for _ in 0..TRIES {
            let parts = self.wrong_parts(&row).await?;
            let Some(now) = self.storage.reader().run(row.key).await? else { return Ok(()) };
            match parts {
                _ if now.kept_from != row.kept_from => {}
                Err(unreadable) => {
                    found.faults.push(fault(format!("{name}: {unreadable}")));
                    return Ok(());
                }
                Ok(parts) if parts.is_empty() => return Ok(()),
                Ok(_) if now.last_seq != row.last_seq => {}
                Ok(parts) => {
                    let parts = Vec::from_iter(parts).join(", ");
                    found.faults.push(fault(format!("{name} differs from its journal in its {parts}")));
                    return Ok(());
                }
            }
            row = now;
        }
        found.busy += 1;
        Ok(())
    }

    /// Returns the names of the stored parts of a run that differ from its journal.
    async fn wrong_parts(&self, row: &RunRow) -> ReadResult<BTreeSet<&'static str>> {
        let mut wrong = BTreeSet::new();
        let mut stored_unread = BTreeSet::new();
        let carried = match self.carried_events(row).await? {
            Ok(carried) => carried,
            Err(unreadable) => return Ok(Err(unreadable)),
        };
        stored_unread.extend(carried.keys());
        let mut rebuild = Rebuild::new(row.kept_from, carried);
        let mut after = row.kept_from - 1;
        while after < row.last_seq {
            let page = self.storage.page(row.key, after, PAGE_BYTES).await?;
            let end = page.last_seq().min(row.last_seq);
            let taken = page.records().and_then(|mut records| {
                if end <= after || records.len() < (end - after) as usize {
                    return Err(missing(after + 1));
                }
                records.truncate((end - after) as usize);
                Ok((rebuild.take_in(&records)?, records))
            });
            let (received, records) = match taken {
                Ok(taken) => taken,
                Err(unreadable) => return Ok(Err(unreadable)),
            };
            wrong.extend((!self.are_holds_right(row, &records).await?).then_some("holds on blobs"));
            let mut stored = self.storage.reader().events(row.key, after, received.len() + 1).await?;
            stored.retain(|event| event.seq <= end);
            stored_unread.extend(stored.iter().filter(|event| !event.consumed).map(|event| event.seq));
            if !stored.into_iter().map(|event| EventRow { consumed: false, answer: None, ..event }).eq(received) {
                wrong.insert("events");
            }
            for (event, answer) in rebuild.take_answers() {
                let stored = self.storage.reader().events(row.key, event.saturating_sub(1), 1).await?.pop();
                wrong.extend(stored.is_none_or(|stored| stored.answer != Some(answer)).then_some("answers"));
            }
            after = end;
            tokio::task::coop::consume_budget().await;
        }
        let waits = self.storage.reader().waits(row.key, None, PENDING_OPERATIONS).await?;
        wrong.extend(rebuild.differences(row, &waits));
        wrong.extend((self.storage.reader().state(row.key).await? != rebuild.state).then_some("state"));
        let tasks = self.storage.queues().open_tasks(row.key, 0, PENDING_OPERATIONS).await?;
        wrong.extend((!rebuild.has_tasks(row, &tasks)).then_some("tasks"));
        let tickets = self.storage.throttles().tickets(row.key, 0, PENDING_OPERATIONS).await?;
        wrong.extend((!rebuild.has_tickets(&tickets)).then_some("tickets"));
        wrong.extend((!rebuild.unread().eq(stored_unread)).then_some("events"));
        wrong.extend((self.storage.page(row.key, after, 0).await?.last_seq() > after).then_some("length"));
        for (id, child) in rebuild.children() {
            wrong.extend((self.storage.reader().child(row.key, id).await? != Some(child)).then_some("children"));
        }
        for hook in rebuild.hooks() {
            wrong.extend(
                (self.storage.reader().hook(hook.digest).await? != Some((row.key, hook.clone()))).then_some("hooks"),
            );
        }
        let header = &row.header;
        let version = self.catalog.handlers.stored_version(&header.namespace, &header.handler, header.version).await?;
        let is_edition_right = version.as_ref().is_none_or(|version| rebuild.fits_edition(version.deployment.edition));
        wrong.extend((!is_edition_right).then_some("edition"));
        let digest = version.map(|version| version.deployment.component).unwrap_or_default();
        wrong.extend((!self.catalog.components.exists(&header.namespace, &digest).await?).then_some("version"));
        Ok(self.storage.replay_start(row.key, 1).await?.map(|_| wrong))
    }

    /// Returns the size of each unread event before the first kept entry, and checks that retention has spared its
    /// payload.
    async fn carried_events(&self, row: &RunRow) -> ReadResult<BTreeMap<Seq, u64>> {
        let mut carried = BTreeMap::new();
        let mut after = 0;
        while after + 1 < row.kept_from {
            let events = self.storage.reader().events(row.key, after, EVENTS_PAGE).await?;
            after = events.last().map_or(row.kept_from, |last| last.seq);
            for event in events.into_iter().filter(|event| event.seq < row.kept_from && !event.consumed) {
                carried.insert(event.seq, event.bytes);
                if let Err(unreadable) = self.storage.received(row.key, &[event]).await? {
                    return Ok(Err(unreadable));
                }
            }
        }
        Ok(Ok(carried))
    }
}

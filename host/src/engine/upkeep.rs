//! Checking and copying the whole store, while it is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use super::programs::digest_of_component;
use super::reader::{PAGE_BYTES, Read, missing};
use super::types::{Fault, Paging, Verified};
use super::{Engine, Host};
use crate::journal::rebuild::Rebuild;
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::limits::PENDING_OPERATIONS;
use crate::model::rows::{EventRow, RunRow};

/// How often a run that changes under the check is tried.
const TRIES: usize = 3;
const EVENTS_PAGE: usize = 256;

impl Host {
    /// Gives a temporary file with all namespaces as of one moment, for `stepwell restore`.
    pub async fn backup(&self) -> Result<File, Error> {
        let message = "this host's data is in a database server; back that up with pg_dump, or its other tools";
        self.engine.store.backup().await?.ok_or_else(|| Error::new(Code::InvalidRequest, message))
    }

    /// Checks the runs of all namespaces against their journals, and in the first call the database and the
    /// components. Call it again until `next` is `None`.
    pub async fn verify(&self, paging: Paging) -> Result<Verified, Error> {
        let (engine, limit, after) = (&self.engine, paging.limit()?, paging.position()?);
        let mut found = Verified::default();
        let general = |message| Fault { namespace: None, run: None, message };
        if after.is_none() {
            found.faults =
                engine.store.faults().await?.iter().map(|fault| general(format!("the database: {fault}"))).collect();
            if !found.faults.is_empty() {
                return Ok(found);
            }
            for (namespace, digest) in engine.store.components().await? {
                let wasm = engine.component(&namespace, &digest).await?;
                if digest_of_component(wasm.into()).await != digest {
                    found
                        .faults
                        .push(general(format!("the component {digest} in {namespace:?} does not have that digest")));
                }
            }
        }
        let rows = engine.store.all_runs(after.unwrap_or(0), limit).await?;
        found.next = rows.get(limit - 1).map(|last| last.key.to_string());
        for row in rows {
            engine.verify_run(row, &mut found).await?;
            tokio::task::coop::consume_budget().await;
        }
        Ok(found)
    }
}

impl Engine {
    /// No transaction is held, so what it finds counts only if the run has not changed meanwhile.
    async fn verify_run(&self, mut row: RunRow, found: &mut Verified) -> Result<(), Error> {
        let (namespace, id) = (row.header.namespace.clone(), row.header.id.clone());
        let name = format!("the run {id:?} in {namespace:?}");
        let fault = |message| Fault { namespace: Some(namespace), run: Some(id), message };
        found.runs += 1;
        for _ in 0..TRIES {
            let parts = self.wrong_parts(&row).await?;
            let Some(now) = self.store.run(row.key).await? else { return Ok(()) };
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

    async fn wrong_parts(&self, row: &RunRow) -> Read<BTreeSet<&'static str>> {
        let (mut wrong, mut stored_unread) = (BTreeSet::new(), BTreeSet::new());
        let carried = match self.carried_events(row).await? {
            Ok(carried) => carried,
            Err(unreadable) => return Ok(Err(unreadable)),
        };
        stored_unread.extend(carried.keys());
        let (mut rebuild, mut after) = (Rebuild::new(row.kept_from, carried), row.kept_from - 1);
        while after < row.last_seq {
            let page = self.page(row.key, after, PAGE_BYTES).await?;
            let end = page.last_seq().min(row.last_seq);
            let taken = page.records().and_then(|records| {
                rebuild
                    .take_in(records.get(..(end - after) as usize).filter(|_| end > after).ok_or(missing(after + 1))?)
            });
            let received = match taken {
                Ok(received) => received,
                Err(unreadable) => return Ok(Err(unreadable)),
            };
            let mut stored = self.store.events(row.key, after, received.len() + 1).await?;
            stored.retain(|event| event.seq <= end);
            stored_unread.extend(stored.iter().filter(|event| !event.consumed).map(|event| event.seq));
            if !stored.into_iter().map(|event| EventRow { consumed: false, ..event }).eq(received) {
                wrong.insert("events");
            }
            after = end;
            tokio::task::coop::consume_budget().await;
        }
        let waits = self.store.waits(row.key, None, PENDING_OPERATIONS).await?;
        wrong.extend(rebuild.differences(row, &waits));
        wrong.extend((!rebuild.unread().eq(stored_unread)).then_some("events"));
        wrong.extend((self.page(row.key, after, 0).await?.last_seq() > after).then_some("length"));
        for (id, child) in rebuild.children() {
            wrong.extend((self.store.child(row.key, id).await? != Some(child)).then_some("children"));
        }
        for hook in rebuild.hooks() {
            wrong.extend((self.store.hook(hook.digest).await? != Some((row.key, hook.clone()))).then_some("hooks"));
        }
        let header = &row.header;
        let version = self.store.version(&header.namespace, &header.handler, Some(header.version)).await?;
        let digest = version.map(|version| version.deployment.component).unwrap_or_default();
        wrong.extend((!self.store.has_component(&header.namespace, &digest).await?).then_some("version"));
        Ok(self.beginning(row.key, 1).await?.map(|_| wrong))
    }

    /// The size of each unread event before the first entry that is kept. Their payloads must be there still.
    async fn carried_events(&self, row: &RunRow) -> Read<BTreeMap<Seq, u64>> {
        let (mut carried, mut after) = (BTreeMap::new(), 0);
        while after + 1 < row.kept_from {
            let events = self.store.events(row.key, after, EVENTS_PAGE).await?;
            after = events.last().map_or(row.kept_from, |last| last.seq);
            for event in events.into_iter().filter(|event| event.seq < row.kept_from && !event.consumed) {
                carried.insert(event.seq, event.bytes);
                if let Err(unreadable) = self.received(row.key, &[event]).await? {
                    return Ok(Err(unreadable));
                }
            }
        }
        Ok(Ok(carried))
    }
}

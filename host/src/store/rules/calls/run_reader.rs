//! [`RunReader`], as statements.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{LONG, SHORT, first, for_rows, history, one, pair, search, triple};
use crate::model::ask::{Asker, ReplyRow};
use crate::model::history::{History, Periods};
use crate::model::json::Json;
use crate::model::rows::{ChildRow, Chore, DueLevel, EventRow, HIDDEN, HookRow, HostNumber, RunKey, RunRow, Wait};
use crate::model::run_key::LAST_KEY;
use crate::model::stream::{ChunkPage, Place};
use crate::model::time::Timestamp;
use crate::model::{Operation, Seq};
use crate::store::backend::{Backend, Reading};
use crate::store::rules::{columns, statement};
use crate::store::statement::value::Row;
use crate::store::{PromptQuery, Result, RunQuery, RunReader, RunTally, StoredSegment};

/// The most segments in a page. PostgreSQL reads this many before it applies the budget of bytes.
const PAGE_SEGMENTS: usize = 512;

#[async_trait]
impl<B: Backend> RunReader for B {
    async fn run(&self, run: RunKey) -> Result<Option<RunRow>> {
        Ok(one(self, statement!(RUN, run), columns::run).await?.filter(|row| row.header.namespace != HIDDEN))
    }

    async fn open_generation(&self, run: RunKey) -> Result<Option<u64>> {
        one(self, statement!(OPEN_GENERATION, run), first).await
    }

    async fn find_run(&self, namespace: &str, id: &str) -> Result<Option<RunRow>> {
        one(self, statement!(FIND_RUN, namespace, id), columns::run).await
    }

    async fn runs(&self, query: RunQuery, limit: usize) -> Result<Vec<RunRow>> {
        search::list(self, &query, limit).await
    }

    async fn count_runs(&self, query: RunQuery) -> Result<RunTally> {
        search::count(self, &query).await
    }

    async fn run_history(&self, namespace: &str, handler: Option<&str>, periods: Periods) -> Result<History> {
        history::read(self, namespace, handler, periods).await
    }

    async fn open_runs(
        &self,
        namespace: &str,
        handler: &str,
        after: (u32, RunKey),
        except: u32,
        limit: usize,
    ) -> Result<Vec<(u32, RunKey)>> {
        self.select(statement!(OPEN_RUNS, namespace, handler, after.0, after.1, except, limit), LONG, pair).await
    }

    async fn last_run_key(&self) -> Result<RunKey> {
        Ok(one(self, statement!(LAST_RUN_KEY), first).await?.unwrap_or(0))
    }

    async fn all_runs(&self, after: RunKey, limit: usize) -> Result<Vec<RunRow>> {
        self.select(statement!(ALL_RUNS, after, limit), for_rows(limit), columns::listed_run).await
    }

    async fn last_retry(&self, namespace: &str, first_id: &str) -> Result<Option<RunRow>> {
        one(self, statement!(LAST_RETRY, namespace, first_id), columns::run).await
    }

    async fn first_due(&self) -> Result<Vec<DueLevel>> {
        let levels = self.select(statement!(FIRST_DUE), SHORT, |row| {
            let (namespace, handler, priority) = triple(row)?;
            Ok(row.get::<Option<_>>(3)?.map(|first| DueLevel { namespace, handler, priority, first }))
        });
        Ok(levels.await?.into_iter().flatten().collect())
    }

    async fn due_runs(
        &self,
        DueLevel { namespace, handler, priority, .. }: &DueLevel,
        after: (Timestamp, RunKey),
        limit: usize,
    ) -> Result<Vec<(Timestamp, RunKey, HostNumber)>> {
        self.select(statement!(DUE_RUNS, namespace, handler, *priority, after.0, after.1, limit), SHORT, triple).await
    }

    async fn woken_runs(
        &self,
        DueLevel { namespace, handler, priority, .. }: &DueLevel,
        after: (Timestamp, RunKey),
        limit: usize,
    ) -> Result<Vec<(Timestamp, RunKey, HostNumber)>> {
        self.select(statement!(WOKEN_RUNS, namespace, handler, *priority, after.0, after.1, limit), SHORT, triple).await
    }

    async fn segments(&self, run: RunKey, after: Seq, bytes: usize) -> Result<Vec<StoredSegment>> {
        let how = Reading { budget: Some(bytes), ..SHORT };
        let most = if bytes == 0 { 1 } else { PAGE_SEGMENTS };
        self.select(statement!(SEGMENTS, run, after, most), how, |row| {
            Ok(StoredSegment { last_seq: row.get(0)?, bytes: row.get(1)? })
        })
        .await
    }

    async fn waits(&self, run: RunKey, event_type: Option<&str>, limit: usize) -> Result<Vec<Wait>> {
        let query = event_type
            .map_or(statement!(LIST_WAITS, run, limit), |event_type| statement!(WAITS_OF_TYPE, run, event_type, limit));
        self.select(query, for_rows(limit), columns::wait).await
    }

    async fn wait(&self, run: RunKey, operation: Operation) -> Result<Option<Wait>> {
        one(self, statement!(WAIT, run, operation), columns::wait).await
    }

    async fn prompts(&self, query: PromptQuery, limit: usize, bytes: usize) -> Result<Vec<(RunKey, Wait)>> {
        let PromptQuery { namespace, event_type, handler, run, after } = query;
        let after = after.max((run.unwrap_or(0), 0));
        let last = run.unwrap_or(LAST_KEY);
        let query =
            statement!(PROMPTS, after.0, after.1, last, &namespace, event_type.as_ref(), handler.as_ref(), limit);
        self.select(query, Reading { budget: Some(bytes), ..LONG }, |row| Ok((row.get(6)?, columns::wait(row)?))).await
    }

    async fn events(&self, run: RunKey, after: Seq, limit: usize) -> Result<Vec<EventRow>> {
        self.select(statement!(LIST_EVENTS, run, after, limit), for_rows(limit), columns::event).await
    }

    async fn unread_events(&self, run: RunKey, event_type: &str, after: Seq, limit: usize) -> Result<Vec<EventRow>> {
        self.select(statement!(UNREAD_EVENTS, run, event_type, after, limit), for_rows(limit), columns::event).await
    }

    async fn event_with_key(&self, run: RunKey, key: &str) -> Result<Option<EventRow>> {
        one(self, statement!(EVENT_WITH_KEY, run, key), columns::event).await
    }

    async fn event_types(&self, run: RunKey, after: Seq) -> Result<Vec<String>> {
        self.select(statement!(EVENT_TYPES, run, after), SHORT, first).await
    }

    async fn askers(&self, run: RunKey, event: Option<Seq>, limit: usize) -> Result<Vec<(Seq, Asker)>> {
        let query = statement!(LIST_ASKERS, run, event.unwrap_or(0), event.unwrap_or(LAST_KEY), limit);
        self.select(query, SHORT, |row| Ok((row.get(0)?, Asker { run: row.get(1)?, operation: row.get(2)? }))).await
    }

    async fn lacks_reply(&self, Asker { run, operation }: Asker) -> Result<bool> {
        Ok(one(self, statement!(LACKS_REPLY, run, operation), |_| Ok(())).await?.is_some())
    }

    async fn replies(&self, run: RunKey, after: Seq) -> Result<Vec<ReplyRow>> {
        let read = |row: &dyn Row| triple(row).map(|(operation, seq, at)| ReplyRow { operation, seq, at });
        self.select(statement!(REPLIES, run, after), SHORT, read).await
    }

    async fn state(&self, run: RunKey) -> Result<BTreeMap<String, Json>> {
        let values = self.select(statement!(STATE_VALUES, run), SHORT, |row| Ok((row.get(0)?, row.decode(1)?))).await?;
        Ok(values.into_iter().collect())
    }

    async fn chunks(&self, run: RunKey, after: Place, bytes: usize) -> Result<ChunkPage> {
        let how = Reading { budget: Some(bytes), ..SHORT };
        let read = |row: &dyn Row| pair(row).map(|(place, items)| (Place(place), items));
        let rows: Vec<(_, Vec<u8>)> =
            self.select(statement!(LIST_CHUNKS, run, after.0, PAGE_SEGMENTS), how, read).await?;
        let is_last = rows.len() < PAGE_SEGMENTS && rows.iter().map(|(_, items)| items.len()).sum::<usize>() < bytes;
        Ok(ChunkPage { rows, is_last })
    }

    async fn child(&self, run: RunKey, id: &str) -> Result<Option<ChildRow>> {
        one(self, statement!(CHILD, run, id), columns::child).await
    }

    async fn ended_children(&self, run: RunKey, after: Seq) -> Result<Vec<ChildRow>> {
        self.select(statement!(ENDED_CHILDREN, run, after), SHORT, columns::child).await
    }

    async fn chores(&self, after: u64, limit: usize) -> Result<Vec<Chore>> {
        self.select(statement!(LIST_CHORES, after, limit), SHORT, columns::chore).await
    }

    async fn key_use(&self, namespace: &str, key: &str) -> Result<(Vec<u32>, Option<RunKey>)> {
        let queued = one(self, statement!(FIRST_QUEUED, namespace, key), first).await?;
        Ok((self.select(statement!(HELD_SLOTS, namespace, key), SHORT, first).await?, queued))
    }

    async fn hook(&self, digest: [u8; 32]) -> Result<Option<(RunKey, HookRow)>> {
        one(self, statement!(HOOK, &digest[..]), columns::hook).await
    }
}

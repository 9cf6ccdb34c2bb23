//! The SQLite store: one writer, and readers that never wait for it. `schema-1.sql` has the model.

mod columns;
mod commit;
mod connections;
mod open;
mod queries;
mod restore;

use std::fs::File;

use std::sync::Arc;

use async_trait::async_trait;

use rusqlite::{OptionalExtension, Row, ToSql, params};

use self::columns::{Encoded, Number, OWNED, number};
use self::connections::Connections;
pub use self::open::{DATABASE_FILE, FolderError, make_folder, was_ever_used};
use self::queries as sql;
pub use self::restore::{check_backup, restore};
use super::{Asking, Group, Result, Selection, Store, StoredSegment, Verdict};
use crate::model::Seq;
use crate::model::relay::{Arrears, RelayRow};
use crate::model::rows::{ChildRow, Chore, EventRow, HookRow, RunKey, RunRow, Wait};
use crate::model::schedule::ScheduleRow;
use crate::model::secret::SealedSecret;
use crate::model::time::Timestamp;
use crate::model::token::Token;
use crate::model::version::Version;

pub struct Sqlite(Arc<Connections>);

const RECLAIMED_PAGES: u32 = 256;

fn count(limit: usize) -> Number {
    Number(limit as u64)
}

#[async_trait]
impl Store for Sqlite {
    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<Verdict>> {
        self.write(move |db| commit::commit(db, &groups)).await
    }

    async fn run(&self, run: RunKey) -> Result<Option<RunRow>> {
        self.one(sql::RUN, [Number(run)], columns::run)
    }

    async fn find_run(&self, namespace: &str, id: &str) -> Result<Option<RunRow>> {
        self.one(sql::FIND_RUN, [namespace, id], columns::run)
    }

    async fn runs(&self, selection: Selection, limit: usize) -> Result<Vec<RunRow>> {
        self.long_read(move |db| {
            let Selection { namespace, status, handler, version, label, error_code, parent, before } = &selection;
            let (status, before) = (status.map(|status| status.as_str()), Number(before.unwrap_or(i64::MAX as u64)));
            let (limit, parent) = (count(limit), parent.map(Number));
            let mut values: Vec<&dyn ToSql> =
                vec![namespace, &status, handler, version, error_code, &before, &limit, &parent];
            if let Some((name, value)) = label {
                values.extend([name as &dyn ToSql, value]);
            }
            db.prepare_cached(&sql::list_runs(&selection))?.query_map(&*values, columns::run)?.collect()
        })
        .await
    }

    async fn open_runs(
        &self,
        namespace: &str,
        handler: &str,
        after: (u32, RunKey),
        except: u32,
        limit: usize,
    ) -> Result<Vec<(u32, RunKey)>> {
        let values = (namespace.to_owned(), handler.to_owned(), after.0, Number(after.1), except, count(limit));
        self.long_read(|db| {
            db.prepare_cached(sql::OPEN_RUNS)?.query_map(values, |row| Ok((row.get(0)?, number(row, 1)?)))?.collect()
        })
        .await
    }

    async fn last_run_key(&self) -> Result<RunKey> {
        Ok(self.one(sql::LAST_RUN_KEY, [], |row| number(row, 0))?.unwrap_or(0))
    }

    async fn all_runs(&self, after: RunKey, limit: usize) -> Result<Vec<RunRow>> {
        self.all(sql::ALL_RUNS, [Number(after), count(limit)], columns::run)
    }

    async fn first_due(&self) -> Result<Vec<(String, String, Timestamp)>> {
        self.all(sql::FIRST_DUE, [OWNED], |row| row.try_into())
    }

    async fn due_runs(
        &self,
        namespace: &str,
        handler: &str,
        after: (Timestamp, RunKey),
        limit: usize,
    ) -> Result<Vec<(Timestamp, RunKey)>> {
        self.all(sql::DUE_RUNS, params![namespace, handler, after.0, Number(after.1), OWNED, count(limit)], |row| {
            Ok((row.get(0)?, number(row, 1)?))
        })
    }

    async fn segments(&self, run: RunKey, after: Seq, bytes: usize) -> Result<Vec<StoredSegment>> {
        self.0.read(|db| {
            let mut statement = db.prepare_cached(sql::SEGMENTS)?;
            let mut rows = statement.query([Number(run), Number(after)])?;
            let (mut segments, mut held) = (Vec::new(), 0);
            while let Some(row) = rows.next()? {
                let segment = StoredSegment { last_seq: number(row, 0)?, bytes: row.get(1)? };
                held += segment.bytes.len();
                segments.push(segment);
                if held >= bytes {
                    break;
                }
            }
            Ok(segments)
        })
    }

    async fn waits(&self, run: RunKey, event_type: Option<&str>, limit: usize) -> Result<Vec<Wait>> {
        match event_type {
            Some(event_type) => {
                self.all(sql::WAITS_OF_TYPE, params![Number(run), event_type, count(limit)], columns::wait)
            }
            None => self.all(sql::WAITS, [Number(run), count(limit)], columns::wait),
        }
    }

    async fn prompts(&self, asking: Asking, limit: usize, bytes: usize) -> Result<Vec<(RunKey, Wait)>> {
        self.long_read(move |db| {
            let Asking { namespace, event_type, handler, run, after } = asking;
            let (after, last) = (after.max((run.unwrap_or(0), 0)), Number(run.unwrap_or(i64::MAX as u64)));
            let mut statement = db.prepare_cached(sql::PROMPTS)?;
            let values = params![Number(after.0), Number(after.1), last, namespace, event_type, handler, count(limit)];
            let (mut rows, mut waits, mut held) = (statement.query(values)?, Vec::new(), 0);
            while held < bytes
                && let Some(row) = rows.next()?
            {
                let wait = columns::wait(row)?;
                held += wait.prompt.as_ref().map_or(0, |prompt| prompt.as_str().len());
                waits.push((number(row, 6)?, wait));
            }
            Ok(waits)
        })
        .await
    }

    async fn events(&self, run: RunKey, after: Seq, limit: usize) -> Result<Vec<EventRow>> {
        self.all(sql::EVENTS, [Number(run), Number(after), count(limit)], columns::event)
    }

    async fn unread_events(&self, run: RunKey, event_type: &str, after: Seq, limit: usize) -> Result<Vec<EventRow>> {
        self.all(sql::UNREAD_EVENTS, params![Number(run), event_type, Number(after), count(limit)], columns::event)
    }

    async fn event_with_key(&self, run: RunKey, key: &str) -> Result<Option<EventRow>> {
        self.one(sql::EVENT_WITH_KEY, params![Number(run), key], columns::event)
    }

    async fn event_types(&self, run: RunKey, after: Seq) -> Result<Vec<String>> {
        self.all(sql::EVENT_TYPES, [Number(run), Number(after)], |row| row.get(0))
    }

    async fn child(&self, run: RunKey, id: &str) -> Result<Option<ChildRow>> {
        self.one(sql::CHILD, params![Number(run), id], columns::child)
    }

    async fn ended_children(&self, run: RunKey, after: Seq) -> Result<Vec<ChildRow>> {
        self.all(sql::ENDED_CHILDREN, [Number(run), Number(after)], columns::child)
    }

    async fn chores(&self, limit: usize) -> Result<Vec<Chore>> {
        self.all(sql::CHORES, [count(limit)], columns::chore)
    }

    async fn key_use(&self, namespace: &str, key: &str) -> Result<(Vec<u32>, Option<RunKey>)> {
        let first = self.one(sql::FIRST_QUEUED, [namespace, key], |row| number(row, 0))?;
        Ok((self.all(sql::HELD_SLOTS, [namespace, key], |row| row.get(0))?, first))
    }

    async fn hook(&self, digest: [u8; 32]) -> Result<Option<(RunKey, HookRow)>> {
        self.one(sql::HOOK, [&digest[..]], columns::hook)
    }

    async fn put_schedule(&self, schedule: ScheduleRow) -> Result<bool> {
        self.write(move |db| {
            let ScheduleRow { namespace, name, revision, due, .. } = &schedule;
            let sql = if *revision == 1 { sql::ADD_SCHEDULE } else { sql::CHANGE_SCHEDULE };
            Ok(db.prepare_cached(sql)?.execute(params![namespace, name, Number(*revision), due, Encoded(&schedule)])?
                == 1)
        })
        .await
    }

    async fn schedule(&self, namespace: &str, name: &str) -> Result<Option<ScheduleRow>> {
        self.one(sql::SCHEDULE, [namespace, name], columns::schedule)
    }

    async fn schedules(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<ScheduleRow>> {
        self.all(sql::SCHEDULES, params![namespace, after, count(limit)], columns::schedule)
    }

    async fn due_schedules(&self, limit: usize) -> Result<Vec<ScheduleRow>> {
        self.all(sql::DUE_SCHEDULES, [count(limit)], columns::schedule)
    }

    async fn delete_schedule(&self, namespace: &str, name: &str) -> Result<bool> {
        let key = [namespace.to_owned(), name.to_owned()];
        self.write(|db| Ok(db.execute(sql::DELETE_SCHEDULE, key)? == 1)).await
    }

    async fn put_component(&self, namespace: &str, digest: &str, wasm: bytes::Bytes) -> Result<()> {
        let (namespace, digest) = (namespace.to_owned(), digest.to_owned());
        self.write(move |db| commit::execute(db, sql::ADD_COMPONENT, params![namespace, digest, &wasm[..]])).await
    }

    async fn has_component(&self, namespace: &str, digest: &str) -> Result<bool> {
        Ok(self.one(sql::HAS_COMPONENT, [namespace, digest], |_| Ok(()))?.is_some())
    }

    async fn component(&self, namespace: &str, digest: &str) -> Result<Option<Vec<u8>>> {
        let key = [namespace.to_owned(), digest.to_owned()];
        self.long_read(|db| db.prepare_cached(sql::COMPONENT)?.query_row(key, |row| row.get(0)).optional()).await
    }

    async fn components(&self) -> Result<Vec<(String, String)>> {
        self.all(sql::COMPONENTS, [], |row| row.try_into())
    }

    async fn add_version(&self, namespace: &str, version: &Version) -> Result<bool> {
        let (namespace, Version { handler, version, previous, created_at, deployment }) =
            (namespace.to_owned(), version.clone());
        self.write(move |db| {
            let transaction = db.transaction()?;
            let values = params![namespace, handler, version, previous, created_at, Encoded(deployment)];
            let added = transaction.execute(sql::ADD_VERSION, values)? == 1;
            if added {
                transaction.execute(sql::SET_CURRENT_VERSION, params![namespace, handler, version])?;
            }
            transaction.commit().map(|()| added)
        })
        .await
    }

    async fn set_current_version(&self, namespace: &str, handler: &str, number: u32) -> Result<()> {
        let values = (namespace.to_owned(), handler.to_owned(), number);
        self.write(|db| commit::execute(db, sql::SET_CURRENT_VERSION, values)).await
    }

    async fn versions(&self, namespace: &str, handler: &str, before: u32, limit: usize) -> Result<Vec<(Version, u64)>> {
        let values = (namespace.to_owned(), handler.to_owned(), before, count(limit));
        let read = |row: &Row| Ok((columns::version(row)?, number(row, 5)?));
        self.long_read(move |db| db.prepare_cached(sql::VERSIONS)?.query_map(values, read)?.collect()).await
    }

    async fn version(&self, namespace: &str, handler: &str, number: Option<u32>) -> Result<Option<Version>> {
        self.one(sql::VERSION, params![namespace, handler, number], columns::version)
    }

    async fn handlers(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Version>> {
        self.all(sql::HANDLERS, params![namespace, after, count(limit)], columns::version)
    }

    async fn put_relay(&self, RelayRow { name, every_change }: RelayRow) -> Result<()> {
        self.write(move |db| commit::execute(db, sql::PUT_RELAY, (name, every_change))).await
    }

    async fn relays(&self) -> Result<Vec<RelayRow>> {
        self.all(sql::RELAYS, [], columns::relay)
    }

    async fn backlog(&self, relay: &str, after: RunKey, limit: usize) -> Result<Vec<(RunKey, Seq)>> {
        self.all(sql::BACKLOG, params![relay, Number(after), count(limit)], |row| {
            Ok((number(row, 0)?, number(row, 1)?))
        })
    }

    async fn arrears(&self, relay: &str, latest: usize) -> Result<Arrears> {
        let relay = relay.to_owned();
        self.long_read(move |db| {
            let total = |sql| db.prepare_cached(sql)?.query_row([&relay], |row| number(row, 0));
            let mut statement = db.prepare_cached(sql::LATEST_SET_ASIDE)?;
            let refusals =
                statement.query_map(params![relay, count(latest)], |row| Ok(row.get::<_, Encoded<_>>(0)?.0))?;
            let latest = refusals.collect::<rusqlite::Result<_>>()?;
            Ok(Arrears { runs: total(sql::COUNT_BACKLOG)?, set_aside: total(sql::COUNT_SET_ASIDE)?, latest })
        })
        .await
    }

    async fn delete_relay(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.write(move |db| {
            let transaction = db.transaction()?;
            transaction.execute(sql::DELETE_BACKLOG, [&name])?;
            transaction.execute(sql::DELETE_SET_ASIDE, [&name])?;
            let deleted = transaction.execute(sql::DELETE_RELAY, [&name])? == 1;
            transaction.commit().map(|()| deleted)
        })
        .await
    }

    async fn put_secret(&self, namespace: &str, SealedSecret { secret, sealed }: SealedSecret) -> Result<()> {
        let namespace = namespace.to_owned();
        self.write(move |db| {
            commit::execute(db, sql::PUT_SECRET, params![namespace, secret.name, Encoded(&secret), sealed])
        })
        .await
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SealedSecret>> {
        self.one(sql::SECRET, [namespace, name], columns::secret)
    }

    async fn secrets(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<SealedSecret>> {
        self.all(sql::SECRETS, params![namespace, after, count(limit)], columns::secret)
    }

    async fn delete_secret(&self, namespace: &str, name: &str) -> Result<bool> {
        let key = [namespace.to_owned(), name.to_owned()];
        self.write(|db| Ok(db.execute(sql::DELETE_SECRET, key)? == 1)).await
    }

    async fn add_token(
        &self,
        digest: [u8; 32],
        Token { namespace, name, role, created_at, .. }: Token,
    ) -> Result<bool> {
        self.write(move |db| Ok(db.execute(sql::ADD_TOKEN, (namespace, name, role.as_str(), created_at, digest))? == 1))
            .await
    }

    async fn token(&self, digest: [u8; 32]) -> Result<Option<Token>> {
        self.one(sql::TOKEN, [digest], columns::token)
    }

    async fn tokens(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Token>> {
        self.all(sql::TOKENS, params![namespace, after, count(limit)], columns::token)
    }

    async fn has_tokens(&self) -> Result<bool> {
        Ok(self.one(sql::ANY_TOKEN, [], |_| Ok(()))?.is_some())
    }

    async fn revoke_token(&self, namespace: &str, name: &str, at: Timestamp) -> Result<bool> {
        let values = (namespace.to_owned(), name.to_owned(), at);
        self.write(|db| Ok(db.execute(sql::REVOKE_TOKEN, values)? == 1)).await
    }

    async fn reclaim(&self) -> Result<bool> {
        self.write(|db| {
            db.pragma(None, "incremental_vacuum", RECLAIMED_PAGES, |_| Ok(()))?;
            let has_more: bool = db.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
            if !has_more {
                // The file shrinks only at a checkpoint.
                db.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()))?;
            }
            Ok(has_more)
        })
        .await
    }

    async fn faults(&self) -> Result<Vec<String>> {
        self.long_read(|db| Ok(restore::faults(db))).await
    }

    async fn backup(&self) -> Result<Option<File>> {
        self.off_thread(Connections::backup).await
    }
}

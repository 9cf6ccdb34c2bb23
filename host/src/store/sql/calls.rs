//! Each call of a store, as statements.

use std::fs::File;
use std::sync::Arc;

use async_trait::async_trait;

use super::value::{FromValue, OWNED, Row, Value};
use super::{Backend, Reader, Reading, Statement, columns, sql, text};
use crate::model::Seq;
use crate::model::relay::{Arrears, RelayRow};
use crate::model::rows::{ChildRow, Chore, EventRow, HookRow, HostNumber, RunKey, RunRow, Status, Wait};
use crate::model::schedule::ScheduleRow;
use crate::model::secret::SealedSecret;
use crate::model::time::Timestamp;
use crate::model::token::Token;
use crate::model::version::Version;
use crate::store::{Asking, Group, Peers, Result, Selection, Store, StoredSegment, Verdict};

const SHORT: Reading = Reading { is_long: false, budget: None };
const LONG: Reading = Reading { is_long: true, budget: None };
const LAST_KEY: RunKey = i64::MAX as u64;
/// A server cannot stop at a budget of bytes, and looks at this many.
const PAGE_SEGMENTS: usize = 512;

async fn one<T: Send + 'static>(driver: &impl Backend, query: Statement<'_>, read: Reader<T>) -> Result<Option<T>> {
    Ok(driver.select(query, SHORT, read).await?.pop())
}

async fn change(driver: &impl Backend, statement: Statement<'_>) -> Result<bool> {
    driver.change(vec![statement.into_owned()]).await
}

fn first<A: FromValue>(row: &dyn Row) -> Result<A> {
    row.get(0)
}

fn pair<A: FromValue, B: FromValue>(row: &dyn Row) -> Result<(A, B)> {
    Ok((row.get(0)?, row.get(1)?))
}

fn triple<A: FromValue, B: FromValue, C: FromValue>(row: &dyn Row) -> Result<(A, B, C)> {
    Ok((row.get(0)?, row.get(1)?, row.get(2)?))
}

#[async_trait]
impl<D: Backend> Store for D {
    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<Verdict>> {
        Backend::commit(self, groups).await
    }

    async fn run(&self, run: RunKey) -> Result<Option<RunRow>> {
        one(self, sql!(RUN, run), columns::run).await
    }

    async fn find_run(&self, namespace: &str, id: &str) -> Result<Option<RunRow>> {
        one(self, sql!(FIND_RUN, namespace, id), columns::run).await
    }

    async fn runs(&self, selection: Selection, limit: usize) -> Result<Vec<RunRow>> {
        let Selection { namespace, status, handler, version, label, error_code, parent, before } = &selection;
        let mut values: Vec<Value> =
            vec![namespace.into(), status.map(Status::as_str).into(), handler.as_ref().into(), (*version).into()];
        values.extend([error_code.as_ref().into(), before.unwrap_or(LAST_KEY).into(), limit.into(), (*parent).into()]);
        values.extend(label.iter().flat_map(|(name, value)| [name.into(), value.into()]));
        self.select(Statement::new(text::list_runs(&selection), values), LONG, columns::run).await
    }

    async fn open_runs(
        &self,
        namespace: &str,
        handler: &str,
        after: (u32, RunKey),
        except: u32,
        limit: usize,
    ) -> Result<Vec<(u32, RunKey)>> {
        self.select(sql!(OPEN_RUNS, namespace, handler, after.0, after.1, except, limit), LONG, pair).await
    }

    async fn last_run_key(&self) -> Result<RunKey> {
        Ok(one(self, sql!(LAST_RUN_KEY), first).await?.unwrap_or(0))
    }

    async fn all_runs(&self, after: RunKey, limit: usize) -> Result<Vec<RunRow>> {
        self.select(sql!(ALL_RUNS, after, limit), SHORT, columns::run).await
    }

    async fn first_due(&self) -> Result<Vec<(String, String, Timestamp)>> {
        let handlers = self.select(sql!(FIRST_DUE, OWNED), SHORT, triple::<_, _, Option<_>>).await?;
        Ok(handlers.into_iter().filter_map(|(namespace, handler, first)| Some((namespace, handler, first?))).collect())
    }

    async fn due_runs(
        &self,
        namespace: &str,
        handler: &str,
        after: (Timestamp, RunKey),
        limit: usize,
    ) -> Result<Vec<(Timestamp, RunKey, HostNumber)>> {
        self.select(sql!(DUE_RUNS, namespace, handler, after.0, after.1, OWNED, limit), SHORT, triple).await
    }

    async fn segments(&self, run: RunKey, after: Seq, bytes: usize) -> Result<Vec<StoredSegment>> {
        let (how, most) =
            (Reading { budget: Some(("entries", bytes)), ..SHORT }, if bytes == 0 { 1 } else { PAGE_SEGMENTS });
        self.select(sql!(SEGMENTS, run, after, most), how, |row| {
            Ok(StoredSegment { last_seq: row.get(0)?, bytes: row.get(1)? })
        })
        .await
    }

    async fn waits(&self, run: RunKey, event_type: Option<&str>, limit: usize) -> Result<Vec<Wait>> {
        let query =
            event_type.map_or(sql!(WAITS, run, limit), |event_type| sql!(WAITS_OF_TYPE, run, event_type, limit));
        self.select(query, SHORT, columns::wait).await
    }

    async fn prompts(&self, asking: Asking, limit: usize, bytes: usize) -> Result<Vec<(RunKey, Wait)>> {
        let Asking { namespace, event_type, handler, run, after } = asking;
        let (after, last) = (after.max((run.unwrap_or(0), 0)), run.unwrap_or(LAST_KEY));
        let query = sql!(PROMPTS, after.0, after.1, last, &namespace, event_type.as_ref(), handler.as_ref(), limit);
        self.select(query, Reading { budget: Some(("prompt", bytes)), ..LONG }, |row| {
            Ok((row.get(6)?, columns::wait(row)?))
        })
        .await
    }

    async fn events(&self, run: RunKey, after: Seq, limit: usize) -> Result<Vec<EventRow>> {
        self.select(sql!(EVENTS, run, after, limit), SHORT, columns::event).await
    }

    async fn unread_events(&self, run: RunKey, event_type: &str, after: Seq, limit: usize) -> Result<Vec<EventRow>> {
        self.select(sql!(UNREAD_EVENTS, run, event_type, after, limit), SHORT, columns::event).await
    }

    async fn event_with_key(&self, run: RunKey, key: &str) -> Result<Option<EventRow>> {
        one(self, sql!(EVENT_WITH_KEY, run, key), columns::event).await
    }

    async fn event_types(&self, run: RunKey, after: Seq) -> Result<Vec<String>> {
        self.select(sql!(EVENT_TYPES, run, after), SHORT, first).await
    }

    async fn child(&self, run: RunKey, id: &str) -> Result<Option<ChildRow>> {
        one(self, sql!(CHILD, run, id), columns::child).await
    }

    async fn ended_children(&self, run: RunKey, after: Seq) -> Result<Vec<ChildRow>> {
        self.select(sql!(ENDED_CHILDREN, run, after), SHORT, columns::child).await
    }

    async fn chores(&self, limit: usize) -> Result<Vec<Chore>> {
        self.select(sql!(CHORES, limit), SHORT, columns::chore).await
    }

    async fn key_use(&self, namespace: &str, key: &str) -> Result<(Vec<u32>, Option<RunKey>)> {
        let queued = one(self, sql!(FIRST_QUEUED, namespace, key), first).await?;
        Ok((self.select(sql!(HELD_SLOTS, namespace, key), SHORT, first).await?, queued))
    }

    async fn hook(&self, digest: [u8; 32]) -> Result<Option<(RunKey, HookRow)>> {
        one(self, sql!(HOOK, &digest[..]), columns::hook).await
    }

    async fn put_schedule(&self, schedule: ScheduleRow) -> Result<bool> {
        let ScheduleRow { namespace, name, revision, due, .. } = &schedule;
        let add = sql!(ADD_SCHEDULE, namespace, name, *revision, *due, Value::encoded(&schedule));
        change(self, if *revision == 1 { add } else { Statement::new(text::CHANGE_SCHEDULE, add.values) }).await
    }

    async fn schedule(&self, namespace: &str, name: &str) -> Result<Option<ScheduleRow>> {
        one(self, sql!(SCHEDULE, namespace, name), columns::schedule).await
    }

    async fn schedules(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<ScheduleRow>> {
        self.select(sql!(SCHEDULES, namespace, after, limit), SHORT, columns::schedule).await
    }

    async fn due_schedules(&self, limit: usize) -> Result<Vec<ScheduleRow>> {
        self.select(sql!(DUE_SCHEDULES, limit), SHORT, columns::schedule).await
    }

    async fn delete_schedule(&self, namespace: &str, name: &str) -> Result<bool> {
        change(self, sql!(DELETE_SCHEDULE, namespace, name)).await
    }

    async fn put_component(&self, namespace: &str, digest: &str, wasm: bytes::Bytes) -> Result<()> {
        change(self, sql!(ADD_COMPONENT, namespace, digest, Value::Shared(wasm))).await.map(drop)
    }

    async fn has_component(&self, namespace: &str, digest: &str) -> Result<bool> {
        Ok(one(self, sql!(HAS_COMPONENT, namespace, digest), |_| Ok(())).await?.is_some())
    }

    async fn component(&self, namespace: &str, digest: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.select(sql!(COMPONENT, namespace, digest), LONG, first).await?.pop())
    }

    async fn components(&self) -> Result<Vec<(String, String)>> {
        self.select(sql!(COMPONENTS), SHORT, pair).await
    }

    async fn add_version(&self, namespace: &str, version: &Version) -> Result<bool> {
        let Version { handler, version, previous, created_at, deployment } = version;
        let add = sql!(ADD_VERSION, namespace, handler, *version, *previous, *created_at, Value::encoded(deployment));
        self.change(vec![add.into_owned(), sql!(SET_CURRENT_VERSION, namespace, handler, *version).into_owned()]).await
    }

    async fn set_current_version(&self, namespace: &str, handler: &str, number: u32) -> Result<()> {
        change(self, sql!(SET_CURRENT_VERSION, namespace, handler, number)).await.map(drop)
    }

    async fn current_version(&self, namespace: &str, handler: &str) -> Result<Option<u32>> {
        one(self, sql!(CURRENT_VERSION, namespace, handler), first).await
    }

    async fn versions(&self, namespace: &str, handler: &str, before: u32, limit: usize) -> Result<Vec<(Version, u64)>> {
        self.select(sql!(VERSIONS, namespace, handler, before, limit), LONG, |row| {
            Ok((columns::version(row)?, row.get(5)?))
        })
        .await
    }

    async fn version(&self, namespace: &str, handler: &str, number: Option<u32>) -> Result<Option<Version>> {
        one(self, sql!(VERSION, namespace, handler, number), columns::version).await
    }

    async fn handlers(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Version>> {
        self.select(sql!(HANDLERS, namespace, after, limit), SHORT, columns::version).await
    }

    async fn put_relay(&self, relay: RelayRow) -> Result<()> {
        change(self, sql!(PUT_RELAY, &relay.name, relay.every_change)).await.map(drop)
    }

    async fn relays(&self) -> Result<Vec<RelayRow>> {
        self.select(sql!(RELAYS), SHORT, columns::relay).await
    }

    async fn backlog(&self, relay: &str, after: RunKey, limit: usize) -> Result<Vec<(RunKey, Seq)>> {
        self.select(sql!(BACKLOG, relay, after, limit), SHORT, pair).await
    }

    async fn arrears(&self, relay: &str, latest: usize) -> Result<Arrears> {
        Ok(Arrears {
            runs: self.select(sql!(COUNT_BACKLOG, relay), LONG, first).await?.pop().unwrap_or(0),
            set_aside: self.select(sql!(COUNT_SET_ASIDE, relay), LONG, first).await?.pop().unwrap_or(0),
            latest: self.select(sql!(LATEST_SET_ASIDE, relay, latest), SHORT, |row| row.decode(0)).await?,
        })
    }

    async fn delete_relay(&self, name: &str) -> Result<bool> {
        let statements = [sql!(DELETE_RELAY, name), sql!(DELETE_BACKLOG, name), sql!(DELETE_SET_ASIDE, name)];
        self.change(statements.map(Statement::into_owned).into()).await
    }

    async fn put_secret(&self, namespace: &str, SealedSecret { secret, sealed }: SealedSecret) -> Result<()> {
        change(self, sql!(PUT_SECRET, namespace, &secret.name, Value::encoded(&secret), &sealed[..])).await.map(drop)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SealedSecret>> {
        one(self, sql!(SECRET, namespace, name), columns::secret).await
    }

    async fn secrets(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<SealedSecret>> {
        self.select(sql!(SECRETS, namespace, after, limit), SHORT, columns::secret).await
    }

    async fn delete_secret(&self, namespace: &str, name: &str) -> Result<bool> {
        change(self, sql!(DELETE_SECRET, namespace, name)).await
    }

    async fn add_token(&self, digest: [u8; 32], token: Token) -> Result<bool> {
        change(self, sql!(ADD_TOKEN, &token.namespace, &token.name, token.role.as_str(), token.created_at, &digest[..]))
            .await
    }

    async fn token(&self, digest: [u8; 32]) -> Result<Option<Token>> {
        one(self, sql!(TOKEN, &digest[..]), columns::token).await
    }

    async fn tokens(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Token>> {
        self.select(sql!(TOKENS, namespace, after, limit), SHORT, columns::token).await
    }

    async fn has_tokens(&self) -> Result<bool> {
        Ok(one(self, sql!(ANY_TOKEN), |_| Ok(())).await?.is_some())
    }

    async fn revoke_token(&self, namespace: &str, name: &str, at: Timestamp) -> Result<bool> {
        change(self, sql!(REVOKE_TOKEN, namespace, name, at)).await
    }

    async fn reclaim(&self) -> Result<bool> {
        Backend::reclaim(self).await
    }

    async fn faults(&self) -> Result<Vec<String>> {
        Backend::faults(self).await
    }

    async fn backup(&self) -> Result<Option<File>> {
        Backend::backup(self).await
    }

    fn peers(&self) -> Option<Arc<dyn Peers>> {
        Backend::peers(self)
    }
}

//! The tables and their indexes, as statements see them. `sqlite/schema-1.sql` and `sqlite/schema-2.sql` explain each,
//! and the tests check that both SQL schemas agree with this file.
//!
//! Redis keeps a row as its values in the order of these columns, and builds these indexes. So a change here is a
//! change of the stored format.

use std::sync::LazyLock;

use super::statement::value::OWNED;
use super::statement::{Index, Table, Type, col, text};
use crate::model::task::TaskState;

/// A run whose key's time is more than this after its creation is in the index `runs_skewed`.
pub const SKEW_MS: u64 = 1000;
/// A run that ended more than this after its key's time is in the index `runs_ended_late`.
pub const LATE_MS: u64 = 10_000;

macro_rules! tables {
    ($($table:ident = $name:ident($($column:ident $kind:ident),*) $indexes:expr;)*) => {
        $(pub static $table: LazyLock<Table> = LazyLock::new(|| Table {
            name: stringify!($name),
            columns: &[$((stringify!($column), Type::$kind)),*],
            indexes: $indexes.into(),
        });)*

        pub fn every_table() -> Vec<&'static Table> {
            vec![$(&$table),*]
        }
    };
}

fn key(columns: &'static str) -> Index {
    Index::new("", columns)
}

fn index(name: &'static str, columns: &'static str) -> Index {
    Index::new(name, columns)
}

fn indexes_of_runs() -> Vec<Index> {
    let is_open = || col("ended").is(0);
    let has_key = || col("concurrency_key").given().and(is_open());
    let key_time = || col("key").key_time();
    vec![
        key("key"),
        index("runs_by_id", "namespace id").unique(),
        index("runs_by_namespace", "namespace key"),
        index("runs_by_status", "namespace status key"),
        index("runs_by_handler", "namespace handler key"),
        index("runs_open", "namespace handler version key").only(is_open()),
        index("runs_by_error", "namespace error_code key").only(col("error_code").given()),
        index("runs_by_parent", "parent key").only(col("parent").given()),
        index("runs_by_due", "namespace handler priority due_at key").only(col("due_at").given()),
        index("runs_woken", "namespace handler priority due_at key")
            .only(col("generation").greater(0).and(col("due_at").less(OWNED))),
        // SQLite has one host, and so lacks this index.
        index("runs_by_host", "host").only(col("due_at").is(OWNED)),
        index("runs_by_slot", "namespace concurrency_key slot").only(has_key()).unique(),
        index("runs_queued", "namespace concurrency_key -priority")
            .then(col("place").otherwise(col("key")))
            .only(has_key().and(col("slot").null()).and(col("place").otherwise(1).differs(0))),
        index("runs_skewed", "namespace created_at").only(key_time().minus(col("created_at")).greater(SKEW_MS as i64)),
        index("runs_ended_late", "namespace updated_at")
            .only(col("ended").is(1).and(col("updated_at").minus(key_time()).greater(LATE_MS as i64))),
        index("runs_by_retry", "namespace")
            .then(col("retried_as").given())
            .then(col("key"))
            .only(col("status").is(text("failed")).or(col("retried_as").given())),
        index("runs_by_first_id", "namespace first_id key").only(col("first_id").given().and(col("retried_as").null())),
    ]
}

fn indexes_of_tasks() -> Vec<Index> {
    let is_in = |state: TaskState| col("state").is(state as i64);
    vec![
        index("tasks_by_run", "run operation attempt"),
        index("tasks_by_answer", "run answer operation"),
        index("tasks_waiting", "namespace queue -priority queued_at run operation").only(is_in(TaskState::Waiting)),
        index("tasks_by_name", "namespace queue name -priority queued_at run operation")
            .only(is_in(TaskState::Waiting)),
        index("tasks_claimed", "lease_ends run operation").only(is_in(TaskState::Claimed)),
    ]
}

tables! {
    RUNS = runs(
        key Int, namespace Text, id Text, handler Text, version Int, status Text, ended Int, due_at Int, generation Int,
        revision Int, token Int, last_seq Int, created_at Int, updated_at Int, unread_events Int, unread_bytes Int,
        error_code Text, error Bytes, replay_from Int, kept_from Int, parent Int, parent_id Text, depth Int,
        concurrency_key Text, concurrency_limit Int, slot Int, host Int, priority Int, start_at Int, place Int,
        retried_as Text, retry_of Text, first_id Text
    ) indexes_of_runs();
    LABELS = labels(run Int, name Text, value Text) [key("run name"), index("labels_by_value", "name value run")];
    FACTS = facts(run Int, name Text, value Text) [key("run name")];
    USAGE = usage(run Int, metric Text, amount Real) [key("run metric")];
    JOURNAL = journal(run Int, last_seq Int, entries Bytes) [index("journal_by_run", "run last_seq")];
    WAITS = waits(
        run Int, operation Int, kind Text, name Text, type Text, deadline Int, prompt Bytes, reply Int, replied_at Int
    ) [
        index("waits_by_run", "run operation"),
        index("waits_by_type", "run type operation").only(col("type").given()),
        index("waits_asking", "run operation").only(col("prompt").given()),
        index("waits_replied", "run reply").only(col("reply").given()),
    ];
    EVENTS = events(
        run Int, seq Int, type Text, bytes Int, accepted_at Int, key Text, wait Int, consumed Int, ask Int, answer Int
    ) [
        key("run seq"),
        index("events_unread", "run type seq").only(col("consumed").is(0)),
        index("events_by_key", "run key").only(col("key").given()).unique(),
    ];
    ASKERS = askers(run Int, event Int, asker Int, operation Int) [key("run event asker operation")];
    STATE = state(run Int, key Text, value Bytes) [index("state_by_run", "run key")];
    CHUNKS = chunks(run Int, place Int, items Bytes) [index("chunks_by_run", "run place")];
    CHILDREN = children(run Int, id Text, key Int, detached Int, seq Int, ended_at Int)
        [key("run id"), index("children_by_seq", "run seq")];
    CHORES = chores(id Int, run Int, cancel Int, added_at Int, ask Int) [key("id")];
    HOOKS = hooks(digest Bytes, run Int, operation Int, type Text, key_header Text, once Int, closed Int)
        [key("digest"), index("hooks_by_run", "run operation")];
    SCHEDULES = schedules(namespace Text, name Text, revision Int, due_at Int, schedule Bytes)
        [key("namespace name"), index("schedules_by_due", "due_at").only(col("due_at").given())];
    COMPONENTS = components(namespace Text, digest Text, wasm Bytes) [key("namespace digest")];
    VERSIONS = versions(namespace Text, handler Text, version Int, previous Int, created_at Int, deployment Bytes)
        [key("namespace handler version")];
    HANDLERS = handlers(namespace Text, handler Text, version Int) [key("namespace handler")];
    SECRETS = secrets(namespace Text, name Text, terms Bytes, sealed Bytes) [key("namespace name")];
    TOKENS = tokens(namespace Text, name Text, role Text, created_at Int, revoked_at Int, digest Bytes)
        [key("namespace name"), index("tokens_by_digest", "digest").unique()];
    RELAYS = relays(name Text, every_change Int, redelivery_mark Int) [key("name")];
    BACKLOG = backlog(relay Text, run Int, cursor Int) [key("relay run")];
    RELAY_RETRIES = relay_retries(relay Text, run Int, seq Int) [key("relay run seq")];
    SET_ASIDE = set_aside(id Int, relay Text, refusal Bytes, run Int, seq Int, doubtful Int) [
        key("id"),
        index("set_aside_by_relay", "relay id"),
        index("set_aside_by_run", "relay run seq").unique(),
        index("set_aside_doubtful", "relay").only(col("doubtful").is(1)),
    ];
    BLOBS = blobs(
        id Text, namespace Text, type Text, bytes Int, uploaded_by Text, created_at Int, state Text, touched_at Int
    ) [key("id"), index("blobs_unfinished", "touched_at").only(col("touched_at").given())];
    BLOB_PIECES = blob_pieces(blob Text, number Int, checksum Int, bytes Bytes) [key("blob number")];
    BLOB_USAGE = blob_usage(namespace Text, blobs Int, bytes Int) [key("namespace")];
    BLOB_RELEASES = blob_releases(blob Text, released_at Int)
        [key("blob released_at"), index("blob_releases_by_time", "released_at")];
    HOLDS = holds(run Int, seq Int, blob Text) [key("run seq blob"), index("holds_by_blob", "blob")];
    SCHEDULE_HOLDS = schedule_holds(namespace Text, name Text, blob Text)
        [key("namespace name blob"), index("schedule_holds_by_blob", "blob")];
    TASKS = tasks(
        run Int, operation Int, attempt Int, namespace Text, queue Text, name Text, state Int, queued_at Int,
        heartbeat_ms Int, timeout_ms Int, priority Int, throttled Int, digest Bytes, worker Text, claimed_by Text,
        claimed_at Int, lease_ends Int, answer Int, answered_at Int, idempotency_key Text, input Bytes
    ) indexes_of_tasks();
    WORKERS = workers(namespace Text, queue Text, name Text, tasks Bytes, present_until Int)
        [key("namespace queue name")];
    THROTTLES = throttles(namespace Text, name Text, rate_count Int, rate_per_ms Int, concurrency Int, updated_at Int)
        [key("namespace name")];
    TICKETS = tickets(
        run Int, operation Int, namespace Text, throttle Text, throttle_key Text, state Int, taker Int, priority Int,
        queued_at Int, granted_at Int, misses Int, yields_until Int
    ) [
        key("run operation"),
        index("tickets_by_line", "namespace throttle state throttle_key taker -priority queued_at run operation"),
        index("tickets_by_state", "run state"),
    ];
    THROTTLE_NEWS = throttle_news(id Int, namespace Text, throttle Text, throttle_key Text, added_at Int) [key("id")];
    THROTTLE_LINES = throttle_lines(
        namespace Text, throttle Text, throttle_key Text, token Int, granted Int, last_slot_us Int, last_start_us Int,
        due_at Int
    ) [key("namespace throttle throttle_key"), index("throttle_lines_by_due", "due_at").only(col("due_at").given())];
}

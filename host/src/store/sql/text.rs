//! Every statement, in one place, so that a test can check the plan of each. They are in the SQL that both
//! databases speak, but for SQLite's placeholders and hints, which `postgres/dialect.rs` translates.

use super::columns::{select_events, select_runs};
use crate::model::rows::Status;
use crate::store::RunQuery;

macro_rules! statements {
    ($($name:ident = $text:expr;)*) => {
        $(pub const $name: &str = $text;)*
        const ALL: &[&str] = &[$($name),*];
    };
}

statements! {
    RUN_TAKEN = "SELECT 1 FROM runs WHERE key = ? UNION ALL
                 SELECT 1 FROM runs INDEXED BY runs_by_id WHERE namespace = ? AND id = ?";
    CHECK_RUN = "SELECT last_seq FROM runs WHERE key = ?1 AND generation = ?2 AND revision = coalesce(?3, revision)";
    ADD_RUN = "INSERT INTO runs (key, namespace, id, handler, version, status, due_at, generation, revision, token,
                                 last_seq, created_at, updated_at, unread_events, unread_bytes, error_code, error, ended,
                                 replay_from, parent, parent_id, depth, concurrency_key, concurrency_limit, slot, host)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?, ?, ?)";
    ADVANCE_RUN = "UPDATE runs SET generation = generation + ?2, revision = revision + ?3, token = coalesce(?4, token),
                                   last_seq = ?5, updated_at = max(updated_at, ?6),
                                   unread_events = unread_events + ?7, unread_bytes = unread_bytes + ?8, host = coalesce(?9, host)
                   WHERE key = ?1";
    SET_STATE = "UPDATE runs SET status = ?2, due_at = ?3, error_code = ?4, error = ?5 WHERE key = ?1";
    SET_ENDED = "UPDATE runs SET ended = 1 WHERE key = ?";
    SET_VERSION = "UPDATE runs SET version = ?2 WHERE key = ?1";
    SET_REPLAY_FROM = "UPDATE runs SET replay_from = ?2 WHERE key = ?1";
    SET_SLOT = "UPDATE runs SET slot = ?2 WHERE key = ?1";
    SLOT_TAKEN = "SELECT 1 FROM runs INDEXED BY runs_by_slot WHERE ended = 0 AND slot = ?2
                  AND namespace = coalesce(?3, (SELECT namespace FROM runs WHERE key = ?1))
                  AND concurrency_key = coalesce(?4, (SELECT concurrency_key FROM runs WHERE key = ?1))";
    HELD_SLOTS = "SELECT slot FROM runs INDEXED BY runs_by_slot
                  WHERE namespace = ? AND concurrency_key = ? AND ended = 0 AND slot >= 0 ORDER BY slot";
    FIRST_QUEUED = "SELECT key FROM runs INDEXED BY runs_by_slot
                    WHERE namespace = ? AND concurrency_key = ? AND ended = 0 AND slot IS NULL ORDER BY key LIMIT 1";
    ADD_LABEL = "INSERT INTO labels VALUES (?, ?, ?)";
    SET_FACT = "INSERT INTO facts VALUES (?, ?, ?) ON CONFLICT (run, name) DO UPDATE SET value = excluded.value";
    UNSET_FACT = "DELETE FROM facts WHERE run = ? AND name = ?";
    ADD_USAGE = "INSERT INTO usage VALUES (?, ?, ?)
                 ON CONFLICT (run, metric) DO UPDATE SET amount = usage.amount + excluded.amount";
    RUN = select_runs!("FROM runs WHERE key = ?");
    FIND_RUN = select_runs!("FROM runs INDEXED BY runs_by_id WHERE namespace = ? AND id = ?");
    OPEN_RUNS = "SELECT version, key FROM runs INDEXED BY runs_open WHERE namespace = ?1 AND handler = ?2 AND ended = 0
                 AND (version, key) > (?3, ?4) AND version != ?5 ORDER BY version, key LIMIT ?6";
    LAST_RUN_KEY = "SELECT coalesce(max(key), 0) FROM runs";
    ALL_RUNS = select_runs!("FROM runs WHERE key > ? ORDER BY key LIMIT ?");
    FIRST_DUE = "SELECT namespace, handler, (SELECT min(due_at) FROM runs INDEXED BY runs_by_due
                     WHERE namespace = handlers.namespace AND handler = handlers.handler AND due_at < ?)
                 FROM handlers WHERE namespace > '' ";
    DUE_RUNS = "SELECT due_at, key, host FROM runs INDEXED BY runs_by_due WHERE namespace = ? AND handler = ?
                AND (due_at, key) > (?, ?) AND due_at < ? ORDER BY due_at, key LIMIT ?";

    SET_KEPT_FROM = "UPDATE runs SET kept_from = max(kept_from, ?2) WHERE key = ?1";
    TRIM_CHILD = "DELETE FROM children WHERE run = ? AND id = ? AND seq + 0 < ?";
    TRIM_EVENTS = "DELETE FROM events WHERE run = ? AND seq < ? AND consumed = 1";
    TRIM_JOURNAL = "DELETE FROM journal WHERE run = ?1 AND last_seq < ?2
                    AND (SELECT max(last_seq) FROM journal earlier WHERE run = ?1 AND last_seq < journal.last_seq) >= max(
                        (SELECT coalesce(max(seq), 0) FROM events WHERE run = ?1 AND seq <= last_seq),
                        (SELECT coalesce(max(seq), 0) FROM children WHERE run = ?1 AND seq <= last_seq))";

    ADD_SEGMENT = "INSERT INTO journal VALUES (?, ?, ?)";
    SEGMENTS = "SELECT last_seq, entries FROM journal WHERE run = ? AND last_seq > ? ORDER BY last_seq LIMIT ?";

    OPEN_WAIT = "INSERT INTO waits VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run, operation)
                 DO UPDATE SET (kind, name, type, deadline, prompt) = (?3, ?4, ?5, ?6, ?7)";
    CLOSE_WAIT = "DELETE FROM waits INDEXED BY waits_by_run WHERE run = ? AND operation = ?";
    CLOSE_WAITS = "DELETE FROM waits WHERE run = ?";
    WAITS = "SELECT operation, kind, name, type, deadline, prompt FROM waits INDEXED BY waits_by_run
             WHERE run = ? ORDER BY operation LIMIT ?";
    WAITS_OF_TYPE = "SELECT operation, kind, name, type, deadline, NULL FROM waits INDEXED BY waits_by_type
                     WHERE run = ? AND type = ? ORDER BY operation LIMIT ?";
    PROMPTS = "SELECT operation, kind, name, type, deadline, prompt, run FROM waits INDEXED BY waits_asking
               CROSS JOIN runs ON key = run WHERE prompt IS NOT NULL AND (run, operation) > (?1, ?2) AND run <= ?3
               AND namespace = ?4 AND (type = ?5 OR ?5 IS NULL) AND (handler = ?6 OR ?6 IS NULL)
               ORDER BY run, operation LIMIT ?7";

    ADD_EVENT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, 0)";
    CONSUME_EVENT = "UPDATE events SET consumed = 1 WHERE run = ? AND seq = ?";
    EVENTS = select_events!("WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?");
    UNREAD_EVENTS = select_events!(
        "INDEXED BY events_unread WHERE run = ? AND type = ? AND seq > ? AND consumed = 0 ORDER BY seq LIMIT ?"
    );
    EVENT_WITH_KEY = select_events!("INDEXED BY events_by_key WHERE run = ? AND key = ?");
    EVENT_TYPES = "SELECT DISTINCT type FROM events WHERE run = ? AND seq > ?";

    PUT_CHILD = "INSERT INTO children VALUES (?, ?, ?, ?, ?, ?)
                 ON CONFLICT (run, id) DO UPDATE SET (key, detached, seq, ended_at) = (?3, ?4, ?5, ?6)";
    CHILD = "SELECT id, key, seq, ended_at FROM children WHERE run = ? AND id = ?";
    ENDED_CHILDREN = "SELECT id, key, seq, ended_at FROM children INDEXED BY children_by_seq WHERE run = ? AND seq > ?";
    CANCEL_CHILD = "INSERT INTO chores (run, cancel) SELECT key, 1 FROM children WHERE run = ? AND id = ? AND seq IS NULL";
    CANCEL_CHILDREN = "INSERT INTO chores (run, cancel) SELECT key, 1 FROM children INDEXED BY children_by_seq
                       WHERE run = ? AND seq IS NULL AND detached = 0";
    FOLLOW_UP = "INSERT INTO chores (run, cancel) SELECT key, 0 FROM runs
                 WHERE key = ? AND (parent IS NOT NULL OR concurrency_key IS NOT NULL)";
    CHORES = "SELECT id, run, cancel FROM chores WHERE id > 0 ORDER BY id LIMIT ?";
    STRIKE_CHORE = "DELETE FROM chores WHERE id = ?";
    ADD_HOOK = "INSERT INTO hooks VALUES (?, ?, ?, ?, ?)";
    HOOK = "SELECT digest, run, operation, type, key_header FROM hooks WHERE digest = ?";
    DELETE_HOOKS = "DELETE FROM hooks INDEXED BY hooks_by_run WHERE run = ?";

    ADD_SCHEDULE = "INSERT INTO schedules VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
    CHANGE_SCHEDULE = "UPDATE schedules SET revision = ?3, due_at = ?4, schedule = ?5
                       WHERE namespace = ?1 AND name = ?2 AND revision + 1 = ?3";
    SCHEDULE = "SELECT schedule FROM schedules WHERE namespace = ? AND name = ?";
    SCHEDULES = "SELECT schedule FROM schedules WHERE namespace = ? AND name > ? ORDER BY name LIMIT ?";
    DUE_SCHEDULES = "SELECT schedule FROM schedules WHERE due_at >= 0 ORDER BY due_at LIMIT ?";
    DELETE_SCHEDULE = "DELETE FROM schedules WHERE namespace = ? AND name = ?";

    ADD_COMPONENT = "INSERT INTO components VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    HAS_COMPONENT = "SELECT 1 FROM components WHERE namespace = ? AND digest = ?";
    COMPONENT = "SELECT wasm FROM components WHERE namespace = ? AND digest = ?";
    COMPONENTS = "SELECT namespace, digest FROM components WHERE namespace > '' ORDER BY namespace, digest";
    ADD_VERSION = "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
    SET_CURRENT_VERSION = "INSERT INTO handlers VALUES (?, ?, ?)
                           ON CONFLICT (namespace, handler) DO UPDATE SET version = excluded.version";
    CURRENT_VERSION = "SELECT version FROM handlers WHERE namespace = ? AND handler = ?";
    VERSION = "SELECT handler, version, created_at, deployment, previous FROM versions
               WHERE namespace = ?1 AND handler = ?2 AND version = coalesce(?3, (SELECT version FROM handlers WHERE namespace = ?1 AND handler = ?2))";
    VERSIONS = "SELECT handler, version, created_at, deployment, previous,
                       (SELECT count(*) FROM runs INDEXED BY runs_open
                        WHERE namespace = ?1 AND handler = ?2 AND version = versions.version AND ended = 0)
                FROM versions WHERE namespace = ?1 AND handler = ?2 AND version < ?3 ORDER BY version DESC LIMIT ?4";
    HANDLERS = "SELECT handler, version, created_at, deployment, previous FROM handlers CROSS JOIN versions
                USING (namespace, handler, version) WHERE namespace = ? AND handler > ? ORDER BY handler LIMIT ?";

    PUT_RELAY = "INSERT INTO relays VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET every_change = excluded.every_change";
    RELAYS = "SELECT name, every_change FROM relays WHERE name > '' ORDER BY name";
    ADD_TO_BACKLOG = "INSERT INTO backlog VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    MOVE_CURSOR = "UPDATE backlog SET cursor = max(cursor, ?3) WHERE relay = ?1 AND run = ?2";
    LEAVE_BACKLOG = "DELETE FROM backlog WHERE relay = ?1 AND run = ?2
                     AND NOT EXISTS (SELECT 1 FROM runs WHERE key = ?2 AND (last_seq > ?3 OR status != ?4))";
    BACKLOG = "SELECT run, cursor FROM backlog WHERE relay = ? AND run > ? ORDER BY run LIMIT ?";
    COUNT_BACKLOG = "SELECT count(*) FROM backlog WHERE relay = ?";
    SET_ASIDE = "INSERT INTO set_aside (relay, refusal) VALUES (?, ?)";
    COUNT_SET_ASIDE = "SELECT count(*) FROM set_aside WHERE relay = ?";
    LATEST_SET_ASIDE = "SELECT refusal FROM set_aside WHERE relay = ? ORDER BY id DESC LIMIT ?";
    DELETE_BACKLOG = "DELETE FROM backlog WHERE relay = ?";
    DELETE_SET_ASIDE = "DELETE FROM set_aside WHERE relay = ?";
    DELETE_RELAY = "DELETE FROM relays WHERE name = ?";

    PUT_SECRET = "INSERT INTO secrets VALUES (?, ?, ?, ?)
                  ON CONFLICT (namespace, name) DO UPDATE SET terms = excluded.terms, sealed = excluded.sealed";
    SECRET = "SELECT terms, sealed FROM secrets WHERE namespace = ? AND name = ?";
    SECRETS = "SELECT terms, sealed FROM secrets WHERE namespace = ? AND name > ? ORDER BY name LIMIT ?";
    DELETE_SECRET = "DELETE FROM secrets WHERE namespace = ? AND name = ?";

    ADD_TOKEN = "INSERT INTO tokens VALUES (?, ?, ?, ?, NULL, ?) ON CONFLICT DO NOTHING";
    TOKEN = "SELECT namespace, name, role, created_at, revoked_at FROM tokens WHERE digest = ?";
    TOKENS = "SELECT namespace, name, role, created_at, revoked_at FROM tokens
              WHERE namespace = ? AND name > ? ORDER BY name LIMIT ?";
    ANY_TOKEN = "SELECT 1 FROM tokens WHERE namespace > '' LIMIT 1";
    REVOKE_TOKEN = "UPDATE tokens SET revoked_at = coalesce(revoked_at, ?3) WHERE namespace = ?1 AND name = ?2";
}

pub const DELETE_RUN: &[&str] = &[
    "DELETE FROM journal WHERE run = ?",
    "DELETE FROM events WHERE run = ?",
    "DELETE FROM labels WHERE run = ?",
    "DELETE FROM facts WHERE run = ?",
    "DELETE FROM usage WHERE run = ?",
    "DELETE FROM children WHERE run = ?",
    CLOSE_WAITS,
    "DELETE FROM runs WHERE key = ?",
];

/// Walks the index that is likely to pass over the fewest runs, and checks the rest row by row.
pub fn list_runs(query: &RunQuery) -> String {
    let (source, order) = if query.label.is_some() {
        ("labels INDEXED BY labels_by_value CROSS JOIN runs ON key = run AND name = ?9 AND value = ?10 WHERE", "run")
    } else if query.parent.is_some() {
        ("runs INDEXED BY runs_by_parent WHERE parent = ?8 AND", "key")
    } else if query.error_code.is_some() {
        ("runs INDEXED BY runs_by_error WHERE error_code = ?5 AND", "key")
    } else if query.status.is_some_and(|status| status != Status::Completed || query.handler.is_none()) {
        ("runs INDEXED BY runs_by_status WHERE status = ?2 AND", "key")
    } else if query.handler.is_some() {
        ("runs INDEXED BY runs_by_handler WHERE handler = ?3 AND", "key")
    } else {
        ("runs INDEXED BY runs_by_namespace WHERE", "key")
    };
    format!(
        "{} {source} namespace = ?1 AND (status = ?2 OR ?2 IS NULL) AND (handler = ?3 OR ?3 IS NULL)
         AND (version = ?4 OR ?4 IS NULL) AND (error_code = ?5 OR ?5 IS NULL) AND (parent = ?8 OR ?8 IS NULL)
         AND {order} < ?6
         ORDER BY {order} DESC LIMIT ?7",
        select_runs!("FROM")
    )
}

pub fn every_statement() -> Vec<String> {
    let text = || Some(String::new());
    let listings = [
        RunQuery::default(),
        RunQuery { status: Some(Status::Waiting), handler: text(), ..RunQuery::default() },
        RunQuery { handler: text(), ..RunQuery::default() },
        RunQuery { error_code: text(), ..RunQuery::default() },
        RunQuery { parent: Some(1), ..RunQuery::default() },
        RunQuery { label: text().zip(text()), ..RunQuery::default() },
    ];
    ALL.iter().chain(DELETE_RUN).map(|&sql| sql.into()).chain(listings.iter().map(list_runs)).collect()
}

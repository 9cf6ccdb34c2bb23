//! The statements for a run's row, labels, facts and usage.

use super::{Sql, statements};
use crate::store::sql::columns::select_runs;

/// Builds the query that skips through `runs_by_due`, from one priority of a handler to the next lower one.
macro_rules! first_due {
    ($runs:literal) => {
        concat!(
            "WITH RECURSIVE levels (namespace, handler, priority) AS (
                 SELECT namespace, handler, (SELECT max(priority) FROM ",
            $runs,
            "        WHERE namespace = handlers.namespace AND handler = handlers.handler AND due_at IS NOT NULL)
                 FROM handlers WHERE namespace > ''
                 UNION ALL
                 SELECT namespace, handler, (SELECT max(priority) FROM ",
            $runs,
            "        WHERE namespace = levels.namespace AND handler = levels.handler AND priority < levels.priority
                     AND due_at IS NOT NULL)
                 FROM levels WHERE priority IS NOT NULL)
             SELECT namespace, handler, priority, (SELECT min(due_at) FROM ",
            $runs,
            "    WHERE namespace = levels.namespace AND handler = levels.handler AND priority = levels.priority
                 AND due_at < $1)
             FROM levels WHERE priority IS NOT NULL"
        )
    };
}

statements! {
    RUN_TAKEN = {
        sqlite: "SELECT 1 FROM runs WHERE key = $1 UNION ALL
                 SELECT 1 FROM runs INDEXED BY runs_by_id WHERE namespace = $2 AND id = $3",
        postgres: "SELECT 1 FROM runs WHERE key = $1 UNION ALL SELECT 1 FROM runs WHERE namespace = $2 AND id = $3",
    };
    CHECK_RUN = "SELECT last_seq FROM runs WHERE key = $1 AND generation = $2 AND revision = coalesce($3, revision)";
    ADD_RUN = "INSERT INTO runs (key, namespace, id, handler, version, status, due_at, generation, revision, token,
                   last_seq, created_at, updated_at, unread_events, unread_bytes, error_code, error, ended,
                   replay_from, parent, parent_id, depth, concurrency_key, concurrency_limit, slot, host,
                   priority, start_at, place, retry_of, first_id)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, $9, $10, $11, $12, $13, $14, $15, $16, $17, 1, $18, $19,
                   $20, $21, $22, $23, $24, $25, $26, $27, $28, $29)";
    ADVANCE_RUN = "UPDATE runs SET generation = generation + $2, revision = revision + $3, token = coalesce($4, token),
                       last_seq = $5, updated_at = max(updated_at, $6), unread_events = unread_events + $7,
                       unread_bytes = unread_bytes + $8, host = coalesce($9, host)
                   WHERE key = $1";
    SET_STATE = "UPDATE runs SET status = $2, due_at = $3, error_code = $4, error = $5 WHERE key = $1";
    ID_TAKEN = {
        sqlite: "SELECT 1 FROM runs INDEXED BY runs_by_id WHERE namespace = $1 AND id = $2",
        postgres: "SELECT 1 FROM runs WHERE namespace = $1 AND id = $2",
    };
    RENAME_RUN = "UPDATE runs SET namespace = $2, id = $3, generation = generation + 1 WHERE key = $1";
    OPEN_GENERATION = "SELECT generation FROM runs WHERE key = $1 AND ended + 0 = 0";
    SET_ENDED = "UPDATE runs SET ended = 1 WHERE key = $1";
    SET_VERSION = "UPDATE runs SET version = $2 WHERE key = $1";
    SET_REPLAY_FROM = "UPDATE runs SET replay_from = $2 WHERE key = $1";
    SET_SLOT = "UPDATE runs SET slot = $2 WHERE key = $1";
    SET_PLACE = "UPDATE runs SET place = $2 WHERE key = $1";
    SET_RETRIED = "UPDATE runs SET retried_as = $2, revision = revision + 1 WHERE key = $1";
    SLOT_TAKEN = {
        sqlite: "SELECT 1 FROM runs INDEXED BY runs_by_slot WHERE ended = 0 AND slot = $2
                 AND namespace = coalesce($3, (SELECT namespace FROM runs WHERE key = $1))
                 AND concurrency_key = coalesce($4, (SELECT concurrency_key FROM runs WHERE key = $1))",
        postgres: "SELECT 1 FROM runs WHERE ended = 0 AND slot = $2
                   AND namespace = coalesce($3, (SELECT namespace FROM runs WHERE key = $1))
                   AND concurrency_key = coalesce($4, (SELECT concurrency_key FROM runs WHERE key = $1))",
    };
    HELD_SLOTS = {
        sqlite: "SELECT slot FROM runs INDEXED BY runs_by_slot WHERE namespace = $1 AND concurrency_key = $2
                 AND ended = 0 AND slot >= 0 ORDER BY slot",
        postgres: "SELECT slot FROM runs WHERE namespace = $1 AND concurrency_key = $2 AND ended = 0 AND slot >= 0
                   ORDER BY slot",
    };
    FIRST_QUEUED = {
        sqlite: "SELECT key FROM runs INDEXED BY runs_queued WHERE namespace = $1 AND concurrency_key = $2
                 AND ended = 0 AND slot IS NULL AND coalesce(place, 1) != 0
                 ORDER BY priority DESC, coalesce(place, key) LIMIT 1",
        postgres: "SELECT key FROM runs WHERE namespace = $1 AND concurrency_key = $2 AND ended = 0 AND slot IS NULL
                   AND coalesce(place, 1) != 0 ORDER BY priority DESC, coalesce(place, key) LIMIT 1",
    };
    ADD_LABEL = "INSERT INTO labels VALUES ($1, $2, $3)";
    SET_LABEL = "INSERT INTO labels VALUES ($1, $2, $3) ON CONFLICT (run, name) DO UPDATE SET value = excluded.value";
    UNSET_LABEL = "DELETE FROM labels WHERE run = $1 AND name = $2";
    SET_FACT = "INSERT INTO facts VALUES ($1, $2, $3) ON CONFLICT (run, name) DO UPDATE SET value = excluded.value";
    UNSET_FACT = "DELETE FROM facts WHERE run = $1 AND name = $2";
    ADD_USAGE = "INSERT INTO usage VALUES ($1, $2, $3) ON CONFLICT (run, metric)
                 DO UPDATE SET amount = usage.amount + excluded.amount";
    RUN = {
        sqlite: select_runs!(sqlite, "FROM runs WHERE key = $1"),
        postgres: select_runs!(postgres, "FROM runs WHERE key = $1"),
    };
    FIND_RUN = {
        sqlite: select_runs!(sqlite, "FROM runs INDEXED BY runs_by_id WHERE namespace = $1 AND id = $2"),
        postgres: select_runs!(postgres, "FROM runs WHERE namespace = $1 AND id = $2"),
    };
    LAST_RETRY = {
        sqlite: select_runs!(
            sqlite,
            "FROM runs INDEXED BY runs_by_first_id WHERE namespace = $1 AND first_id = $2 AND retried_as IS NULL
             ORDER BY key DESC LIMIT 1"
        ),
        postgres: select_runs!(
            postgres, "FROM runs WHERE namespace = $1 AND first_id = $2 AND retried_as IS NULL ORDER BY key DESC LIMIT 1"
        ),
    };
    OPEN_RUNS = {
        sqlite: "SELECT version, key FROM runs INDEXED BY runs_open WHERE namespace = $1 AND handler = $2
                 AND ended = 0 AND (version, key) > ($3, $4) AND version != $5 ORDER BY version, key LIMIT $6",
        postgres: "SELECT version, key FROM runs WHERE namespace = $1 AND handler = $2 AND ended = 0
                   AND (version, key) > ($3, $4) AND version != $5 ORDER BY version, key LIMIT $6",
    };
    LAST_RUN_KEY = "SELECT coalesce(max(key), 0) FROM runs";
    ALL_RUNS = {
        sqlite: select_runs!(sqlite, "FROM runs WHERE key > $1 AND namespace != '' ORDER BY key LIMIT $2"),
        postgres: select_runs!(postgres, "FROM runs WHERE key > $1 AND namespace != '' ORDER BY key LIMIT $2"),
    };
    FIRST_DUE = {
        sqlite: first_due!("runs INDEXED BY runs_by_due"),
        postgres: first_due!("runs"),
    };
    WOKEN_RUNS = {
        sqlite: "SELECT due_at, key, host FROM runs INDEXED BY runs_woken WHERE namespace = $1 AND handler = $2
                 AND priority = $6 AND (due_at, key) > ($3, $4) AND generation > 0 AND due_at < 9223372036854775807
                 ORDER BY due_at, key LIMIT $5",
        postgres: "SELECT due_at, key, host FROM runs WHERE namespace = $1 AND handler = $2 AND priority = $6
                   AND (due_at + 0, key) > ($3, $4) AND generation > 0 AND due_at + 0 < 9223372036854775807
                   ORDER BY due_at + 0, key LIMIT $5",
    };
    DUE_RUNS = {
        sqlite: "SELECT due_at, key, host FROM runs INDEXED BY runs_by_due WHERE namespace = $1 AND handler = $2
                 AND priority = $7 AND (due_at, key) > ($3, $4) AND due_at < $5 ORDER BY due_at, key LIMIT $6",
        postgres: "SELECT due_at, key, host FROM runs WHERE namespace = $1 AND handler = $2 AND priority = $7
                   AND (due_at, key) > ($3, $4) AND due_at < $5 ORDER BY due_at, key LIMIT $6",
    };

    PURGE_JOURNAL = "DELETE FROM journal WHERE run = $1 AND last_seq <= $2";
    PURGE_EVENTS = "DELETE FROM events WHERE run = $1 AND seq <= $2";
    PURGE_CHILDREN = {
        sqlite: "DELETE FROM children INDEXED BY children_by_seq WHERE run = $1 AND seq <= $2",
        postgres: "DELETE FROM children WHERE run = $1 AND seq <= $2",
    };
    DELETE_JOURNAL = "DELETE FROM journal WHERE run = $1";
    DELETE_EVENTS = "DELETE FROM events WHERE run = $1";
    DELETE_LABELS = "DELETE FROM labels WHERE run = $1";
    DELETE_FACTS = "DELETE FROM facts WHERE run = $1";
    DELETE_USAGE = "DELETE FROM usage WHERE run = $1";
    DELETE_CHILDREN = "DELETE FROM children WHERE run = $1";
    DELETE_RUN = "DELETE FROM runs WHERE key = $1";
}

//! The statements that list and count the runs in a range of keys: one pair for each index that a search can walk. Each
//! checks every condition of the search, so they all take the same parameters:
//!
//! | | |
//! |---|---|
//! | `$1` to `$5` | The namespace, status, handler, version and error code |
//! | `$6`, `$7`, `$8`, `$9` | The key to stay below, the limit, the parent and the lowest key |
//! | `$10` to `$13` | The range of the creation, and that of the end |
//! | `$14`, `$15`, `$16` | The first and the last id, and whether the run was retried |
//! | `$17`, `$18`, `$19` | One label's name and value, and any further labels as a JSON object |
//! | `$20`, `$21` | The label to walk, or a JSON array of the keys to look at |

use super::{Sql, statements};
use crate::store::sql::columns::select_runs;

macro_rules! filters {
    ($each:literal) => {
        concat!(
            " namespace = $1 AND (status = $2 OR $2 IS NULL) AND (handler = $3 OR $3 IS NULL)
              AND (version = $4 OR $4 IS NULL) AND (error_code = $5 OR $5 IS NULL) AND (parent = $8 OR $8 IS NULL)
              AND (created_at >= $10 OR $10 IS NULL) AND (created_at < $11 OR $11 IS NULL)
              AND (updated_at >= $12 AND ended = 1 OR $12 IS NULL) AND (updated_at < $13 AND ended = 1 OR $13 IS NULL)
              AND (id BETWEEN $14 AND $15 OR $14 IS NULL)
              AND (CAST($16 AS bigint) IS NULL OR (retried_as IS NOT NULL) = ($16 = 1))
              AND (CAST($17 AS text) IS NULL
                  OR (SELECT own.value FROM labels own WHERE own.run = runs.key AND own.name = $17) = $18)
              AND (CAST($19 AS text) IS NULL OR NOT EXISTS (
                  SELECT 1 FROM ",
            $each,
            " WHERE json_each.value IS DISTINCT FROM
                      (SELECT own.value FROM labels own WHERE own.run = runs.key AND own.name = json_each.key))) "
        )
    };
    (sqlite) => {
        filters!("json_each($19)")
    };
    (postgres) => {
        filters!("json_each_text($19::json) json_each")
    };
}

/// Walks an index of `runs`. PostgreSQL takes no hints, so its indexes for listings are on `-key` and each has a
/// condition, mostly `created_at >= 0`. No other index gives that order, and no other statement can use these indexes.
macro_rules! walk {
    (sqlite, $index:literal, $condition:literal, $_:literal) => {
        concat!("FROM runs INDEXED BY ", $index, " WHERE ", $condition, filters!(sqlite), "AND key >= $9 AND key < $6")
    };
    (postgres, $_:literal, $condition:literal, $partial:literal) => {
        concat!(
            "FROM runs WHERE ",
            $condition,
            filters!(postgres),
            $partial,
            " AND -key <= -($9::bigint) AND -key > -($6::bigint)"
        )
    };
}

/// The rows that match, found in one way.
macro_rules! matches_by {
    ($dialect:ident, namespace) => {
        walk!($dialect, "runs_by_namespace", "", "AND created_at + 0 >= 0")
    };
    ($dialect:ident, status) => {
        walk!($dialect, "runs_by_status", "status = $2 AND", "AND created_at >= 0")
    };
    ($dialect:ident, handler) => {
        walk!($dialect, "runs_by_handler", "handler = $3 AND", "AND created_at >= 0")
    };
    ($dialect:ident, error) => {
        walk!($dialect, "runs_by_error", "error_code = $5 AND", "AND created_at >= 0")
    };
    ($dialect:ident, parent) => {
        walk!($dialect, "runs_by_parent", "parent = $8 AND", "AND created_at >= 0")
    };
    ($dialect:ident, retry) => {
        walk!(
            $dialect,
            "runs_by_retry",
            "(status = 'failed' OR retried_as IS NOT NULL)
             AND (retried_as IS NOT NULL) = (CAST($16 AS bigint) = 1) AND",
            ""
        )
    };
    (sqlite, label) => {
        concat!(
            "FROM labels INDEXED BY labels_by_value CROSS JOIN runs ON key = run AND name = $20 AND value = $21 WHERE",
            filters!(sqlite),
            "AND run >= $9 AND run < $6"
        )
    };
    (postgres, label) => {
        concat!(
            "FROM labels JOIN LATERAL (SELECT * FROM runs WHERE key = run OFFSET 0) runs
             ON true AND name = $20 AND value = $21 WHERE",
            filters!(postgres),
            "AND run >= $9 AND run < $6"
        )
    };
    (sqlite, keys) => {
        concat!(
            "FROM runs NOT INDEXED WHERE key IN (SELECT value FROM json_each($20)) AND",
            filters!(sqlite),
            "AND key + 0 >= $9 AND key + 0 < $6"
        )
    };
    (postgres, keys) => {
        concat!(
            "FROM runs WHERE key = ANY (translate($20, '[]', '{}')::bigint[]) AND",
            filters!(postgres),
            "AND key + 0 >= $9 AND key + 0 < $6"
        )
    };
}

macro_rules! newest_first {
    ($dialect:ident, label) => {
        " ORDER BY run DESC LIMIT $7"
    };
    ($dialect:ident, keys) => {
        " ORDER BY key DESC LIMIT $7"
    };
    (sqlite, $way:ident) => {
        " ORDER BY key DESC LIMIT $7"
    };
    (postgres, $way:ident) => {
        " ORDER BY -key LIMIT $7"
    };
}

macro_rules! list {
    ($dialect:ident, $way:ident) => {
        select_runs!($dialect, matches_by!($dialect, $way), newest_first!($dialect, $way))
    };
}

/// A count has no use for an order, but that is what holds PostgreSQL to the index.
macro_rules! count {
    (sqlite, $way:ident) => {
        concat!("SELECT status, error_code, count(*) ", matches_by!(sqlite, $way), " GROUP BY 1, 2 LIMIT $7")
    };
    (postgres, $way:ident) => {
        concat!(
            "SELECT status, error_code, count(*) FROM (SELECT status, error_code ",
            matches_by!(postgres, $way),
            newest_first!(postgres, $way),
            ") found GROUP BY 1, 2"
        )
    };
}

statements! {
    LIST_BY_NAMESPACE = { sqlite: list!(sqlite, namespace), postgres: list!(postgres, namespace), };
    COUNT_BY_NAMESPACE = { sqlite: count!(sqlite, namespace), postgres: count!(postgres, namespace), };
    LIST_BY_STATUS = { sqlite: list!(sqlite, status), postgres: list!(postgres, status), };
    COUNT_BY_STATUS = { sqlite: count!(sqlite, status), postgres: count!(postgres, status), };
    LIST_BY_HANDLER = { sqlite: list!(sqlite, handler), postgres: list!(postgres, handler), };
    COUNT_BY_HANDLER = { sqlite: count!(sqlite, handler), postgres: count!(postgres, handler), };
    LIST_BY_ERROR = { sqlite: list!(sqlite, error), postgres: list!(postgres, error), };
    COUNT_BY_ERROR = { sqlite: count!(sqlite, error), postgres: count!(postgres, error), };
    LIST_BY_PARENT = { sqlite: list!(sqlite, parent), postgres: list!(postgres, parent), };
    COUNT_BY_PARENT = { sqlite: count!(sqlite, parent), postgres: count!(postgres, parent), };
    LIST_BY_RETRY = { sqlite: list!(sqlite, retry), postgres: list!(postgres, retry), };
    COUNT_BY_RETRY = { sqlite: count!(sqlite, retry), postgres: count!(postgres, retry), };
    LIST_BY_LABEL = { sqlite: list!(sqlite, label), postgres: list!(postgres, label), };
    COUNT_BY_LABEL = { sqlite: count!(sqlite, label), postgres: count!(postgres, label), };
    LIST_BY_KEYS = { sqlite: list!(sqlite, keys), postgres: list!(postgres, keys), };
    COUNT_BY_KEYS = { sqlite: count!(sqlite, keys), postgres: count!(postgres, keys), };
}

//! The statements that give a search the keys of runs that may match, newest first. All take the lowest key, the key to
//! stay below and the limit, as `$1` to `$3`.

use super::{Sql, statements};

/// Starts a statement that needs a merge join, which PostgreSQL's connections otherwise have switched off.
pub const MERGES: &str = "/* merges */";

/// Walks an index that is in the order of the keys, and skips the first `$4`.
macro_rules! keys {
    (sqlite, $index:literal, $condition:literal) => {
        concat!(
            "SELECT key FROM runs INDEXED BY ",
            $index,
            " WHERE ",
            $condition,
            " AND key >= $1 AND key < $2 ORDER BY key DESC LIMIT $3 OFFSET $4"
        )
    };
    (postgres, $condition:literal) => {
        concat!(
            "SELECT key FROM runs WHERE ",
            $condition,
            " AND -key <= -($1::bigint) AND -key > -($2::bigint) ORDER BY -key LIMIT $3 OFFSET $4"
        )
    };
}

/// Reads a range of an index that is in another order, and keeps the greatest keys. These are the only statements that
/// sort. They read backwards, since later times and ids tend to have greater keys, so most rows are dropped at once.
macro_rules! greatest_keys {
    ($rows:literal, $no_limit:literal) => {
        concat!(
            "SELECT key FROM (SELECT key FROM runs ",
            $rows,
            " DESC LIMIT ",
            $no_limit,
            ") unordered ORDER BY key DESC LIMIT $3"
        )
    };
}

statements! {
    KEYS_BY_NAMESPACE = {
        sqlite: keys!(sqlite, "runs_by_namespace", "namespace = $5"),
        postgres: keys!(postgres, "namespace = $5 AND created_at + 0 >= 0"),
    };
    KEYS_BY_VERSION = {
        sqlite: keys!(sqlite, "runs_by_namespace", "namespace = $5 AND version = $6"),
        postgres: keys!(postgres, "namespace = $5 AND version = $6 AND created_at + 0 >= 0"),
    };
    KEYS_BY_STATUS = {
        sqlite: keys!(sqlite, "runs_by_status", "namespace = $5 AND status = $6"),
        postgres: keys!(postgres, "namespace = $5 AND status = $6 AND created_at >= 0"),
    };
    KEYS_BY_HANDLER = {
        sqlite: keys!(sqlite, "runs_by_handler", "namespace = $5 AND handler = $6"),
        postgres: keys!(postgres, "namespace = $5 AND handler = $6 AND created_at >= 0"),
    };
    KEYS_BY_ERROR = {
        sqlite: keys!(sqlite, "runs_by_error", "namespace = $5 AND error_code = $6"),
        postgres: keys!(postgres, "namespace = $5 AND error_code = $6 AND created_at >= 0"),
    };
    KEYS_BY_PARENT = {
        sqlite: keys!(sqlite, "runs_by_parent", "parent = $5"),
        postgres: keys!(postgres, "parent = $5 AND created_at >= 0"),
    };
    KEYS_BY_RETRY = {
        sqlite: keys!(
            sqlite,
            "runs_by_retry",
            "namespace = $5 AND (status = 'failed' OR retried_as IS NOT NULL) AND (retried_as IS NOT NULL) = $6"
        ),
        postgres: keys!(
            postgres,
            "namespace = $5 AND (status = 'failed' OR retried_as IS NOT NULL)
             AND (retried_as IS NOT NULL) = ($6::bigint = 1)"
        ),
    };
    KEYS_BY_LABEL = {
        sqlite: "SELECT run FROM labels INDEXED BY labels_by_value WHERE name = $5 AND value = $6
                 AND run >= $1 AND run < $2 ORDER BY run DESC LIMIT $3 OFFSET $4",
        postgres: "SELECT run FROM labels WHERE name = $5 AND value = $6
                   AND run >= $1 AND run < $2 ORDER BY run DESC LIMIT $3 OFFSET $4",
    };
    KEYS_BY_TWO_LABELS = {
        sqlite: "SELECT run FROM labels INDEXED BY labels_by_value WHERE name = $4 AND value = $5
                 AND run >= $1 AND run < $2 INTERSECT
                 SELECT run FROM labels INDEXED BY labels_by_value WHERE name = $6 AND value = $7
                 AND run >= $1 AND run < $2 ORDER BY run DESC LIMIT $3",
        postgres: "/* merges */ SELECT run FROM labels one JOIN labels other USING (run)
                   WHERE one.name = $4 AND one.value = $5 AND one.run >= $1 AND one.run < $2
                   AND other.name = $6 AND other.value = $7 AND other.run >= $1 AND other.run < $2
                   ORDER BY run DESC LIMIT $3",
    };
    KEYS_BY_ID = {
        sqlite: greatest_keys!(
            "INDEXED BY runs_by_id WHERE namespace = $4 AND id BETWEEN $5 AND $6
             AND key + 0 >= $1 AND key + 0 < $2 ORDER BY id",
            "-1"
        ),
        postgres: greatest_keys!(
            "WHERE namespace = $4 AND id BETWEEN $5 AND $6 AND key >= $1 AND key < $2 ORDER BY id",
            "ALL"
        ),
    };
    SKEWED_KEYS = {
        sqlite: greatest_keys!(
            "INDEXED BY runs_skewed WHERE (key >> 20) - created_at > 1000 AND namespace = $4
             AND created_at >= $5 AND created_at < $6 AND key + 0 >= $1 AND key + 0 < $2 ORDER BY created_at",
            "-1"
        ),
        postgres: greatest_keys!(
            "WHERE (key >> 20) - created_at > 1000 AND namespace = $4
             AND created_at >= $5 AND created_at < $6 AND key >= $1 AND key < $2 ORDER BY created_at",
            "ALL"
        ),
    };
    KEYS_ENDED_LATE = {
        sqlite: greatest_keys!(
            "INDEXED BY runs_ended_late WHERE ended = 1 AND updated_at - (key >> 20) > 10000 AND namespace = $4
             AND updated_at >= $5 AND updated_at < $6 AND key + 0 >= $1 AND key + 0 < $2 ORDER BY updated_at",
            "-1"
        ),
        postgres: greatest_keys!(
            "WHERE ended_at - (key >> 20) > 10000 AND namespace = $4
             AND ended_at >= $5 AND ended_at < $6 AND key >= $1 AND key < $2 ORDER BY ended_at",
            "ALL"
        ),
    };
}

//! The statements that list runs: one for each index that a listing can walk.
//!
//! All take the same parameters: the namespace, status, handler, version, error code, the key to stay below, the limit
//! and the parent. A listing by label also takes the label's name and value.

use super::{Sql, statements};
use crate::model::rows::Status;
use crate::store::RunQuery;
use crate::store::sql::columns::select_runs;

/// Picks the index that is likely to pass over the fewest runs. The other conditions are checked row by row.
pub fn list_runs(query: &RunQuery) -> Sql {
    if query.label.is_some() {
        BY_LABEL
    } else if query.parent.is_some() {
        BY_PARENT
    } else if query.error_code.is_some() {
        BY_ERROR
    } else if query.status.is_some_and(|status| status != Status::Completed || query.handler.is_none()) {
        BY_STATUS
    } else if query.handler.is_some() {
        BY_HANDLER
    } else {
        BY_NAMESPACE
    }
}

macro_rules! filters {
    () => {
        " namespace = $1 AND (status = $2 OR $2 IS NULL) AND (handler = $3 OR $3 IS NULL)
          AND (version = $4 OR $4 IS NULL) AND (error_code = $5 OR $5 IS NULL) AND (parent = $8 OR $8 IS NULL) "
    };
}

/// Ends a listing that walks an index of `runs`. PostgreSQL takes no hints, so its indexes for listings are on `-key`
/// and require `created_at >= 0`. No other index gives that order, and no other statement can use these indexes.
macro_rules! newest_first {
    (sqlite) => {
        concat!(filters!(), "AND key < $6 ORDER BY key DESC LIMIT $7")
    };
    (postgres) => {
        concat!(filters!(), "AND created_at >= 0 AND -key > -($6::bigint) ORDER BY -key LIMIT $7")
    };
}

statements! {
    BY_LABEL = {
        sqlite: select_runs!(
            sqlite,
            "FROM labels INDEXED BY labels_by_value CROSS JOIN runs ON key = run AND name = $9 AND value = $10 WHERE",
            filters!(),
            "AND run < $6 ORDER BY run DESC LIMIT $7"
        ),
        postgres: select_runs!(
            postgres,
            "FROM labels JOIN LATERAL (SELECT * FROM runs WHERE key = run OFFSET 0) runs
             ON true AND name = $9 AND value = $10 WHERE",
            filters!(),
            "AND run < $6 ORDER BY run DESC LIMIT $7"
        ),
    };
    BY_PARENT = {
        sqlite: select_runs!(
            sqlite, "FROM runs INDEXED BY runs_by_parent WHERE parent = $8 AND", newest_first!(sqlite)
        ),
        postgres: select_runs!(postgres, "FROM runs WHERE parent = $8 AND", newest_first!(postgres)),
    };
    BY_ERROR = {
        sqlite: select_runs!(
            sqlite, "FROM runs INDEXED BY runs_by_error WHERE error_code = $5 AND", newest_first!(sqlite)
        ),
        postgres: select_runs!(postgres, "FROM runs WHERE error_code = $5 AND", newest_first!(postgres)),
    };
    BY_STATUS = {
        sqlite: select_runs!(
            sqlite, "FROM runs INDEXED BY runs_by_status WHERE status = $2 AND", newest_first!(sqlite)
        ),
        postgres: select_runs!(postgres, "FROM runs WHERE status = $2 AND", newest_first!(postgres)),
    };
    BY_HANDLER = {
        sqlite: select_runs!(
            sqlite, "FROM runs INDEXED BY runs_by_handler WHERE handler = $3 AND", newest_first!(sqlite)
        ),
        postgres: select_runs!(postgres, "FROM runs WHERE handler = $3 AND", newest_first!(postgres)),
    };
    BY_NAMESPACE = {
        sqlite: select_runs!(sqlite, "FROM runs INDEXED BY runs_by_namespace WHERE", newest_first!(sqlite)),
        postgres: select_runs!(postgres, "FROM runs WHERE", newest_first!(postgres)),
    };
}

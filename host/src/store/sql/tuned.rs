//! The two queries whose SQL is written by hand. `render` cannot write the shape of `FIRST_DUE`, and SQL has a far faster
//! way to find `KEYS_BY_TWO_LABELS` than its form describes.
//!
//! The conformance suite checks that these texts give the same rows as the forms. Those of `FIRST_DUE` are in no set order.

use super::Dialect;
use crate::store::rules::statements::{FIRST_DUE, KEYS_BY_TWO_LABELS};
use crate::store::statement::Name;
use crate::store::statement::value::OWNED;

/// Starts a statement that needs a merge join, which PostgreSQL's connections otherwise have switched off.
pub const MERGES: &str = "/* merges */";

pub fn text(dialect: Dialect, name: Name) -> Option<String> {
    Some(match (name, dialect) {
        (FIRST_DUE, Dialect::Sqlite) => first_due("runs INDEXED BY runs_by_due"),
        (FIRST_DUE, Dialect::Postgres) => first_due("runs"),
        (KEYS_BY_TWO_LABELS, Dialect::Sqlite) => {
            "SELECT run FROM labels INDEXED BY labels_by_value WHERE name = $4 AND value = $5 AND run >= $1 AND run < $2
             INTERSECT
             SELECT run FROM labels INDEXED BY labels_by_value WHERE name = $6 AND value = $7 AND run >= $1 AND run < $2
             ORDER BY run DESC LIMIT $3"
                .into()
        }
        (KEYS_BY_TWO_LABELS, Dialect::Postgres) => format!(
            "{MERGES} SELECT run FROM labels one JOIN labels other USING (run)
             WHERE one.name = $4 AND one.value = $5 AND one.run >= $1 AND one.run < $2
                 AND other.name = $6 AND other.value = $7 AND other.run >= $1 AND other.run < $2
             ORDER BY run DESC LIMIT $3"
        ),
        _ => return None,
    })
}

/// Skips through `runs_by_due`, from one priority of a handler to the next lower one.
fn first_due(runs: &str) -> String {
    format!(
        "WITH RECURSIVE levels (namespace, handler, priority) AS (
             SELECT namespace, handler, (SELECT max(priority) FROM {runs}
                 WHERE namespace = handlers.namespace AND handler = handlers.handler AND due_at IS NOT NULL)
             FROM handlers WHERE namespace > ''
             UNION ALL
             SELECT namespace, handler, (SELECT max(priority) FROM {runs}
                 WHERE namespace = levels.namespace AND handler = levels.handler AND priority < levels.priority
                     AND due_at IS NOT NULL)
             FROM levels WHERE priority IS NOT NULL)
         SELECT namespace, handler, priority, (SELECT min(due_at) FROM {runs}
             WHERE namespace = levels.namespace AND handler = levels.handler AND priority = levels.priority
                 AND due_at < {OWNED})
         FROM levels WHERE priority IS NOT NULL"
    )
}

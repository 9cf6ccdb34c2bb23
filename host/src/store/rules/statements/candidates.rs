//! The statements that give a search the keys of runs that may match, newest first. All take the lowest key, the key to
//! stay below and the limit, as `P1` to `P3`.

use super::statements;
use crate::store::schema::*;
use crate::store::statement::*;

/// Walks an index that is in the order of the keys.
fn newest(range: Range) -> Range {
    range.from([P1]).below([P2]).backwards().limit(P3)
}

/// Skips the first `P4`.
fn keys(index: &str, values: impl IntoIterator<Item = Expr>) -> Select {
    newest(RUNS.by(index).at(values)).skip(P4).select("key")
}

/// Reads a range of an index that is in another order, and keeps the greatest keys. These are the only statements that
/// sort. They read backwards, since later times and ids tend to have greater keys, so most rows are dropped at once.
fn greatest(column: &'static str, range: Range) -> Select {
    let range = range.backwards().only(col(column).at_least(P1)).only(col(column).less(P2));
    range.select(column).shaped(Shape::Greatest(P3))
}

statements! {
    KEYS_BY_NAMESPACE = keys("runs_by_namespace", [P5]);
    KEYS_BY_STATUS = keys("runs_by_status", [P5, P6]);
    KEYS_BY_HANDLER = keys("runs_by_handler", [P5, P6]);
    KEYS_BY_OPEN_VERSION = keys("runs_open", [P5, P6, P7]);
    KEYS_BY_ERROR = keys("runs_by_error", [P5, P6]);
    KEYS_BY_PARENT = keys("runs_by_parent", [P5]);
    KEYS_BY_RETRY = keys("runs_by_retry", [P5, P6.is(1)]);
    KEYS_BY_LABEL = newest(LABELS.by("labels_by_value").at([P5, P6])).skip(P4).select("run");
    KEYS_BY_VERSION = newest(RUNS.by("runs_by_namespace").at([P4])).only(col("version").is(P5)).select("key");
    KEYS_BY_TWO_LABELS = newest(LABELS.by("labels_by_value").at([P4, P5]))
        .only(LABELS.at([col("run"), P6]).first("value").is(P7))
        .select("run");
    KEYS_BY_ID = greatest("key", RUNS.by("runs_by_id").at([P4]).from([P5]).up_to([P6]));
    SKEWED_KEYS = greatest("key", RUNS.by("runs_skewed").at([P4]).from([P5]).below([P6]));
    KEYS_ENDED_LATE = greatest("key", RUNS.by("runs_ended_late").at([P4]).from([P5]).below([P6]));
    OPEN_KEYS_BY_HANDLER = greatest("key", RUNS.by("runs_open").at([P4, P5]));
    // These two give a run's key once for each of its tasks or tickets.
    KEYS_BY_QUEUE = greatest("run", TASKS.by("tasks_waiting").at([P4, P5]));
    KEYS_BY_THROTTLE = greatest("run", TICKETS.by("tickets_by_line").at([P4, P5, P6]));
}

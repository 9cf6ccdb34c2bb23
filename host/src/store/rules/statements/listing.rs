//! The statements that list and count the runs in a range of keys: one pair for each index that a search can walk. Each
//! checks every condition of the search, so they all take the same parameters:
//!
//! | | |
//! |---|---|
//! | 1 to 6 | The namespace, status, handler, version, error code and parent |
//! | 7, 8 | The lowest key, and the key to stay below |
//! | 9 to 12 | The range of the creation, and that of the end |
//! | 13, 14, 15 | The first and the last id, and whether the run was retried |
//! | 16, 17 | The name and the value of one label |
//! | 18, 19 | A list of any further labels, each as its name, [`BETWEEN_LABEL`] and its value, and the length of that list |
//! | 20, 21, 22 | Whether the run has ended, the queue of a waiting task, and the throttle of a waiting attempt |
//! | 23, 24 | The label to walk, or a list of the keys to look at |
//!
//! A statement that lists takes its limit after those.

use super::runs::whole_runs;
use super::statements;
use crate::model::task::TaskState;
use crate::model::throttle::TicketState;
use crate::store::schema::*;
use crate::store::statement::*;

/// No label has this in its name.
pub const BETWEEN_LABEL: &str = "\n";

/// How many parameters every statement here takes.
const SHARED: usize = 22;

fn matching(runs: Range) -> Range {
    let is = |column, parameter| if_given(parameter, |value| col(column).is(value));
    let has_ended = || col("ended").is(1);
    let label = col("name").followed_by(text(BETWEEN_LABEL)).followed_by(col("value"));
    let further_labels = LABELS.at([col("key")]).only(label.among(18)).count();
    let [queue, throttle] = [21, 22].map(Expr::Parameter);
    let waiting_tasks = TASKS.by("tasks_by_answer").at([col("key"), NULL]).only(col("state").is(TaskState::Waiting));
    let is_waiting = col("state").is(TicketState::Waiting).or(col("state").is(TicketState::Granted));
    let waiting_tickets = TICKETS.at([col("key")]).only(is_waiting);
    let conditions = [
        col("namespace").is(P1),
        is("status", P2),
        is("handler", P3),
        is("version", P4),
        is("error_code", P5),
        is("parent", P6),
        is("ended", Expr::Parameter(20)),
        if_given(P9, |since| col("created_at").at_least(since)),
        if_given(P10, |until| col("created_at").less(until)),
        if_given(P11, |since| col("updated_at").at_least(since).and(has_ended())),
        if_given(P12, |until| col("updated_at").less(until).and(has_ended())),
        if_given(P13, |first| col("id").at_least(first).and(col("id").at_most(P14))),
        if_given(P15, |retried| when(col("retried_as").given(), int(1), int(0)).is(retried)),
        P16.null().or(LABELS.at([col("key"), P16]).first("value").is(P17)),
        Expr::Parameter(19).is(0).or(further_labels.is(Expr::Parameter(19))),
        queue.clone().null().or(waiting_tasks.only(col("queue").is(queue)).has_any()),
        throttle.clone().null().or(waiting_tickets.only(col("throttle").is(throttle)).has_any()),
    ];
    conditions.into_iter().fold(runs.backwards(), Range::only)
}

fn walk(index: &str, values: impl IntoIterator<Item = Expr>) -> Range {
    RUNS.by(index).at(values).from([P7]).below([P8])
}

fn by_label() -> Range {
    let label = LABELS.by("labels_by_value").at([SHARED + 1, SHARED + 2].map(Expr::Parameter));
    label.from([P7]).below([P8]).join(RUNS.at([col("run")]))
}

fn by_keys() -> Range {
    RUNS.all().among(SHARED + 1).only(col("key").at_least(P7)).only(col("key").less(P8))
}

/// `runs` takes `own` parameters after the shared ones.
fn list(runs: Range, own: usize) -> Select {
    whole_runs(matching(runs).limit(Expr::Parameter(SHARED + own + 1)))
}

fn count(runs: Range) -> Select {
    matching(runs).select("status error_code").grouped([Total::Count])
}

statements! {
    LIST_BY_NAMESPACE = list(walk("runs_by_namespace", [P1]), 0);
    COUNT_BY_NAMESPACE = count(walk("runs_by_namespace", [P1]));
    LIST_BY_STATUS = list(walk("runs_by_status", [P1, P2]), 0);
    COUNT_BY_STATUS = count(walk("runs_by_status", [P1, P2]));
    LIST_BY_HANDLER = list(walk("runs_by_handler", [P1, P3]), 0);
    COUNT_BY_HANDLER = count(walk("runs_by_handler", [P1, P3]));
    LIST_BY_OPEN_VERSION = list(walk("runs_open", [P1, P3, P4]), 0);
    COUNT_BY_OPEN_VERSION = count(walk("runs_open", [P1, P3, P4]));
    LIST_BY_ERROR = list(walk("runs_by_error", [P1, P5]), 0);
    COUNT_BY_ERROR = count(walk("runs_by_error", [P1, P5]));
    LIST_BY_PARENT = list(walk("runs_by_parent", [P6]), 0);
    COUNT_BY_PARENT = count(walk("runs_by_parent", [P6]));
    LIST_BY_RETRY = list(walk("runs_by_retry", [P1, P15.is(1)]), 0);
    COUNT_BY_RETRY = count(walk("runs_by_retry", [P1, P15.is(1)]));
    LIST_BY_LABEL = list(by_label(), 2);
    COUNT_BY_LABEL = count(by_label());
    LIST_BY_KEYS = list(by_keys(), 1);
    COUNT_BY_KEYS = count(by_keys());
}

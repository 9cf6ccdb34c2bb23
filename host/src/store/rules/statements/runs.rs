//! The statements for a run's row, labels, facts and usage.

use super::{shrink, statements};
use crate::model::rows::HIDDEN;
use crate::store::schema::*;
use crate::store::statement::value::OWNED;
use crate::store::statement::*;

/// Selects what [`columns::run`](crate::store::rules::columns::run) reads.
pub(super) fn whole_runs(runs: Range) -> Select {
    runs.select(
        "key namespace id handler version created_at status due_at generation revision token last_seq updated_at
         unread_events unread_bytes error",
    )
    .and_value(LABELS.at([col("key")]).object("name", "value", false))
    .and_value(FACTS.at([col("key")]).object("name", "value", true))
    .and_value(USAGE.at([col("key")]).object("metric", "amount", false))
    .and(
        "replay_from slot parent parent_id depth concurrency_key concurrency_limit kept_from host priority start_at
         place retry_of first_id retried_as",
    )
}

fn run() -> Range {
    RUNS.at([P1])
}

fn with_id(namespace: Expr, id: Expr) -> Range {
    RUNS.by("runs_by_id").at([namespace, id])
}

fn raise(column: &'static str, amount: impl Into<Expr>) -> (&'static str, Expr) {
    (column, col(column).plus(amount))
}

/// Makes the runs of a host that is gone due. The new generation keeps that host from writing to them, should it
/// return.
fn free(owned: Range) -> Form {
    owned.set([("due_at", int(0)), raise("generation", 1)])
}

/// The runs of one handler and one priority, which are `P1` to `P3`.
fn level(index: &str) -> Range {
    RUNS.by(index).at([P1, P2, P3])
}

statements! {
    RUN_TAKEN = Form::Value(when(run().has_any().or(with_id(P2, P3).has_any()), int(0), NULL));
    ID_TAKEN = with_id(P1, P2).find();
    CHECK_RUN = run().only(col("generation").is(P2)).only(if_given(P3, |revision| col("revision").is(revision)))
        .select("last_seq");
    IN_OTHER_STATUS = run().only(col("status").differs(P2)).find();
    ADD_RUN = RUNS
        .add(
            "key namespace id handler version status due_at generation token last_seq created_at updated_at
             unread_events unread_bytes error_code error ended parent parent_id depth concurrency_key concurrency_limit
             slot host priority start_at place retry_of first_id",
        )
        .with([("revision", int(0)), ("replay_from", int(1)), ("kept_from", int(1))]);
    ADVANCE_RUN = run().set([
        raise("generation", P2),
        raise("revision", P3),
        ("token", P4.otherwise(col("token"))),
        ("last_seq", P5),
        ("updated_at", col("updated_at").max(P6)),
        raise("unread_events", P7),
        raise("unread_bytes", P8),
        ("host", P9.otherwise(col("host"))),
    ]);
    SET_STATUS = run().set([("status", P2), ("due_at", P3), ("error_code", P4), ("error", P5)]);
    RENAME_RUN = run().set([("namespace", P2), ("id", P3), raise("generation", 1)]);
    SET_ENDED = run().set([("ended", int(1))]);
    SET_VERSION = run().set([("version", P2)]);
    SET_REPLAY_FROM = run().set([("replay_from", P2)]);
    SET_SLOT = run().set([("slot", P2)]);
    SET_PLACE = run().set([("place", P2)]);
    SET_RETRIED = run().set([("retried_as", P2), raise("revision", 1)]);
    FREE_RUNS_OF_HOST = free(RUNS.by("runs_by_host").at([P1]));
    FREE_RUNS_OF_LEVEL = free(RUNS.by("runs_by_due").at([P1, P2, P3, int(OWNED)]));

    SLOT_TAKEN = RUNS.by("runs_by_slot")
        .at([P3.otherwise(run().first("namespace")), P4.otherwise(run().first("concurrency_key")), P2])
        .find();
    HELD_SLOTS = RUNS.by("runs_by_slot").at([P1, P2]).from([int(0)]).select("slot");
    FIRST_QUEUED = RUNS.by("runs_queued").at([P1, P2]).limit(1).select("key");

    ADD_LABEL = LABELS.add("run name value");
    SET_LABEL = LABELS.add("run name value").or_replace();
    UNSET_LABEL = LABELS.at([P1, P2]).delete();
    SET_FACT = FACTS.add("run name value").or_replace();
    UNSET_FACT = FACTS.at([P1, P2]).delete();
    ADD_USAGE = USAGE.add("run metric amount").or_set([raise("amount", P3)]);

    RUN = whole_runs(run());
    FIND_RUN = whole_runs(with_id(P1, P2));
    LAST_RETRY = whole_runs(RUNS.by("runs_by_first_id").at([P1, P2]).backwards().limit(1));
    ALL_RUNS = whole_runs(RUNS.all().after([P1]).only(col("namespace").differs(text(HIDDEN))).limit(P2));
    OPEN_GENERATION = run().only(col("ended").is(0)).select("generation");
    OPEN_RUNS = RUNS.by("runs_open").at([P1, P2]).after([P3, P4]).only(col("version").differs(P5)).limit(P6)
        .select("version key");
    LAST_RUN_KEY = RUNS.all().from([int(0)]).backwards().limit(1).select("key");
    // A level whose runs are all owned has no time.
    FIRST_DUE = RUNS.by("runs_by_due").only(HANDLERS.at([col("namespace"), col("handler")]).has_any())
        .select("namespace handler priority")
        .and_value(when(col("due_at").less(OWNED), col("due_at"), NULL))
        .shaped(Shape::FirstOfEach(3));
    WOKEN_RUNS = level("runs_woken").after([P4, P5]).limit(P6).select("due_at key host");
    DUE_RUNS = level("runs_by_due").after([P4, P5]).below([int(OWNED)]).limit(P6).select("due_at key host");

    PURGE_JOURNAL = JOURNAL.at([P1]).up_to([P2]).delete();
    PURGE_EVENTS = EVENTS.at([P1]).up_to([P2]).delete();
    PURGE_CHILDREN = CHILDREN.by("children_by_seq").at([P1]).up_to([P2]).delete();
    SHRINK_CHILDREN = shrink(CHILDREN.at([P1]), "id");
    DELETE_JOURNAL = JOURNAL.at([P1]).delete();
    DELETE_EVENTS = EVENTS.at([P1]).delete();
    DELETE_LABELS = LABELS.at([P1]).delete();
    DELETE_FACTS = FACTS.at([P1]).delete();
    DELETE_USAGE = USAGE.at([P1]).delete();
    DELETE_CHILDREN = CHILDREN.at([P1]).delete();
    DELETE_RUN = run().delete();
}

//! The statements for relays and their backlogs.

use super::{shrink, statements};
use crate::model::rows::HIDDEN;
use crate::store::schema::*;
use crate::store::statement::*;

fn set_aside() -> Range {
    SET_ASIDE.by("set_aside_by_relay").at([P1])
}

fn doubtful() -> Range {
    SET_ASIDE.by("set_aside_doubtful").at([P1])
}

fn retry(set_aside: Range) -> Insert {
    RELAY_RETRIES.add_for(set_aside, [("relay", col("relay")), ("run", col("run")), ("seq", col("seq"))]).or_keep()
}

/// The run `P2`, unless its entry `P3` has been deleted meanwhile. Nothing would remove a row for such an entry.
fn run_with_entry() -> Range {
    RUNS.at([P2]).only(col("kept_from").at_most(P3))
}

/// Ends the rows where `column` reaches the value that it has after the first `count` rows.
fn before_nth(rows: Range, count: Expr, column: &'static str) -> Range {
    rows.clone().below([rows.skip(count).first(column).otherwise(i64::MAX)])
}

/// Among the first `count` retries, one of each run that is not in the backlog.
fn only_retrying(count: Expr) -> Range {
    before_nth(RELAY_RETRIES.at([P1]), count, "run")
        .only(RELAY_RETRIES.at([P1, col("run")]).first("seq").is(col("seq")))
        .only(BACKLOG.at([P1, col("run")]).has_none())
}

/// One statement makes all the counts, so that a run which moves between the backlog and the retries is counted once.
/// It reads only `P3` retries, since it must look at each, and returns the run at which it has stopped.
fn totals() -> Select {
    RELAYS
        .at([P1])
        .select("")
        .and_value(before_nth(BACKLOG.at([P1]), P2, "run").count().plus(only_retrying(P3).count()))
        .and_value(before_nth(set_aside(), P2, "id").count())
        .and_value(RELAY_RETRIES.at([P1]).skip(P3).first("run"))
}

/// Whether the run `P2` has changed since the relay read it up to the entry `P3`, with the status `P4`.
fn changed_run() -> Range {
    let has_changed = col("last_seq").greater(P3).or(col("status").differs(P4));
    RUNS.at([P2]).only(col("namespace").differs(text(HIDDEN))).only(has_changed)
}

statements! {
    PUT_RELAY = RELAYS.add("name every_change").with([("redelivery_mark", int(0))]).or_set([("every_change", P2)]);
    LIST_RELAYS = RELAYS.all().after([text("")]).select("name every_change");
    ADD_TO_BACKLOG = BACKLOG.add("relay run cursor").or_keep();
    MOVE_CURSOR = BACKLOG.at([P1, P2]).set([("cursor", col("cursor").max(P3))]);
    LEAVE_BACKLOG = BACKLOG.at([P1, P2]).only(changed_run().has_none()).delete();
    LIST_BACKLOG = BACKLOG.at([P1]).after([P2]).limit(P3).select("run cursor");
    RELAY_TOTALS = totals();
    MORE_RETRYING = only_retrying(P2).from([P3]).select("relay").grouped([Total::Count]);

    ADD_SET_ASIDE = SET_ASIDE.add("relay run seq doubtful refusal").for_each(run_with_entry()).or_keep();
    ADD_RETRY = RELAY_RETRIES.add("relay run seq").for_each(run_with_entry()).or_keep();
    FINISH_RETRY = RELAY_RETRIES.at([P1, P2, P3]).delete();
    LIST_RETRIES = RELAY_RETRIES.at([P1]).after([P2, P3]).limit(P4).select("run seq");
    LATEST_SET_ASIDE = set_aside().backwards().limit(P2).select("refusal");
    DOUBTFUL = doubtful().select("refusal");
    CONFIRM_DOUBTFUL = doubtful().set([("doubtful", int(0))]);
    RETRY_DOUBTFUL = retry(doubtful());
    DELETE_DOUBTFUL = doubtful().delete();

    REDELIVERY_MARK = RELAYS.at([P1]).select("redelivery_mark");
    RAISE_REDELIVERY_MARK = RELAYS.at([P1]).set([("redelivery_mark", col("redelivery_mark").plus(1))]);
    NEWEST_SET_ASIDE = set_aside().backwards().limit(1).select("id");
    SET_ASIDE_IDS = set_aside().after([P2]).up_to([P3]).limit(P4).select("id");
    RETRY_SET_ASIDE = retry(set_aside().after([P2]).up_to([P3]));
    DELETE_RETRIED_SET_ASIDE = set_aside().after([P2]).up_to([P3])
        .only(RELAY_RETRIES.at([P1, col("run"), col("seq")]).has_any())
        .delete();

    TRIM_SET_ASIDE = SET_ASIDE.by("set_aside_by_run").at([P1, P2]).below([P3]).delete();
    TRIM_RETRIES = RELAY_RETRIES.at([P1, P2]).below([P3]).delete();
    SHRINK_BACKLOG = shrink(BACKLOG.at([P1]), "run");
    SHRINK_RETRIES = shrink(RELAY_RETRIES.at([P1]), "run");
    SHRINK_SET_ASIDE = shrink(set_aside(), "id");
    DELETE_BACKLOG = BACKLOG.at([P1]).delete();
    DELETE_RETRIES = RELAY_RETRIES.at([P1]).delete();
    DELETE_SET_ASIDE = set_aside().delete();
    DELETE_RELAY = RELAYS.at([P1]).delete();
}

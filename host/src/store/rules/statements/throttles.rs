//! The statements for throttles, their lines and their tickets.

use super::statements;
use crate::model::throttle::Taker;
use crate::model::throttle::TicketState::{self, Aside, Granted, Started, Waiting};
use crate::store::schema::*;
use crate::store::statement::*;

/// What `calls::throttles::ticket` reads.
const WHOLE_TICKET: &str =
    "run operation throttle throttle_key state taker priority queued_at granted_at misses yields_until";

impl From<TicketState> for Expr {
    fn from(state: TicketState) -> Self {
        int(state as i64)
    }
}

fn add_throttle() -> Insert {
    THROTTLES.add("namespace name rate_count rate_per_ms concurrency updated_at")
}

fn ticket() -> Range {
    TICKETS.at([P1, P2])
}

fn aside() -> Range {
    TICKETS.by("tickets_by_state").at([P1, Aside.into()])
}

fn line() -> Range {
    THROTTLE_LINES.at([P1, P2, P3])
}

fn in_line(state: TicketState) -> Range {
    TICKETS.by("tickets_by_line").at([P1, P2, state.into(), P3])
}

/// Adds news for the lines of some tickets. Its time is `P2`.
fn news_of(tickets: Range) -> Insert {
    let line = ["namespace", "throttle", "throttle_key"].map(|column| (column, col(column)));
    THROTTLE_NEWS.add_for(tickets, line).with([("added_at", P2)]).distinct()
}

/// The state of a ticket that goes back to its line. The run may have been paused or blocked since the claim.
fn returned() -> Expr {
    let is_halted = col("status").is(text("paused")).or(col("status").is(text("blocked")));
    when(RUNS.at([P1]).only(is_halted).has_any(), Aside.into(), Waiting.into())
}

/// The new revision keeps an owner from parking before it has seen the ticket.
fn wake() -> Form {
    let is_due_later = col("status").is(text("waiting")).and(col("due_at").null().or(col("due_at").greater(P2)));
    RUNS.at([P1]).set([("revision", col("revision").plus(1)), ("due_at", when(is_due_later, P2, col("due_at")))])
}

statements! {
    PUT_THROTTLE = add_throttle().or_replace();
    ADD_THROTTLE = add_throttle().or_keep();
    REPLACE_THROTTLE = THROTTLES.at([P1, P2]).only(col("updated_at").is(P7))
        .set([("rate_count", P3), ("rate_per_ms", P4), ("concurrency", P5), ("updated_at", P6)]);
    DELETE_THROTTLE = THROTTLES.at([P1, P2]).delete();
    THROTTLE = THROTTLES.at([P1, P2]).select("rate_count rate_per_ms concurrency updated_at");
    THROTTLE_NAMES = THROTTLES.all().after([P1, P2]).limit(P3).select("namespace name");
    TICKET_TOTALS = TICKETS.by("tickets_by_line").at([P1, P2])
        .select("state").grouped([Total::Count, Total::Least("queued_at")]);

    ADD_TICKET = TICKETS.add("run operation throttle throttle_key taker queued_at")
        .for_each(RUNS.at([P1]))
        .with([("namespace", col("namespace")), ("priority", col("priority")), ("state", Waiting.into())])
        .with(["granted_at", "misses", "yields_until"].map(|column| (column, int(0))));
    DELETE_TICKET = ticket().delete();
    DELETE_TICKETS = TICKETS.at([P1]).delete();
    SET_TICKETS_ASIDE = TICKETS.at([P1])
        .only(col("taker").is(Taker::OWNER.0.cast_signed()).or(col("state").differs(Started)))
        .set([("state", Aside.into())]);
    REJOIN_TICKETS = aside().set([("state", Waiting.into())]);
    CHECK_TICKET = ticket().only(col("state").is(P3)).only(if_given(P4, |time| col("queued_at").is(time))).find();
    GRANT_TICKET = ticket().set([("state", Granted.into()), ("granted_at", P3)]);
    START_TICKET = ticket().set([("state", Started.into())]);
    REVOKE_TICKET = ticket().set([("state", P3), ("misses", col("misses").plus(1)), ("yields_until", P4)]);
    RETURN_TICKET = ticket().set([("state", returned())]);
    WAKE_FOR_TICKET = wake();

    LIST_TICKETS = TICKETS.at([P1]).from([P2]).limit(P3).select(WHOLE_TICKET);
    TICKETS_FOR_OWNER = TICKETS.by("tickets_by_state").at([P1]).from([Aside.into()]).up_to([Granted.into()])
        .select(WHOLE_TICKET).shaped(Shape::Snapshot);
    GRANTED_TICKETS = in_line(Granted).select(WHOLE_TICKET);
    COUNT_STARTED_TICKETS = Form::Value(in_line(Started).count());
    WAITING_TICKETS = in_line(Waiting).from([P4]).limit(P5).select(WHOLE_TICKET);

    NEWS_OF_THROTTLE = THROTTLE_NEWS.add("namespace throttle added_at");
    NEWS_OF_TICKET = news_of(TICKETS.at([P1, P3]));
    NEWS_OF_TICKETS = news_of(TICKETS.at([P1]));
    NEWS_OF_TICKETS_ASIDE = news_of(aside());
    LIST_NEWS = THROTTLE_NEWS.all().after([int(0)]).limit(P1).select("id namespace throttle throttle_key added_at");
    FORGET_NEWS = THROTTLE_NEWS.at([P1]).delete();

    LINE = line().select("token granted last_slot_us last_start_us");
    // A commit has locked only its runs.
    CHECK_LINE = line().only(if_given(P4, |token| col("token").is(token))).locked(Lock::Exclusive).find();
    ADD_LINE = THROTTLE_LINES.add("namespace throttle throttle_key token granted last_slot_us last_start_us due_at");
    UPDATE_LINE = line().set([
        ("token", P4),
        ("granted", P5),
        ("last_slot_us", P6),
        ("last_start_us", P7),
        ("due_at", P8),
    ]);
    DELETE_LINE = line().delete();
    LINE_KEYS = THROTTLE_LINES.at([P1, P2]).from([P3]).limit(P4).select("throttle_key");
    DUE_LINES = THROTTLE_LINES.by("throttle_lines_by_due").from([int(0)]).limit(P1)
        .select("namespace throttle throttle_key due_at");
}

//! The statements for throttles, their lines and their tickets. `TicketState` names the numbers in `state`.

use super::{Sql, statements};

/// Builds a query whose rows `calls::throttles::ticket` reads.
macro_rules! select_tickets {
    ($($rest:expr),+) => {
        concat!(
            "SELECT run, operation, throttle, throttle_key, state, taker, priority, queued_at, granted_at, misses,
                    yields_until FROM tickets ",
            $($rest),+
        )
    };
}

/// Builds a statement that adds news for the lines of some tickets. Its time is the second parameter.
///
/// Without the `||`, `tickets_by_line` would give the rows in order, and PostgreSQL might read all of it for that.
macro_rules! add_news {
    ($($rest:expr),+) => {
        concat!(
            "INSERT INTO throttle_news (namespace, throttle, throttle_key, added_at)
             SELECT DISTINCT namespace || '', throttle, throttle_key, CAST($2 AS bigint) FROM tickets ",
            $($rest),+
        )
    };
}

statements! {
    PUT_THROTTLE = "INSERT INTO throttles VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (namespace, name)
                    DO UPDATE SET (rate_count, rate_per_ms, concurrency, updated_at) = ($3, $4, $5, $6)";
    DELETE_THROTTLE = "DELETE FROM throttles WHERE namespace = $1 AND name = $2";
    THROTTLE = "SELECT rate_count, rate_per_ms, concurrency, updated_at FROM throttles WHERE namespace = $1 AND name = $2";
    THROTTLE_NAMES = "SELECT namespace, name FROM throttles WHERE (namespace, name) > ($1, $2)
                      ORDER BY namespace, name LIMIT $3";
    TICKET_TOTALS = {
        sqlite: "SELECT state, count(*), min(queued_at) FROM tickets INDEXED BY tickets_by_line
                 WHERE namespace = $1 AND throttle = $2 GROUP BY state",
        postgres: "SELECT state, count(*), min(queued_at) FROM tickets WHERE namespace = $1 AND throttle = $2 GROUP BY state",
    };

    ADD_TICKET = "INSERT INTO tickets (run, operation, namespace, throttle, throttle_key, state, taker, priority, queued_at)
                  SELECT key, $2, namespace, $3, $4, 0, $5, priority, $6 FROM runs WHERE key = $1";
    DELETE_TICKET = "DELETE FROM tickets WHERE run = $1 AND operation = $2";
    DELETE_TICKETS = "DELETE FROM tickets WHERE run = $1";
    SET_TICKETS_ASIDE = "UPDATE tickets SET state = 1 WHERE run = $1 AND (taker = 0 OR state + 0 != 3)";
    // PostgreSQL's `tickets_by_state` is on `run + 0` and `state * 1`.
    REJOIN_TICKETS = {
        sqlite: "UPDATE tickets INDEXED BY tickets_by_state SET state = 0 WHERE run = $1 AND state = 1",
        postgres: "UPDATE tickets SET state = 0 WHERE run + 0 = $1 AND state * 1 = 1",
    };
    CHECK_TICKET = "SELECT state * 0 FROM tickets WHERE run = $1 AND operation = $2 AND state + 0 = $3
                    AND queued_at = coalesce($4, queued_at)";
    GRANT_TICKET = "UPDATE tickets SET state = 2, granted_at = $3 WHERE run = $1 AND operation = $2";
    START_TICKET = "UPDATE tickets SET state = 3 WHERE run = $1 AND operation = $2";
    REVOKE_TICKET = "UPDATE tickets SET state = $3, misses = misses + 1, yields_until = $4 WHERE run = $1 AND operation = $2";
    // The run may have been paused or blocked since the claim.
    RETURN_TICKET = "UPDATE tickets
                     SET state = (SELECT CASE WHEN status IN ('paused', 'blocked') THEN 1 ELSE 0 END FROM runs WHERE key = $1)
                     WHERE run = $1 AND operation = $2";
    // The new revision keeps an owner from parking before it has seen the ticket.
    WAKE_FOR_TICKET = "UPDATE runs SET revision = revision + 1,
                           due_at = CASE WHEN status = 'waiting' AND (due_at IS NULL OR due_at > $2) THEN $2 ELSE due_at END
                       WHERE key = $1";

    TICKETS = {
        sqlite: select_tickets!("WHERE run = $1 AND operation >= $2 ORDER BY operation LIMIT $3"),
        postgres: select_tickets!("WHERE run = $1 AND operation >= $2 ORDER BY operation LIMIT $3"),
    };
    TICKETS_FOR_OWNER = {
        sqlite: select_tickets!("INDEXED BY tickets_by_state WHERE run = $1 AND state BETWEEN 1 AND 2"),
        postgres: select_tickets!("WHERE run + 0 = $1 AND state * 1 BETWEEN 1 AND 2"),
    };
    GRANTED_TICKETS = {
        sqlite: select_tickets!(
            "INDEXED BY tickets_by_line WHERE namespace = $1 AND throttle = $2 AND state = 2 AND throttle_key = $3"
        ),
        postgres: select_tickets!("WHERE namespace = $1 AND throttle = $2 AND state = 2 AND throttle_key = $3"),
    };
    COUNT_STARTED_TICKETS = {
        sqlite: "SELECT count(*) FROM tickets INDEXED BY tickets_by_line
                 WHERE namespace = $1 AND throttle = $2 AND state = 3 AND throttle_key = $3",
        postgres: "SELECT count(*) FROM tickets WHERE namespace = $1 AND throttle = $2 AND state = 3 AND throttle_key = $3",
    };
    WAITING_TICKETS = {
        sqlite: select_tickets!(
            "INDEXED BY tickets_by_line WHERE namespace = $1 AND throttle = $2 AND state = 0 AND throttle_key = $3
             AND taker >= $4 ORDER BY taker, priority DESC, queued_at, run, operation LIMIT $5"
        ),
        postgres: select_tickets!(
            "WHERE namespace = $1 AND throttle = $2 AND state = 0 AND throttle_key = $3
             AND taker >= $4 ORDER BY taker, priority DESC, queued_at, run * 1, operation * 1 LIMIT $5"
        ),
    };

    NEWS_OF_THROTTLE = "INSERT INTO throttle_news (namespace, throttle, added_at) VALUES ($1, $2, $3)";
    NEWS_OF_TICKET = {
        sqlite: add_news!("WHERE run = $1 AND operation = $3"),
        postgres: add_news!("WHERE run = $1 AND operation = $3"),
    };
    NEWS_OF_TICKETS = {
        sqlite: add_news!("WHERE run = $1"),
        postgres: add_news!("WHERE run = $1"),
    };
    NEWS_OF_TICKETS_ASIDE = {
        sqlite: add_news!("INDEXED BY tickets_by_state WHERE run = $1 AND state = 1"),
        postgres: add_news!("WHERE run + 0 = $1 AND state * 1 = 1"),
    };
    THROTTLE_NEWS = "SELECT id, namespace, throttle, throttle_key, added_at FROM throttle_news WHERE id > 0 ORDER BY id LIMIT $1";
    FORGET_NEWS = "DELETE FROM throttle_news WHERE id = $1";

    LINE = "SELECT token, granted, last_slot_us, last_start_us FROM throttle_lines
            WHERE namespace = $1 AND throttle = $2 AND throttle_key = $3";
    // A commit on PostgreSQL has locked only its runs.
    CHECK_LINE = {
        sqlite: "SELECT granted * 0 FROM throttle_lines
                 WHERE namespace = $1 AND throttle = $2 AND throttle_key = $3 AND token = coalesce($4, token)",
        postgres: "SELECT granted * 0 FROM throttle_lines
                   WHERE namespace = $1 AND throttle = $2 AND throttle_key = $3 AND token = coalesce($4, token) FOR UPDATE",
    };
    ADD_LINE = "INSERT INTO throttle_lines VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
    UPDATE_LINE = "UPDATE throttle_lines SET (token, granted, last_slot_us, last_start_us, due_at) = ($4, $5, $6, $7, $8)
                   WHERE namespace = $1 AND throttle = $2 AND throttle_key = $3";
    DELETE_LINE = "DELETE FROM throttle_lines WHERE namespace = $1 AND throttle = $2 AND throttle_key = $3";
    LINE_KEYS = "SELECT throttle_key FROM throttle_lines WHERE namespace = $1 AND throttle = $2 AND throttle_key >= $3
                 ORDER BY throttle_key LIMIT $4";
    DUE_LINES = {
        sqlite: "SELECT namespace, throttle, throttle_key, due_at FROM throttle_lines INDEXED BY throttle_lines_by_due
                 WHERE due_at >= 0 ORDER BY due_at LIMIT $1",
        postgres: "SELECT namespace, throttle, throttle_key, due_at FROM throttle_lines
                   WHERE due_at >= 0 ORDER BY due_at LIMIT $1",
    };
}

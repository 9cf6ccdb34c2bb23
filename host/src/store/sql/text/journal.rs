//! The statements for a run's segments, waits and events.

use super::{Sql, statements};

statements! {
    SET_KEPT_FROM = "UPDATE runs SET kept_from = max(kept_from, $2) WHERE key = $1";
    TRIM_CHILD = "DELETE FROM children WHERE run = $1 AND id = $2 AND seq + 0 < $3";
    // An ask stays for as long as its answer does.
    TRIM_EVENTS = "DELETE FROM events WHERE run = $1 AND seq < $2 AND consumed = 1 AND (ask = 0 OR answer < $2)";
    // A segment is spared if an event or a child points into it. So is the first, which has no segment before it.
    TRIM_JOURNAL = "DELETE FROM journal WHERE run = $1 AND last_seq < $2
                    AND (SELECT max(last_seq) FROM journal earlier WHERE run = $1 AND last_seq < journal.last_seq)
                    >= max(
                        (SELECT coalesce(max(seq), 0) FROM events WHERE run = $1 AND seq <= last_seq),
                        (SELECT coalesce(max(seq), 0) FROM children WHERE run = $1 AND seq <= last_seq))";

    ADD_SEGMENT = "INSERT INTO journal VALUES ($1, $2, $3)";
    SEGMENTS = {
        sqlite: "SELECT last_seq, entries FROM journal WHERE run = $1 AND last_seq > $2 ORDER BY last_seq LIMIT $3",
        postgres: "SELECT * FROM (
                       SELECT *, sum(length(entries)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS held
                       FROM (SELECT last_seq, entries FROM journal
                             WHERE run = $1 AND last_seq > $2 ORDER BY last_seq LIMIT $3) found
                   ) weighed WHERE held IS NULL OR held < $4",
    };

    OPEN_WAIT = "INSERT INTO waits VALUES ($1, $2, $3, $4, $5, $6, $7, NULL, NULL) ON CONFLICT (run, operation)
                 DO UPDATE SET (kind, name, type, deadline, prompt, reply) = ($3, $4, $5, $6, $7, NULL)";
    CLOSE_WAIT = {
        sqlite: "DELETE FROM waits INDEXED BY waits_by_run WHERE run = $1 AND operation = $2",
        postgres: "DELETE FROM waits WHERE run = $1 AND operation = $2",
    };
    CLOSE_WAITS = "DELETE FROM waits WHERE run = $1";
    WAITS = {
        sqlite: "SELECT operation, kind, name, type, deadline, prompt FROM waits INDEXED BY waits_by_run
                 WHERE run = $1 ORDER BY operation LIMIT $2",
        postgres: "SELECT operation, kind, name, type, deadline, prompt FROM waits WHERE run = $1
                   ORDER BY operation LIMIT $2",
    };
    WAIT = {
        sqlite: "SELECT operation, kind, name, type, deadline, NULL FROM waits INDEXED BY waits_by_run
                 WHERE run = $1 AND operation = $2",
        postgres: "SELECT operation, kind, name, type, deadline, NULL FROM waits WHERE run = $1 AND operation = $2",
    };
    WAITS_OF_TYPE = {
        sqlite: "SELECT operation, kind, name, type, deadline, NULL FROM waits INDEXED BY waits_by_type
                 WHERE run = $1 AND type = $2 ORDER BY operation LIMIT $3",
        postgres: "SELECT operation, kind, name, type, deadline, NULL FROM waits WHERE run = $1 AND type = $2
                   ORDER BY operation LIMIT $3",
    };
    PROMPTS = {
        sqlite: "SELECT operation, kind, name, type, deadline, prompt, run FROM waits INDEXED BY waits_asking
                 CROSS JOIN runs ON key = run
                 WHERE prompt IS NOT NULL AND (run, operation) > ($1, $2) AND run <= $3 AND namespace = $4
                 AND (type = $5 OR $5 IS NULL) AND (handler = $6 OR $6 IS NULL)
                 ORDER BY run, operation LIMIT $7",
        postgres: "SELECT * FROM (
                       SELECT *, sum(length(prompt)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS held
                       FROM (SELECT operation, kind, name, type, deadline, prompt, run FROM waits
                             JOIN LATERAL (SELECT * FROM runs WHERE key = run OFFSET 0) runs ON true
                             WHERE prompt IS NOT NULL AND (run, operation) > ($1, $2) AND run <= $3 AND namespace = $4
                             AND (type = $5 OR $5 IS NULL) AND (handler = $6 OR $6 IS NULL)
                             ORDER BY run, operation LIMIT $7) found
                   ) weighed WHERE held IS NULL OR held < $8",
    };

    ADD_EVENT = "INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7, 0, $8, NULL)";
    CONSUME_EVENT = "UPDATE events SET consumed = 1 WHERE run = $1 AND seq = $2";
    EVENTS = "SELECT seq, type, bytes, accepted_at, key, wait, consumed, ask, answer FROM events
              WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT $3";
    UNREAD_EVENTS = {
        sqlite: "SELECT seq, type, bytes, accepted_at, key, wait, consumed, ask, answer
                 FROM events INDEXED BY events_unread
                 WHERE run = $1 AND type = $2 AND seq > $3 AND consumed = 0 ORDER BY seq LIMIT $4",
        postgres: "SELECT seq, type, bytes, accepted_at, key, wait, consumed, ask, answer FROM events
                   WHERE run = $1 AND type = $2 AND seq > $3 AND consumed = 0 ORDER BY seq LIMIT $4",
    };
    EVENT_WITH_KEY = {
        sqlite: "SELECT seq, type, bytes, accepted_at, key, wait, consumed, ask, answer
                 FROM events INDEXED BY events_by_key
                 WHERE run = $1 AND key = $2",
        postgres: "SELECT seq, type, bytes, accepted_at, key, wait, consumed, ask, answer FROM events
                   WHERE run = $1 AND key = $2",
    };
    EVENT_TYPES = "SELECT DISTINCT type FROM events WHERE run = $1 AND seq > $2";
}

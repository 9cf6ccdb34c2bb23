//! The statements for relays and their backlogs.

use super::{Sql, statements};

statements! {
    PUT_RELAY = "INSERT INTO relays (name, every_change) VALUES ($1, $2) ON CONFLICT (name)
                 DO UPDATE SET every_change = excluded.every_change";
    RELAYS = "SELECT name, every_change FROM relays WHERE name > '' ORDER BY name";
    ADD_TO_BACKLOG = "INSERT INTO backlog VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    MOVE_CURSOR = "UPDATE backlog SET cursor = max(cursor, $3) WHERE relay = $1 AND run = $2";
    LEAVE_BACKLOG = "DELETE FROM backlog WHERE relay = $1 AND run = $2
                     AND NOT EXISTS (SELECT 1 FROM runs WHERE key = $2 AND namespace != ''
                                     AND (last_seq > $3 OR status != $4))";
    BACKLOG = "SELECT run, cursor FROM backlog WHERE relay = $1 AND run > $2 ORDER BY run LIMIT $3";

    // Each count stops at the row that has $2 rows before it. One statement makes all of them, so that a run which
    // moves between the backlog and the retries is counted once.
    RELAY_TOTALS = "SELECT
        (SELECT count(*) FROM backlog WHERE relay = $1 AND run < coalesce(
            (SELECT run FROM backlog WHERE relay = $1 ORDER BY run LIMIT 1 OFFSET $2), 9223372036854775807))
        + (SELECT count(DISTINCT run) FROM retries WHERE relay = $1 AND run < coalesce(
            (SELECT run FROM retries WHERE relay = $1 ORDER BY run LIMIT 1 OFFSET $2), 9223372036854775807)
            AND (SELECT cursor FROM backlog WHERE relay = $1 AND run = retries.run) IS NULL),
        (SELECT count(*) FROM set_aside WHERE relay = $1 AND id < coalesce(
            (SELECT id FROM set_aside WHERE relay = $1 ORDER BY id LIMIT 1 OFFSET $2), 9223372036854775807))
        FROM relays WHERE name = $1";

    // Neither adds a row for an entry that has been deleted meanwhile, since nothing would remove that row.
    SET_ASIDE = "INSERT INTO set_aside (relay, run, seq, doubtful, refusal)
                 SELECT $1, key, $3, $4, $5 FROM runs WHERE key = $2 AND kept_from <= $3 ON CONFLICT DO NOTHING";
    ADD_RETRY = "INSERT INTO retries SELECT $1, key, $3 FROM runs WHERE key = $2 AND kept_from <= $3
                 ON CONFLICT DO NOTHING";
    FINISH_RETRY = "DELETE FROM retries WHERE relay = $1 AND run = $2 AND seq = $3";
    RETRIES = "SELECT run, seq FROM retries WHERE relay = $1 AND (run, seq) > ($2, $3) ORDER BY run, seq LIMIT $4";
    LATEST_SET_ASIDE = "SELECT refusal FROM set_aside WHERE relay = $1 ORDER BY id DESC LIMIT $2";

    DOUBTFUL = {
        sqlite: "SELECT refusal FROM set_aside INDEXED BY set_aside_doubtful WHERE relay = $1 AND doubtful = 1",
        postgres: "SELECT refusal FROM set_aside WHERE relay = $1 AND doubtful = 1",
    };
    CONFIRM_DOUBTFUL = {
        sqlite: "UPDATE set_aside INDEXED BY set_aside_doubtful SET doubtful = 0 WHERE relay = $1 AND doubtful = 1",
        postgres: "UPDATE set_aside SET doubtful = 0 WHERE relay = $1 AND doubtful = 1",
    };
    RETRY_DOUBTFUL = {
        sqlite: "INSERT INTO retries SELECT relay, run, seq FROM set_aside INDEXED BY set_aside_doubtful
                 WHERE relay = $1 AND doubtful = 1 ON CONFLICT DO NOTHING",
        postgres: "INSERT INTO retries SELECT relay, run, seq FROM set_aside WHERE relay = $1 AND doubtful = 1
                   ON CONFLICT DO NOTHING",
    };
    DELETE_DOUBTFUL = {
        sqlite: "DELETE FROM set_aside INDEXED BY set_aside_doubtful WHERE relay = $1 AND doubtful = 1",
        postgres: "DELETE FROM set_aside WHERE relay = $1 AND doubtful = 1",
    };

    REDELIVERY_MARK = "SELECT redelivery_mark FROM relays WHERE name = $1";
    RAISE_REDELIVERY_MARK = "UPDATE relays SET redelivery_mark = redelivery_mark + 1 WHERE name = $1";
    NEWEST_SET_ASIDE = "SELECT id FROM set_aside WHERE relay = $1 ORDER BY id DESC LIMIT 1";
    SET_ASIDE_IDS = "SELECT id FROM set_aside WHERE relay = $1 AND id > $2 AND id <= $3 ORDER BY id LIMIT $4";
    RETRY_SET_ASIDE = "INSERT INTO retries SELECT relay, run, seq FROM set_aside
                       WHERE relay = $1 AND id > $2 AND id <= $3 ON CONFLICT DO NOTHING";
    DELETE_RETRIED_SET_ASIDE = "DELETE FROM set_aside WHERE relay = $1 AND id > $2 AND id <= $3
                                AND (SELECT 1 FROM retries
                                     WHERE (relay, run, seq) = ($1, set_aside.run, set_aside.seq)) = 1";

    TRIM_SET_ASIDE = "DELETE FROM set_aside WHERE relay = $1 AND run = $2 AND seq < $3";
    TRIM_RETRIES = "DELETE FROM retries WHERE relay = $1 AND run = $2 AND seq < $3";
    DELETE_BACKLOG = "DELETE FROM backlog WHERE relay = $1";
    DELETE_RETRIES = "DELETE FROM retries WHERE relay = $1";
    DELETE_SET_ASIDE = "DELETE FROM set_aside WHERE relay = $1";
    DELETE_RELAY = "DELETE FROM relays WHERE name = $1";
}

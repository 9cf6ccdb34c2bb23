//! The statements for the answers to asks, the runs that wait for those, and the replies that they get.

use super::{Sql, statements};

statements! {
    ANSWER_EVENT = "UPDATE events SET answer = $3 WHERE run = $1 AND seq = $2";
    ADD_ASKER = "INSERT INTO askers VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    ASKERS = "SELECT event, asker, operation FROM askers WHERE run = $1 AND event >= $2 AND event <= $3
              ORDER BY event, asker, operation LIMIT $4";
    FORGET_ASKER = "DELETE FROM askers WHERE run = $1 AND event = $2 AND asker = $3 AND operation = $4";
    DELETE_ASKERS = "DELETE FROM askers WHERE run = $1";
    REPLY_TO_ASKERS = "INSERT INTO chores (run, cancel, added_at, ask) SELECT run, 0, $3, event FROM askers
                       WHERE run = $1 AND event = $2 LIMIT 1";
    REPLY_TO_ALL_ASKERS = "INSERT INTO chores (run, cancel, added_at, ask) SELECT run, 0, $2, 0 FROM askers
                           WHERE run = $1 LIMIT 1";
    LACKS_REPLY = {
        sqlite: "SELECT 1 FROM waits INDEXED BY waits_by_run WHERE run = $1 AND operation = $2 AND reply IS NULL",
        postgres: "SELECT 1 FROM waits WHERE run = $1 AND operation = $2 AND reply IS NULL",
    };
    MARK_REPLIED = {
        sqlite: "UPDATE waits INDEXED BY waits_by_run SET reply = $3, replied_at = $4
                 WHERE run = $1 AND operation = $2 AND reply IS NULL",
        postgres: "UPDATE waits SET reply = $3, replied_at = $4 WHERE run = $1 AND operation = $2 AND reply IS NULL",
    };
    REPLIES = {
        sqlite: "SELECT operation, reply, replied_at FROM waits INDEXED BY waits_replied WHERE run = $1 AND reply > $2",
        postgres: "SELECT operation, reply, replied_at FROM waits WHERE run = $1 AND reply > $2",
    };
}

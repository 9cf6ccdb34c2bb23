//! The statements for relays and their backlogs.

use super::{Sql, statements};

statements! {
    PUT_RELAY = "INSERT INTO relays VALUES ($1, $2) ON CONFLICT (name)
                 DO UPDATE SET every_change = excluded.every_change";
    RELAYS = "SELECT name, every_change FROM relays WHERE name > '' ORDER BY name";
    ADD_TO_BACKLOG = "INSERT INTO backlog VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    MOVE_CURSOR = "UPDATE backlog SET cursor = max(cursor, $3) WHERE relay = $1 AND run = $2";
    LEAVE_BACKLOG = "DELETE FROM backlog WHERE relay = $1 AND run = $2
                     AND NOT EXISTS (SELECT 1 FROM runs WHERE key = $2 AND (last_seq > $3 OR status != $4))";
    BACKLOG = "SELECT run, cursor FROM backlog WHERE relay = $1 AND run > $2 ORDER BY run LIMIT $3";
    COUNT_BACKLOG = "SELECT count(*) FROM backlog WHERE relay = $1";
    SET_ASIDE = "INSERT INTO set_aside (relay, refusal) VALUES ($1, $2)";
    COUNT_SET_ASIDE = "SELECT count(*) FROM set_aside WHERE relay = $1";
    LATEST_SET_ASIDE = "SELECT refusal FROM set_aside WHERE relay = $1 ORDER BY id DESC LIMIT $2";
    DELETE_BACKLOG = "DELETE FROM backlog WHERE relay = $1";
    DELETE_SET_ASIDE = "DELETE FROM set_aside WHERE relay = $1";
    DELETE_RELAY = "DELETE FROM relays WHERE name = $1";
}

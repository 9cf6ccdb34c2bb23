//! The statements for schedules.

use super::{Sql, statements};

statements! {
    ADD_SCHEDULE = "INSERT INTO schedules VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    CHANGE_SCHEDULE = "UPDATE schedules SET revision = $3, due_at = $4, schedule = $5 WHERE namespace = $1
                       AND name = $2 AND revision + 1 = $3";
    SCHEDULE = "SELECT namespace, name, revision, schedule FROM schedules WHERE namespace = $1 AND name = $2";
    SCHEDULES = "SELECT namespace, name, revision, schedule FROM schedules WHERE namespace = $1 AND name > $2
                 ORDER BY name LIMIT $3";
    ALL_SCHEDULES = "SELECT namespace, name, revision, schedule FROM schedules WHERE (namespace, name) > ($1, $2)
                     ORDER BY namespace, name LIMIT $3";
    DUE_SCHEDULES = "SELECT namespace, name, revision, schedule FROM schedules WHERE due_at >= 0
                     ORDER BY due_at LIMIT $1";
    DELETE_SCHEDULE = "DELETE FROM schedules WHERE namespace = $1 AND name = $2";
}

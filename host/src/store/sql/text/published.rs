//! The statements for what a run shows to others beside its journal: its state and its chunks.

use super::{Sql, statements};

statements! {
    SET_STATE_VALUE = "INSERT INTO state VALUES ($1, $2, $3) ON CONFLICT (run, key) DO UPDATE SET value = excluded.value";
    UNSET_STATE_VALUE = "DELETE FROM state WHERE run = $1 AND key = $2";
    STATE_VALUES = "SELECT key, value FROM state WHERE run = $1";
    DELETE_STATE_VALUES = "DELETE FROM state WHERE run = $1";

    ADD_CHUNKS = "INSERT INTO chunks VALUES ($1, $2, $3)";
    CHUNKS = {
        sqlite: "SELECT place, items FROM chunks WHERE run = $1 AND place > $2 ORDER BY place LIMIT $3",
        postgres: "SELECT * FROM (
                       SELECT *, sum(length(items)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS held
                       FROM (SELECT place, items FROM chunks WHERE run = $1 AND place > $2 ORDER BY place LIMIT $3) found
                   ) weighed WHERE held IS NULL OR held < $4",
    };
    DELETE_CHUNKS = "DELETE FROM chunks WHERE run = $1 AND place < $2";
}

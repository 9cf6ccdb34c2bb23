//! The statements for children, chores and hooks.

use super::{Sql, statements};

statements! {
    PUT_CHILD = "INSERT INTO children VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (run, id)
                 DO UPDATE SET (key, detached, seq, ended_at) = ($3, $4, $5, $6)";
    CHILD = "SELECT id, key, seq, ended_at FROM children WHERE run = $1 AND id = $2";
    ENDED_CHILDREN = {
        sqlite: "SELECT id, key, seq, ended_at FROM children INDEXED BY children_by_seq WHERE run = $1 AND seq > $2",
        postgres: "SELECT id, key, seq, ended_at FROM children WHERE run = $1 AND seq > $2",
    };
    CANCEL_CHILD = "INSERT INTO chores (run, cancel, added_at) SELECT key, 1, $3 FROM children
                    WHERE run = $1 AND id = $2 AND seq IS NULL";
    CANCEL_CHILDREN = {
        sqlite: "INSERT INTO chores (run, cancel, added_at) SELECT key, 1, $2 FROM children INDEXED BY children_by_seq
                 WHERE run = $1 AND seq IS NULL AND detached = 0",
        postgres: "INSERT INTO chores (run, cancel, added_at) SELECT key, 1, $2 FROM children
                   WHERE run = $1 AND seq IS NULL AND detached = 0",
    };
    FOLLOW_UP = "INSERT INTO chores (run, cancel, added_at) SELECT key, 0, $2 FROM runs WHERE key = $1
                 AND (parent IS NOT NULL OR concurrency_key IS NOT NULL)";
    ADOPT_CHILD = "UPDATE runs SET parent = $2, parent_id = (SELECT id FROM runs adopter WHERE key = $2) WHERE key = $1";
    CHORES = "SELECT chores.id, run, cancel, added_at, parent, namespace, concurrency_key, ask
              FROM chores LEFT JOIN runs ON key = run WHERE chores.id > $1 ORDER BY chores.id LIMIT $2";
    DELETE_CHORE = "DELETE FROM chores WHERE id = $1";
    // A retry takes over the rows that its source's hooks for one use have left.
    ADD_HOOK = "INSERT INTO hooks VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (digest)
                DO UPDATE SET (run, closed) = ($2, $7)";
    HOOK = "SELECT digest, run, operation, type, key_header, once, closed FROM hooks WHERE digest = $1";
    CLOSE_HOOK = {
        sqlite: "UPDATE hooks INDEXED BY hooks_by_run SET closed = 1 WHERE run = $1 AND operation = $2",
        postgres: "UPDATE hooks SET closed = 1 WHERE run = $1 AND operation = $2",
    };
    END_HOOKS = {
        sqlite: "DELETE FROM hooks INDEXED BY hooks_by_run WHERE run = $1 AND once = 0",
        postgres: "DELETE FROM hooks WHERE run = $1 AND once = 0",
    };
    DELETE_HOOKS = {
        sqlite: "DELETE FROM hooks INDEXED BY hooks_by_run WHERE run = $1",
        postgres: "DELETE FROM hooks WHERE run = $1",
    };
}

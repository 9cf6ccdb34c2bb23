//! The statements for tasks and workers. `TaskState` names the numbers in `state`.

use super::{Sql, statements};

/// Builds a query whose rows `calls::queues::task` reads.
macro_rules! select_tasks {
    ($($rest:expr),+) => {
        concat!(
            "SELECT run, operation, attempt, namespace, queue, name, state, heartbeat_ms, timeout_ms, digest, worker,
                    claimed_by, claimed_at, lease_ends, answer, throttled FROM tasks ",
            $($rest),+
        )
    };
}

/// Builds a query whose rows `calls::queues::offer` reads.
macro_rules! select_offers {
    ($($rest:expr),+) => {
        concat!(
            "SELECT run, operation, attempt, name, (SELECT id FROM runs WHERE key = run), idempotency_key, heartbeat_ms,
                    timeout_ms, queued_at, length(input), CASE WHEN length(input) <= 4096 THEN input END, priority,
                    throttled FROM tasks ",
            $($rest),+
        )
    };
}

statements! {
    ADD_TASK = "INSERT INTO tasks (run, operation, attempt, namespace, queue, name, state, queued_at, heartbeat_ms,
                    timeout_ms, idempotency_key, input, priority, throttled)
                SELECT key, $2, $3, namespace, $4, $5, $11, $6, $7, $8, $9, $10, priority, $12 FROM runs WHERE key = $1";
    // No token fits such a row, and no queue has it.
    COPY_ANSWER = "INSERT INTO tasks (run, operation, attempt, namespace, queue, name, state, queued_at, heartbeat_ms,
                       timeout_ms, idempotency_key, answer, answered_at)
                   VALUES ($1, $2, $3, '', '', '', 3, 0, 0, 0, '', $4, $5)";
    ANSWER_TASK = {
        sqlite: "UPDATE tasks INDEXED BY tasks_by_run SET state = $4, answer = $5, answered_at = $6, input = NULL
                 WHERE run = $1 AND operation = $2 AND attempt = $3",
        postgres: "UPDATE tasks SET state = $4, answer = $5, answered_at = $6, input = NULL
                   WHERE run = $1 AND operation = $2 AND attempt = $3",
    };
    CLOSE_TASK = {
        sqlite: "UPDATE tasks INDEXED BY tasks_by_run SET state = 3, input = NULL
                 WHERE run = $1 AND operation = $2 AND state + 0 < 3",
        postgres: "UPDATE tasks SET state = 3, input = NULL WHERE run = $1 AND operation = $2 AND state + 0 < 3",
    };
    // PostgreSQL's `tasks_by_answer` is on `run + 0` and `operation + 0`.
    CLOSE_TASKS = {
        sqlite: "UPDATE tasks INDEXED BY tasks_by_answer SET state = 3, input = NULL
                 WHERE run = $1 AND answer IS NULL AND state + 0 < 3",
        postgres: "UPDATE tasks SET state = 3, input = NULL WHERE run + 0 = $1 AND answer IS NULL AND state + 0 < 3",
    };
    MOVE_TASKS = {
        sqlite: "UPDATE tasks INDEXED BY tasks_by_answer SET state = $3
                 WHERE run = $1 AND answer IS NULL AND state + 0 = $2",
        postgres: "UPDATE tasks SET state = $3 WHERE run + 0 = $1 AND answer IS NULL AND state + 0 = $2",
    };
    MOVE_TASK = {
        sqlite: "UPDATE tasks INDEXED BY tasks_by_run SET state = $4 WHERE run = $1 AND operation = $2 AND state + 0 = $3",
        postgres: "UPDATE tasks SET state = $4 WHERE run = $1 AND operation = $2 AND state + 0 = $3",
    };
    THROTTLE_TASKS = {
        sqlite: "UPDATE tasks INDEXED BY tasks_by_answer SET state = -1
                 WHERE run = $1 AND answer IS NULL AND throttled = 1 AND state + 0 < 2",
        postgres: "UPDATE tasks SET state = -1 WHERE run + 0 = $1 AND answer IS NULL AND throttled = 1 AND state + 0 < 2",
    };
    PURGE_TASKS = {
        sqlite: "DELETE FROM tasks INDEXED BY tasks_by_answer WHERE run = $1 AND answer <= $2",
        postgres: "DELETE FROM tasks WHERE run + 0 = $1 AND answer <= $2",
    };
    PURGE_UNANSWERED_TASKS = {
        sqlite: "DELETE FROM tasks INDEXED BY tasks_by_answer WHERE run = $1 AND answer IS NULL AND state + 0 = 3",
        postgres: "DELETE FROM tasks WHERE run + 0 = $1 AND answer IS NULL AND state + 0 = 3",
    };
    DELETE_TASKS = "DELETE FROM tasks WHERE run = $1";

    CHECK_LEASE = "SELECT state * 0 FROM tasks WHERE run = $1 AND operation = $2 AND attempt = $3 AND state + 0 = $4
                   AND (digest = $5 OR $5 IS NULL)";
    TAKE_LEASE = "UPDATE tasks SET state = 2, digest = $4, worker = $5, claimed_by = $6, claimed_at = $7, lease_ends = $8
                  WHERE run = $1 AND operation = $2 AND attempt = $3";
    RENEW_LEASE = "UPDATE tasks SET lease_ends = max(lease_ends, $4) WHERE run = $1 AND operation = $2 AND attempt = $3";
    // The run may have been paused since the claim.
    RETURN_LEASE = "UPDATE tasks SET digest = NULL,
                        state = (SELECT CASE WHEN throttled = 1 THEN -1 WHEN status = 'paused' THEN 1 ELSE 0 END
                                 FROM runs WHERE key = $1)
                    WHERE run = $1 AND operation = $2 AND attempt = $3";

    TASK = {
        sqlite: select_tasks!("INDEXED BY tasks_by_run WHERE run = $1 AND operation = $2 AND attempt = $3"),
        postgres: select_tasks!("WHERE run = $1 AND operation = $2 AND attempt = $3"),
    };
    TASK_INPUT = "SELECT input FROM tasks WHERE run = $1 AND operation = $2 AND attempt = $3 AND input IS NOT NULL";
    OPEN_TASKS = {
        sqlite: select_tasks!(
            "INDEXED BY tasks_by_answer WHERE run = $1 AND answer IS NULL AND operation >= $2 AND state + 0 < 3
             ORDER BY answer, operation LIMIT $3"
        ),
        postgres: select_tasks!(
            "WHERE run + 0 = $1 AND answer IS NULL AND operation + 0 >= $2 AND state + 0 < 3
             ORDER BY answer, operation + 0 LIMIT $3"
        ),
    };
    ANSWERS = {
        sqlite: "SELECT operation, attempt, answer, answered_at FROM tasks INDEXED BY tasks_by_answer
                 WHERE run = $1 AND answer > $2 AND answer <= $3 ORDER BY answer",
        postgres: "SELECT operation, attempt, answer, answered_at FROM tasks
                   WHERE run + 0 = $1 AND answer > $2 AND answer <= $3 ORDER BY answer",
    };
    OFFERS = {
        sqlite: select_offers!(
            "INDEXED BY tasks_waiting WHERE namespace = $1 AND queue = $2 AND state = 0
             ORDER BY priority DESC, queued_at, run, operation LIMIT $3"
        ),
        postgres: select_offers!(
            "WHERE namespace = $1 AND queue = $2 AND state = 0 ORDER BY priority DESC, queued_at, run, operation LIMIT $3"
        ),
    };
    // The `+ 0` keeps PostgreSQL from walking `tasks_waiting`, past all the tasks with other names.
    NAMED_OFFERS = {
        sqlite: select_offers!(
            "INDEXED BY tasks_by_name WHERE namespace = $1 AND queue = $2 AND name = $4 AND state = 0
             ORDER BY priority DESC, queued_at, run, operation LIMIT $3"
        ),
        postgres: select_offers!(
            "WHERE namespace = $1 AND queue = $2 AND name = $4 AND state + 0 = 0
             ORDER BY priority DESC, queued_at, run, operation LIMIT $3"
        ),
    };
    LEASES = {
        sqlite: select_tasks!(
            "INDEXED BY tasks_claimed WHERE state = 2 AND (lease_ends, run, operation) > ($1, $2, $3)
             ORDER BY lease_ends, run, operation LIMIT $4"
        ),
        postgres: select_tasks!(
            "WHERE state = 2 AND (lease_ends, run, operation) > ($1, $2, $3) ORDER BY lease_ends, run, operation LIMIT $4"
        ),
    };
    CLAIMED_BLOB = {
        sqlite: "SELECT run FROM tasks INDEXED BY tasks_claimed WHERE state = 2 AND lease_ends > 0
                 AND namespace = $1 AND claimed_by = $2 AND instr(input, $3) > 0 LIMIT 1",
        postgres: "SELECT run FROM tasks WHERE state = 2 AND lease_ends > 0
                   AND namespace = $1 AND claimed_by = $2 AND position($3 IN input) > 0 LIMIT 1",
    };
    WAITING_TOTALS = {
        sqlite: "SELECT namespace, queue, count(*), min(queued_at) FROM tasks INDEXED BY tasks_waiting
                 WHERE state = 0 AND namespace BETWEEN $1 AND $2 GROUP BY namespace, queue",
        postgres: "SELECT namespace, queue, count(*), min(queued_at) FROM tasks
                   WHERE state = 0 AND namespace BETWEEN $1 AND $2 GROUP BY namespace, queue",
    };
    CLAIMED_TOTALS = {
        sqlite: "SELECT namespace, queue, count(*) FROM tasks INDEXED BY tasks_claimed
                 WHERE state = 2 AND lease_ends > 0 AND namespace BETWEEN $1 AND $2 GROUP BY namespace, queue",
        postgres: "SELECT namespace, queue, count(*) FROM tasks
                   WHERE state = 2 AND lease_ends > 0 AND namespace BETWEEN $1 AND $2 GROUP BY namespace, queue",
    };

    PUT_WORKER = "INSERT INTO workers VALUES ($1, $2, $3, $4, $5) ON CONFLICT (namespace, queue, name)
                  DO UPDATE SET tasks = excluded.tasks, present_until = max(workers.present_until, excluded.present_until)";
    KEEP_WORKER = "UPDATE workers SET present_until = max(present_until, $4)
                   WHERE namespace = $1 AND queue = $2 AND name = $3";
    QUEUE_WORKERS = "SELECT name, tasks FROM workers WHERE namespace = $1 AND queue = $2 AND present_until > $3";
    ALL_WORKERS = "SELECT name, tasks, namespace, queue, present_until FROM workers
                   WHERE namespace > '' AND present_until > $1";
    FORGET_WORKERS = "DELETE FROM workers WHERE namespace > '' AND present_until < $1";
}

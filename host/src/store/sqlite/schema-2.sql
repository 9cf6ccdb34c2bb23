-- Format 2.

-- A search turns a range of time into a range of keys, since a key starts with a time. These two find the runs that lie
-- outside that range: those whose key is over a second ahead of their creation, as after the clock was set back, and
-- those that ended over ten seconds after their key's time. Other runs write to neither.
CREATE INDEX runs_skewed ON runs (namespace, created_at) WHERE (key >> 20) - created_at > 1000;
CREATE INDEX runs_ended_late ON runs (namespace, updated_at) WHERE ended = 1 AND updated_at - (key >> 20) > 10000;
-- A search by version then passes over other runs without reading their rows.
DROP INDEX runs_by_namespace;
CREATE INDEX runs_by_namespace ON runs (namespace, key, version);

-- When the chore was stored, so that health and metrics can show how long the oldest has waited.
ALTER TABLE chores ADD COLUMN added_at INTEGER NOT NULL DEFAULT 0;
UPDATE chores SET added_at = unixepoch() * 1000;

-- The runs with a due time that some host has claimed before. They go ahead of a backlog of new starts.
CREATE INDEX runs_woken ON runs (namespace, handler, due_at) WHERE generation > 0 AND due_at < 9223372036854775807;

-- A set-aside entry names its run, so that it can be delivered again, and goes when that run or that entry is deleted.
-- It is `doubtful` until later deliveries show whether its refusal was the start of an outage.
ALTER TABLE set_aside ADD COLUMN run INTEGER NOT NULL DEFAULT 0;
ALTER TABLE set_aside ADD COLUMN seq INTEGER NOT NULL DEFAULT 0;
ALTER TABLE set_aside ADD COLUMN doubtful INTEGER NOT NULL DEFAULT 0;
UPDATE set_aside SET run = runs.key, seq = CAST(refusal AS TEXT) ->> 'seq' FROM runs
    WHERE json_valid(CAST(refusal AS TEXT))
    AND runs.namespace = CAST(refusal AS TEXT) ->> 'namespace' AND runs.id = CAST(refusal AS TEXT) ->> 'run'
    AND CAST(refusal AS TEXT) ->> 'seq' BETWEEN runs.kept_from AND runs.last_seq;
DELETE FROM set_aside WHERE run = 0 OR id NOT IN (SELECT max(id) FROM set_aside GROUP BY relay, run, seq);
CREATE UNIQUE INDEX set_aside_by_run ON set_aside (relay, run, seq);
CREATE INDEX set_aside_doubtful ON set_aside (relay) WHERE doubtful = 1;

-- Entries behind a relay's cursor that it is to send again: they were refused during an outage, or an operator has
-- asked for them. Like the backlog, they hold retention off.
CREATE TABLE retries (
    relay TEXT NOT NULL,
    run   INTEGER NOT NULL,
    seq   INTEGER NOT NULL,
    PRIMARY KEY (relay, run, seq)
) STRICT, WITHOUT ROWID;

-- Rises with each request for a redelivery, which the host that delivers polls for.
ALTER TABLE relays ADD COLUMN redelivery_mark INTEGER NOT NULL DEFAULT 0;

-- A blob's `state` is 'uploading', then 'whole', and then 'removed' while its pieces are deleted. Until it is whole,
-- `bytes` is what its namespace has been charged for it. `touched_at` is when the host of an upload last showed that it
-- is alive. It is null for a whole blob and 0 for a removed one, so one small index finds all unfinished work.
CREATE TABLE blobs (
    id          TEXT NOT NULL PRIMARY KEY,
    namespace   TEXT NOT NULL,
    type        TEXT NOT NULL,
    bytes       INTEGER NOT NULL,
    uploaded_by TEXT,
    created_at  INTEGER NOT NULL,
    state       TEXT NOT NULL,
    touched_at  INTEGER
) STRICT, WITHOUT ROWID;

CREATE INDEX blobs_unfinished ON blobs (touched_at) WHERE touched_at IS NOT NULL;

-- Each piece but a blob's last has 512 KiB. `checksum` is the CRC-32 of the blob's id, the number and the bytes.
CREATE TABLE blob_pieces (
    blob     TEXT NOT NULL,
    number   INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    bytes    BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX blob_pieces_by_blob ON blob_pieces (blob, number);

-- The count and the size of a namespace's blobs, without the removed ones. A write checks its quota on this row.
CREATE TABLE blob_usage (
    namespace TEXT NOT NULL PRIMARY KEY,
    blobs     INTEGER NOT NULL,
    bytes     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The entry at `seq` names that blob, which is whole and in the run's namespace.
CREATE TABLE holds (
    run  INTEGER NOT NULL,
    seq  INTEGER NOT NULL,
    blob TEXT NOT NULL,
    PRIMARY KEY (run, seq, blob)
) STRICT, WITHOUT ROWID;

CREATE INDEX holds_by_blob ON holds (blob);

CREATE TABLE schedule_holds (
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    blob      TEXT NOT NULL,
    PRIMARY KEY (namespace, name, blob)
) STRICT, WITHOUT ROWID;

CREATE INDEX schedule_holds_by_blob ON schedule_holds (blob);

-- A hold on the blob ended at that time, or its upload did. A day later the sweep deletes the row, and removes the blob
-- if it has no hold and no other release. So the sweep never passes over blobs that stay held, and the commits of runs
-- never update a row that they share.
CREATE TABLE blob_releases (
    blob        TEXT NOT NULL,
    released_at INTEGER NOT NULL,
    PRIMARY KEY (blob, released_at)
) STRICT, WITHOUT ROWID;

CREATE INDEX blob_releases_by_time ON blob_releases (released_at);

-- One row for each attempt of a call. `state` is 0 while it waits, 1 while its run is paused, 2 once it is claimed, 3
-- when it was closed with no answer from its worker, and 4 with one. The columns from `digest` to `lease_ends` are its
-- lease, which is in no journal. The row outlives the task, so that a repeated answer can be told from a late one.
CREATE TABLE tasks (
    run             INTEGER NOT NULL,
    operation       INTEGER NOT NULL,
    attempt         INTEGER NOT NULL,
    namespace       TEXT NOT NULL,
    queue           TEXT NOT NULL,
    name            TEXT NOT NULL,
    state           INTEGER NOT NULL,
    queued_at       INTEGER NOT NULL,
    heartbeat_ms    INTEGER NOT NULL,
    timeout_ms      INTEGER NOT NULL,
    digest          BLOB,
    worker          TEXT,
    claimed_by      TEXT,
    claimed_at      INTEGER,
    lease_ends      INTEGER,
    -- The entry `call.answered`.
    answer          INTEGER,
    answered_at     INTEGER,
    idempotency_key TEXT NOT NULL,
    -- Null once the task is closed.
    input           BLOB
) STRICT;

CREATE UNIQUE INDEX tasks_by_run ON tasks (run, operation, attempt);
CREATE INDEX tasks_by_answer ON tasks (run, answer, operation);
CREATE INDEX tasks_waiting ON tasks (namespace, queue, queued_at, run, operation) WHERE state = 0;
CREATE INDEX tasks_by_name ON tasks (namespace, queue, name, queued_at, run, operation) WHERE state = 0;
CREATE INDEX tasks_claimed ON tasks (lease_ends, run, operation) WHERE state = 2;

-- The workers that have lately been heard from. It serves only to show them. `tasks` is JSON.
CREATE TABLE workers (
    namespace     TEXT NOT NULL,
    queue         TEXT NOT NULL,
    name          TEXT NOT NULL,
    tasks         BLOB NOT NULL,
    present_until INTEGER NOT NULL,
    UNIQUE (namespace, queue, name)
) STRICT;

-- The id of the run that continues this failed one.
ALTER TABLE runs ADD COLUMN retried_as TEXT;
-- The runs that have been retried, and the failed runs that have not.
CREATE INDEX runs_by_retry ON runs (namespace, retried_as IS NOT NULL)
    WHERE status = 'failed' OR retried_as IS NOT NULL;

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

ALTER TABLE runs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN start_at INTEGER;
DROP INDEX runs_by_due;
CREATE INDEX runs_by_due ON runs (namespace, handler, priority, due_at) WHERE due_at IS NOT NULL;
-- The runs with a due time that some host has claimed before. They go ahead of a backlog of new starts.
CREATE INDEX runs_woken ON runs (namespace, handler, priority, due_at)
    WHERE generation > 0 AND due_at < 9223372036854775807;

-- A run queues for its concurrency key in the order of `key`, unless it starts later. Its `place` is then 0, and at its
-- start becomes the key that a new run would get.
ALTER TABLE runs ADD COLUMN place INTEGER;
CREATE INDEX runs_queued ON runs (namespace, concurrency_key, priority DESC, coalesce(place, key))
    WHERE concurrency_key IS NOT NULL AND ended = 0 AND slot IS NULL AND coalesce(place, 1) != 0;

-- A set-aside entry names its run, so that it can be delivered again, and goes when that run or that entry is deleted.
-- It is `doubtful` until later deliveries show whether its refusal was the start of an outage.
ALTER TABLE set_aside ADD COLUMN run INTEGER NOT NULL DEFAULT 0;
ALTER TABLE set_aside ADD COLUMN seq INTEGER NOT NULL DEFAULT 0;
ALTER TABLE set_aside ADD COLUMN doubtful INTEGER NOT NULL DEFAULT 0;
-- A refusal from before a run's creation belongs to a deleted run with the same id. The ten seconds allow for clocks
-- that disagree.
UPDATE set_aside SET run = runs.key, seq = CAST(refusal AS TEXT) ->> 'seq' FROM runs
    WHERE json_valid(CAST(refusal AS TEXT))
    AND runs.namespace = CAST(refusal AS TEXT) ->> 'namespace' AND runs.id = CAST(refusal AS TEXT) ->> 'run'
    AND CAST(refusal AS TEXT) ->> 'seq' BETWEEN runs.kept_from AND runs.last_seq
    AND unixepoch(CAST(refusal AS TEXT) ->> 'at') * 1000 >= runs.created_at - 10000;
DELETE FROM set_aside WHERE run = 0 OR id NOT IN (SELECT max(id) FROM set_aside GROUP BY relay, run, seq);
CREATE UNIQUE INDEX set_aside_by_run ON set_aside (relay, run, seq);
CREATE INDEX set_aside_doubtful ON set_aside (relay) WHERE doubtful = 1;

-- Entries behind a relay's cursor that it is to send again: they were refused during an outage, or an operator has
-- asked for them. Like the backlog, they hold retention off.
CREATE TABLE relay_retries (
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

-- One row for each attempt of a call. `state` is -1 until its throttle lets it through, 0 while it waits, 1 while its
-- run is paused, 2 once it is claimed, 3 when it was closed with no answer from its worker, and 4 with one. The columns
-- from `digest` to `lease_ends` are its lease, which is in no journal. The row outlives the task, so that a repeated
-- answer can be told from a late one.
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
    priority        INTEGER NOT NULL DEFAULT 0,
    throttled       INTEGER NOT NULL DEFAULT 0,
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
CREATE INDEX tasks_waiting ON tasks (namespace, queue, priority DESC, queued_at, run, operation) WHERE state = 0;
CREATE INDEX tasks_by_name ON tasks (namespace, queue, name, priority DESC, queued_at, run, operation) WHERE state = 0;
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

-- The id of the run that continues this failed one, of the one that this continues, and of the first in that chain.
ALTER TABLE runs ADD COLUMN retried_as TEXT;
-- The runs that have been retried, and the failed runs that have not.
CREATE INDEX runs_by_retry ON runs (namespace, retried_as IS NOT NULL)
    WHERE status = 'failed' OR retried_as IS NOT NULL;
ALTER TABLE runs ADD COLUMN retry_of TEXT;
ALTER TABLE runs ADD COLUMN first_id TEXT;
CREATE INDEX runs_by_first_id ON runs (namespace, first_id) WHERE first_id IS NOT NULL AND retried_as IS NULL;

CREATE TABLE throttles (
    namespace   TEXT NOT NULL,
    name        TEXT NOT NULL,
    rate_count  INTEGER,
    rate_per_ms INTEGER,
    concurrency INTEGER,
    updated_at  INTEGER NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT, WITHOUT ROWID;

-- One row for each throttled attempt that is due or open. The journal says that the row exists, but not its `state`: 0
-- while it waits, 1 while it is set aside, 2 once it is granted, and 3 once the attempt has started. `taker` is 0 for a
-- step, and for a call a hash of its queue and task. `throttle_key` is empty if the attempt gives none.
CREATE TABLE tickets (
    run          INTEGER NOT NULL,
    operation    INTEGER NOT NULL,
    namespace    TEXT NOT NULL,
    throttle     TEXT NOT NULL,
    throttle_key TEXT NOT NULL,
    state        INTEGER NOT NULL,
    taker        INTEGER NOT NULL,
    priority     INTEGER NOT NULL,
    queued_at    INTEGER NOT NULL,
    granted_at   INTEGER NOT NULL DEFAULT 0,
    misses       INTEGER NOT NULL DEFAULT 0,
    yields_until INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (run, operation)
) STRICT, WITHOUT ROWID;

CREATE INDEX tickets_by_line ON tickets (namespace, throttle, state, throttle_key, taker, priority DESC, queued_at, run, operation);
CREATE INDEX tickets_by_state ON tickets (run, state);

-- Each commit that changes a line's tickets adds a row, so that the commits of runs never update a row that they share.
-- Without a key, the throttle itself has changed.
CREATE TABLE throttle_news (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace    TEXT NOT NULL,
    throttle     TEXT NOT NULL,
    throttle_key TEXT,
    added_at     INTEGER NOT NULL
) STRICT;

-- What the last decision about a line has left, as `model::throttle::Pace` explains. Each decision expects the `token`
-- of the one before, and stores a random one. The row goes once it could hold no attempt up any more.
CREATE TABLE throttle_lines (
    namespace     TEXT NOT NULL,
    throttle      TEXT NOT NULL,
    throttle_key  TEXT NOT NULL,
    token         INTEGER NOT NULL,
    granted       INTEGER NOT NULL,
    last_slot_us  INTEGER NOT NULL,
    last_start_us INTEGER NOT NULL,
    due_at        INTEGER,
    PRIMARY KEY (namespace, throttle, throttle_key)
) STRICT, WITHOUT ROWID;

CREATE INDEX throttle_lines_by_due ON throttle_lines (due_at) WHERE due_at IS NOT NULL;

-- An ask is an event whose sender waits. `answer` is the entry `ask.answered`.
ALTER TABLE events ADD COLUMN ask INTEGER NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN answer INTEGER;

-- The operations of other runs that wait for the outcome of the ask at `event`. No entry of `run` records them. A chore
-- brings each its outcome, and then deletes its row.
CREATE TABLE askers (
    run       INTEGER NOT NULL,
    event     INTEGER NOT NULL,
    asker     INTEGER NOT NULL,
    operation INTEGER NOT NULL,
    PRIMARY KEY (run, event, asker, operation)
) STRICT, WITHOUT ROWID;

-- For such a chore: the ask's event, or 0 for all asks of a run that has ended.
ALTER TABLE chores ADD COLUMN ask INTEGER;

-- In the run that asked: the entry `reply.received`, and its time.
ALTER TABLE waits ADD COLUMN reply INTEGER;
ALTER TABLE waits ADD COLUMN replied_at INTEGER;
CREATE INDEX waits_replied ON waits (run, reply) WHERE reply IS NOT NULL;

ALTER TABLE hooks ADD COLUMN once INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hooks ADD COLUMN closed INTEGER NOT NULL DEFAULT 0;
DROP INDEX hooks_by_run;
CREATE INDEX hooks_by_run ON hooks (run, operation);

-- What the run has published with `set-state`. Values are JSON.
CREATE TABLE state (
    run   INTEGER NOT NULL,
    key   TEXT NOT NULL,
    value BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX state_by_run ON state (run, key);

-- Chunks are in no journal. A row holds consecutive ones, as `journal::chunks` encodes them. `place` is that of the last,
-- and orders them among the entries, as `model::stream::Place` explains.
CREATE TABLE chunks (
    run   INTEGER NOT NULL,
    place INTEGER NOT NULL,
    items BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX chunks_by_run ON chunks (run, place);

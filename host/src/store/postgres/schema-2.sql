-- Format 2: the changes of `sqlite/schema-2.sql`, which explains them.

-- Statements now use `greatest`.
DROP FUNCTION max(bigint, bigint);

-- These two come back with more columns, so that a search by prefix or by version reads the index alone.
DROP INDEX runs_by_id, runs_by_namespace;
-- An index that named `updated_at` would make each change to a run rewrite all of its index entries. This column
-- changes only once.
ALTER TABLE runs ADD COLUMN ended_at bigint GENERATED ALWAYS AS (CASE WHEN ended = 1 THEN updated_at END) STORED;
CREATE UNIQUE INDEX runs_by_id ON runs (namespace, id) INCLUDE (key);
-- The `+ 0` keeps listings by status from using this one, as they would while nearly all runs have the same status.
CREATE INDEX runs_by_namespace ON runs (namespace, (-key)) INCLUDE (key, version) WHERE created_at + 0 >= 0;
CREATE INDEX runs_skewed ON runs (namespace, created_at) INCLUDE (key) WHERE (key >> 20) - created_at > 1000;
CREATE INDEX runs_ended_late ON runs (namespace, ended_at) INCLUDE (key) WHERE ended_at - (key >> 20) > 10000;

ALTER TABLE chores ADD COLUMN added_at bigint NOT NULL DEFAULT 0;
UPDATE chores SET added_at = extract(epoch FROM now()) * 1000;

ALTER TABLE runs ADD COLUMN priority bigint NOT NULL DEFAULT 0, ADD COLUMN start_at bigint, ADD COLUMN place bigint;
DROP INDEX runs_by_due, runs_by_host, runs_queued;
-- The `* 1` keeps the planner from reading all of `runs_by_due` to find a dead host's runs.
CREATE INDEX runs_by_host ON runs (host) WHERE due_at * 1 = 9223372036854775807;
CREATE INDEX runs_by_due ON runs (namespace, handler, priority, due_at, key) WHERE due_at IS NOT NULL;
CREATE INDEX runs_queued ON runs (namespace, concurrency_key, priority DESC, coalesce(place, key))
    WHERE concurrency_key IS NOT NULL AND ended = 0 AND slot IS NULL AND coalesce(place, 1) != 0;

-- The runs with a due time that some host has claimed before. They go ahead of a backlog of new starts. The `+ 0` keeps
-- the planner from using `runs_by_due` instead, which would walk that backlog.
CREATE INDEX runs_woken ON runs (namespace, handler, priority, (due_at + 0), key)
    WHERE generation > 0 AND due_at + 0 < 9223372036854775807;

-- The newest format that each host knows. A host of release 1 gives none, so one that was frozen during this migration
-- can neither renew its lease nor take a new one. Its log then shows the constraint's name.
ALTER TABLE hosts ADD COLUMN format bigint;
ALTER TABLE hosts ADD CONSTRAINT release_1_must_be_upgraded CHECK (format IS NOT NULL) NOT VALID;

ALTER TABLE set_aside ADD COLUMN run bigint NOT NULL DEFAULT 0, ADD COLUMN seq bigint NOT NULL DEFAULT 0,
    ADD COLUMN doubtful bigint NOT NULL DEFAULT 0;
-- The error's text is cut off, because it may have an escaped NUL, which PostgreSQL's JSON refuses.
WITH refusals AS MATERIALIZED (
    SELECT id, (split_part(convert_from(refusal, 'UTF8'), ',"error":', 1) || '}')::json AS entry FROM set_aside
)
UPDATE set_aside SET run = runs.key, seq = (entry ->> 'seq')::bigint FROM refusals, runs
    WHERE refusals.id = set_aside.id AND runs.namespace = entry ->> 'namespace' AND runs.id = entry ->> 'run'
    AND (entry ->> 'seq')::bigint BETWEEN runs.kept_from AND runs.last_seq
    AND extract(epoch FROM (entry ->> 'at')::timestamptz) * 1000 >= runs.created_at - 10000;
DELETE FROM set_aside WHERE run = 0;
DELETE FROM set_aside earlier USING set_aside later
    WHERE (earlier.relay, earlier.run, earlier.seq) = (later.relay, later.run, later.seq) AND earlier.id < later.id;
-- The `||` keeps the planner from using this index in place of `set_aside_by_relay`.
CREATE UNIQUE INDEX set_aside_by_run ON set_aside ((relay || ''), run, seq);
CREATE INDEX set_aside_doubtful ON set_aside (relay) WHERE doubtful = 1;

CREATE TABLE relay_retries (
    relay text COLLATE "C" NOT NULL,
    run   bigint NOT NULL,
    seq   bigint NOT NULL,
    PRIMARY KEY (relay, run, seq)
);

ALTER TABLE relays ADD COLUMN redelivery_mark bigint NOT NULL DEFAULT 0;

CREATE TABLE blobs (
    id          text COLLATE "C" PRIMARY KEY,
    namespace   text COLLATE "C" NOT NULL,
    type        text COLLATE "C" NOT NULL,
    bytes       bigint NOT NULL,
    uploaded_by text COLLATE "C",
    created_at  bigint NOT NULL,
    state       text COLLATE "C" NOT NULL,
    touched_at  bigint
);

CREATE INDEX blobs_unfinished ON blobs (touched_at) WHERE touched_at IS NOT NULL;

CREATE TABLE blob_pieces (
    blob     text COLLATE "C" NOT NULL,
    number   bigint NOT NULL,
    checksum bigint NOT NULL,
    bytes    bytea NOT NULL,
    PRIMARY KEY (blob, number)
);

-- Compression would take most of an upload's time, and much large data is compressed already.
ALTER TABLE blob_pieces ALTER COLUMN bytes SET STORAGE EXTERNAL;

CREATE TABLE blob_usage (
    namespace text COLLATE "C" PRIMARY KEY,
    blobs     bigint NOT NULL,
    bytes     bigint NOT NULL
);

CREATE TABLE holds (
    run  bigint NOT NULL,
    seq  bigint NOT NULL,
    blob text COLLATE "C" NOT NULL,
    PRIMARY KEY (run, seq, blob)
);

CREATE INDEX holds_by_blob ON holds (blob);

CREATE TABLE schedule_holds (
    namespace text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    blob      text COLLATE "C" NOT NULL,
    PRIMARY KEY (namespace, name, blob)
);

CREATE INDEX schedule_holds_by_blob ON schedule_holds (blob);

CREATE TABLE blob_releases (
    blob        text COLLATE "C" NOT NULL,
    released_at bigint NOT NULL,
    PRIMARY KEY (blob, released_at)
);

CREATE INDEX blob_releases_by_time ON blob_releases (released_at);

CREATE TABLE tasks (
    run             bigint NOT NULL,
    operation       bigint NOT NULL,
    attempt         bigint NOT NULL,
    namespace       text COLLATE "C" NOT NULL,
    queue           text COLLATE "C" NOT NULL,
    name            text COLLATE "C" NOT NULL,
    state           bigint NOT NULL,
    queued_at       bigint NOT NULL,
    heartbeat_ms    bigint NOT NULL,
    timeout_ms      bigint NOT NULL,
    priority        bigint NOT NULL DEFAULT 0,
    throttled       bigint NOT NULL DEFAULT 0,
    digest          bytea,
    worker          text,
    claimed_by      text,
    claimed_at      bigint,
    lease_ends      bigint,
    answer          bigint,
    answered_at     bigint,
    idempotency_key text NOT NULL,
    input           bytea
);

CREATE UNIQUE INDEX tasks_by_run ON tasks (run, operation, attempt);
-- Each `+ 0` keeps the planner from using this index for a statement about one task.
CREATE INDEX tasks_by_answer ON tasks ((run + 0), answer, (operation + 0));
CREATE INDEX tasks_waiting ON tasks (namespace, queue, priority DESC, queued_at, run, operation) WHERE state = 0;
CREATE INDEX tasks_by_name ON tasks (namespace, queue, name, priority DESC, queued_at, run, operation) WHERE state + 0 = 0;
CREATE INDEX tasks_claimed ON tasks (lease_ends, run, operation) WHERE state = 2;

CREATE TABLE workers (
    namespace     text COLLATE "C" NOT NULL,
    queue         text COLLATE "C" NOT NULL,
    name          text COLLATE "C" NOT NULL,
    tasks         bytea NOT NULL,
    present_until bigint NOT NULL,
    PRIMARY KEY (namespace, queue, name)
);

-- Each claim and answer leaves dead entries at the head of the partial indexes.
ALTER TABLE tasks SET (autovacuum_vacuum_scale_factor = 0.02);

ALTER TABLE runs ADD COLUMN retried_as text COLLATE "C";
CREATE INDEX runs_by_retry ON runs (namespace, (retried_as IS NOT NULL), (-key))
    WHERE status = 'failed' OR retried_as IS NOT NULL;
ALTER TABLE runs ADD COLUMN retry_of text COLLATE "C", ADD COLUMN first_id text COLLATE "C";
CREATE INDEX runs_by_first_id ON runs (namespace, first_id, key) WHERE first_id IS NOT NULL AND retried_as IS NULL;

CREATE TABLE throttles (
    namespace   text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    rate_count  bigint,
    rate_per_ms bigint,
    concurrency bigint,
    updated_at  bigint NOT NULL,
    PRIMARY KEY (namespace, name)
);

CREATE TABLE tickets (
    run          bigint NOT NULL,
    operation    bigint NOT NULL,
    namespace    text COLLATE "C" NOT NULL,
    throttle     text COLLATE "C" NOT NULL,
    throttle_key text COLLATE "C" NOT NULL,
    state        bigint NOT NULL,
    taker        bigint NOT NULL,
    priority     bigint NOT NULL,
    queued_at    bigint NOT NULL,
    granted_at   bigint NOT NULL DEFAULT 0,
    misses       bigint NOT NULL DEFAULT 0,
    yields_until bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (run, operation)
);

-- The arithmetic keeps the planner from using an index for a statement that was written for another. While the table is
-- empty, they all look equally cheap.
CREATE INDEX tickets_by_line ON tickets
    (namespace, throttle, state, throttle_key, taker, priority DESC, queued_at, (run * 1), (operation * 1));
CREATE INDEX tickets_by_state ON tickets ((run + 0), (state * 1));

CREATE TABLE throttle_news (
    id           bigint PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY,
    namespace    text COLLATE "C" NOT NULL,
    throttle     text COLLATE "C" NOT NULL,
    throttle_key text COLLATE "C",
    added_at     bigint NOT NULL
);

CREATE TABLE throttle_lines (
    namespace     text COLLATE "C" NOT NULL,
    throttle      text COLLATE "C" NOT NULL,
    throttle_key  text COLLATE "C" NOT NULL,
    token         bigint NOT NULL,
    granted       bigint NOT NULL,
    last_slot_us  bigint NOT NULL,
    last_start_us bigint NOT NULL,
    due_at        bigint,
    PRIMARY KEY (namespace, throttle, throttle_key)
);

CREATE INDEX throttle_lines_by_due ON throttle_lines (due_at) WHERE due_at IS NOT NULL;

-- Each of these is read from its head, where its dead rows collect.
ALTER TABLE tickets SET (autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE throttle_news SET (autovacuum_vacuum_scale_factor = 0);
ALTER TABLE throttle_lines SET (autovacuum_vacuum_scale_factor = 0.02);

ALTER TABLE events ADD COLUMN ask bigint NOT NULL DEFAULT 0, ADD COLUMN answer bigint;

CREATE TABLE askers (
    run       bigint NOT NULL,
    event     bigint NOT NULL,
    asker     bigint NOT NULL,
    operation bigint NOT NULL,
    PRIMARY KEY (run, event, asker, operation)
);

ALTER TABLE askers SET (autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE chores ADD COLUMN ask bigint;

ALTER TABLE waits ADD COLUMN reply bigint, ADD COLUMN replied_at bigint;
CREATE INDEX waits_replied ON waits (run, reply) WHERE reply IS NOT NULL;

ALTER TABLE hooks ADD COLUMN once bigint NOT NULL DEFAULT 0, ADD COLUMN closed bigint NOT NULL DEFAULT 0;
DROP INDEX hooks_by_run;
CREATE INDEX hooks_by_run ON hooks (run, operation);

CREATE TABLE state (
    run   bigint NOT NULL,
    key   text COLLATE "C" NOT NULL,
    value bytea NOT NULL
);

CREATE UNIQUE INDEX state_by_run ON state (run, key);

CREATE TABLE chunks (
    run   bigint NOT NULL,
    place bigint NOT NULL,
    items bytea NOT NULL
);

CREATE UNIQUE INDEX chunks_by_run ON chunks (run, place);

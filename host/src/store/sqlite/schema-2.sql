-- Format 2.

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

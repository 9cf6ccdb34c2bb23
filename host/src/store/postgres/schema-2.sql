-- Format 2: the changes of `sqlite/schema-2.sql`, which explains them.

ALTER TABLE chores ADD COLUMN added_at bigint NOT NULL DEFAULT 0;
UPDATE chores SET added_at = extract(epoch FROM now()) * 1000;

-- The runs with a due time that some host has claimed before. They go ahead of a backlog of new starts. The `+ 0` keeps
-- the planner from using `runs_by_due` instead, which would walk that backlog.
CREATE INDEX runs_woken ON runs (namespace, handler, (due_at + 0), key)
    WHERE generation > 0 AND due_at + 0 < 9223372036854775807;

-- The newest format that each host knows. A host of release 1 gives none, so one that was frozen during this migration
-- can neither renew its lease nor take a new one. Its log then shows the constraint's name.
ALTER TABLE hosts ADD COLUMN format bigint;
ALTER TABLE hosts ADD CONSTRAINT release_1_must_be_upgraded CHECK (format IS NOT NULL) NOT VALID;

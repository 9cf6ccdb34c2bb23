-- Format 2.

-- When the chore was stored, so that health and metrics can show how long the oldest has waited.
ALTER TABLE chores ADD COLUMN added_at INTEGER NOT NULL DEFAULT 0;
UPDATE chores SET added_at = unixepoch() * 1000;

-- The runs with a due time that some host has claimed before. They go ahead of a backlog of new starts.
CREATE INDEX runs_woken ON runs (namespace, handler, due_at) WHERE generation > 0 AND due_at < 9223372036854775807;

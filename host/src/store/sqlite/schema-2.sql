-- Format 2.

-- When the chore was stored, so that health and metrics can show how long the oldest has waited.
ALTER TABLE chores ADD COLUMN added_at INTEGER NOT NULL DEFAULT 0;
UPDATE chores SET added_at = unixepoch() * 1000;

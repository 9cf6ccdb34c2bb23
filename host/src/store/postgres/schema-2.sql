-- Format 2: the changes of `sqlite/schema-2.sql`, which explains them.

ALTER TABLE chores ADD COLUMN added_at bigint NOT NULL DEFAULT 0;
UPDATE chores SET added_at = extract(epoch FROM now()) * 1000;

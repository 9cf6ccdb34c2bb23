-- A run's `journal` is the truth. The other tables with a `run` are indexes of it, and
-- change in the same transaction. Times are milliseconds since 1970. Payloads are bytes.
--
-- Who may write. An owner claims a run by raising its `generation`, and every write names the
-- generation that it expects, so a superseded owner commits nothing. A write that depends on what
-- others wrote (an accepted event, parking, a timeout, the end) also expects the `revision`, and
-- raises it. Of two such writes that were decided at the same moment, one is decided again.
--
-- What runs next. Exactly the runs whose `due_at` has passed. It is null for a run that waits
-- without a deadline, and the greatest integer for one that a host is executing.

CREATE TABLE runs (
    key           INTEGER PRIMARY KEY,
    namespace     TEXT NOT NULL,
    id            TEXT NOT NULL,
    handler       TEXT NOT NULL,
    version       INTEGER NOT NULL,
    status        TEXT NOT NULL,
    -- Follows from the status, but changes only once, which spares `runs_open` a write at each wait.
    ended         INTEGER NOT NULL,
    due_at        INTEGER,
    generation    INTEGER NOT NULL,
    revision      INTEGER NOT NULL,
    -- Marks the owner's last write, so that it can tell whether a commit of unknown fate took place.
    token         INTEGER NOT NULL,
    last_seq      INTEGER NOT NULL,
    created_at    INTEGER NOT NULL,
    updated_at    INTEGER NOT NULL,
    unread_events INTEGER NOT NULL,
    unread_bytes  INTEGER NOT NULL,
    error_code    TEXT,
    error         BLOB,
    replay_from   INTEGER NOT NULL,
    kept_from     INTEGER NOT NULL DEFAULT 1,
    parent        INTEGER,
    parent_id     TEXT,
    depth         INTEGER,
    concurrency_key   TEXT,
    concurrency_limit INTEGER,
    -- Null while the run queues for its key.
    slot          INTEGER,
    -- Which of the hosts that share a database claimed it last. Here there is one, which is 0.
    host          INTEGER NOT NULL
) STRICT;

CREATE UNIQUE INDEX runs_by_id ON runs (namespace, id);
-- By handler, so that one's backlog is not in another's way.
CREATE INDEX runs_by_due ON runs (namespace, handler, due_at) WHERE due_at IS NOT NULL;
-- Each of these ends with the key, unstated, which gives listings their order.
CREATE INDEX runs_by_namespace ON runs (namespace);
CREATE INDEX runs_by_status ON runs (namespace, status);
CREATE INDEX runs_by_handler ON runs (namespace, handler);
CREATE INDEX runs_open ON runs (namespace, handler, version) WHERE ended = 0;
CREATE INDEX runs_by_error ON runs (namespace, error_code) WHERE error_code IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE UNIQUE INDEX runs_by_slot ON runs (namespace, concurrency_key, slot) WHERE concurrency_key IS NOT NULL AND ended = 0;

CREATE TABLE labels (
    run   INTEGER NOT NULL,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run, name)
) STRICT, WITHOUT ROWID;

CREATE INDEX labels_by_value ON labels (name, value, run);

-- What the entries last said: a pending verb, the budget, the status line. Values are JSON.
CREATE TABLE facts (
    run   INTEGER NOT NULL,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE usage (
    run    INTEGER NOT NULL,
    metric TEXT NOT NULL,
    amount REAL NOT NULL,
    PRIMARY KEY (run, metric)
) STRICT, WITHOUT ROWID;

-- A row holds consecutive entries, up to `last_seq`. Tables with large values keep their row ids:
-- without them SQLite loads whole values just to compare keys.
CREATE TABLE journal (
    run      INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    entries  BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX journal_by_run ON journal (run, last_seq);

-- Open waits, sleeps, back-offs and awaits. For an await, `type` is the child's id.
CREATE TABLE waits (
    run       INTEGER NOT NULL,
    operation INTEGER NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    type      TEXT,
    deadline  INTEGER,
    prompt    BLOB
) STRICT;

CREATE UNIQUE INDEX waits_by_run ON waits (run, operation);
CREATE INDEX waits_by_type ON waits (run, type, operation) WHERE type IS NOT NULL;
CREATE INDEX waits_asking ON waits (run, operation) WHERE prompt IS NOT NULL;

-- An event's payload is in the entry at `seq`.
CREATE TABLE events (
    run         INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    type        TEXT NOT NULL,
    bytes       INTEGER NOT NULL,
    accepted_at INTEGER NOT NULL,
    key         TEXT,
    wait        INTEGER,
    consumed    INTEGER NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;

CREATE INDEX events_unread ON events (run, type, seq) WHERE consumed = 0;
CREATE UNIQUE INDEX events_by_key ON events (run, key) WHERE key IS NOT NULL;

-- Once a child has ended, its outcome is in its parent's entry at `seq`.
CREATE TABLE children (
    run      INTEGER NOT NULL,
    id       TEXT NOT NULL,
    key      INTEGER NOT NULL,
    detached INTEGER NOT NULL,
    seq      INTEGER,
    ended_at INTEGER,
    PRIMARY KEY (run, id)
) STRICT, WITHOUT ROWID;

CREATE INDEX children_by_seq ON children (run, seq);

-- No id is used twice, so striking one off never takes a later chore with it.
CREATE TABLE chores (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    run    INTEGER NOT NULL,
    cancel INTEGER NOT NULL
) STRICT;

CREATE TABLE hooks (
    digest     BLOB NOT NULL PRIMARY KEY,
    run        INTEGER NOT NULL,
    operation  INTEGER NOT NULL,
    type       TEXT NOT NULL,
    key_header TEXT
) STRICT, WITHOUT ROWID;

CREATE INDEX hooks_by_run ON hooks (run);

CREATE TABLE schedules (
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    revision  INTEGER NOT NULL,
    due_at    INTEGER,
    schedule  BLOB NOT NULL,
    UNIQUE (namespace, name)
) STRICT;

CREATE INDEX schedules_by_due ON schedules (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE components (
    namespace TEXT NOT NULL,
    digest    TEXT NOT NULL,
    wasm      BLOB NOT NULL,
    UNIQUE (namespace, digest)
) STRICT;

CREATE TABLE versions (
    namespace  TEXT NOT NULL,
    handler    TEXT NOT NULL,
    version    INTEGER NOT NULL,
    previous   INTEGER,
    created_at INTEGER NOT NULL,
    deployment BLOB NOT NULL,
    UNIQUE (namespace, handler, version)
) STRICT;

-- The version that each handler's new runs get.
CREATE TABLE handlers (
    namespace TEXT NOT NULL,
    handler   TEXT NOT NULL,
    version   INTEGER NOT NULL,
    PRIMARY KEY (namespace, handler)
) STRICT, WITHOUT ROWID;

-- `terms` says who may use the secret. `sealed` is its value, encrypted with a key that is kept elsewhere.
CREATE TABLE secrets (
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    terms     BLOB NOT NULL,
    sealed    BLOB NOT NULL,
    UNIQUE (namespace, name)
) STRICT;

-- A revoked token stays, so that its name in a journal never means another.
CREATE TABLE tokens (
    namespace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER,
    digest     BLOB NOT NULL UNIQUE,
    PRIMARY KEY (namespace, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE relays (
    name         TEXT NOT NULL PRIMARY KEY,
    every_change INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- A relay has dealt with a run's entries up to `cursor`. The row is there only while more follow: the
-- commit that adds them makes it, so a relay that has caught up keeps nothing.
CREATE TABLE backlog (
    relay  TEXT NOT NULL,
    run    INTEGER NOT NULL,
    cursor INTEGER NOT NULL,
    PRIMARY KEY (relay, run)
) STRICT, WITHOUT ROWID;

CREATE TABLE set_aside (
    id      INTEGER PRIMARY KEY,
    relay   TEXT NOT NULL,
    refusal BLOB NOT NULL
) STRICT;

CREATE INDEX set_aside_by_relay ON set_aside (relay);

//! The statements for components and versions.

use super::{Sql, statements};

statements! {
    ADD_COMPONENT = "INSERT INTO components VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    HAS_COMPONENT = "SELECT 1 FROM components WHERE namespace = $1 AND digest = $2";
    COMPONENT = "SELECT wasm FROM components WHERE namespace = $1 AND digest = $2";
    COMPONENTS = "SELECT namespace, digest FROM components WHERE namespace > '' ORDER BY namespace, digest";
    ADD_VERSION = "INSERT INTO versions VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
    SET_CURRENT_VERSION = "INSERT INTO handlers VALUES ($1, $2, $3) ON CONFLICT (namespace, handler)
                           DO UPDATE SET version = excluded.version";
    CURRENT_VERSION = "SELECT version FROM handlers WHERE namespace = $1 AND handler = $2";
    VERSION = "SELECT handler, version, created_at, deployment, previous FROM versions
               WHERE namespace = $1 AND handler = $2
               AND version = coalesce($3, (SELECT version FROM handlers WHERE namespace = $1 AND handler = $2))";
    VERSIONS = {
        sqlite: "SELECT handler, version, created_at, deployment, previous,
                     (SELECT count(*) FROM runs INDEXED BY runs_open
                      WHERE namespace = $1 AND handler = $2 AND version = versions.version AND ended = 0)
                 FROM versions WHERE namespace = $1 AND handler = $2 AND version < $3 ORDER BY version DESC LIMIT $4",
        postgres: "SELECT handler, version, created_at, deployment, previous,
                       (SELECT count(*) FROM runs
                        WHERE namespace = $1 AND handler = $2 AND version = versions.version AND ended = 0)
                   FROM versions WHERE namespace = $1 AND handler = $2 AND version < $3 ORDER BY version DESC LIMIT $4",
    };
    HANDLERS = {
        sqlite: "SELECT handler, version, created_at, deployment, previous
                 FROM handlers CROSS JOIN versions USING (namespace, handler, version) WHERE namespace = $1
                 AND handler > $2 ORDER BY handler LIMIT $3",
        postgres: "SELECT handler, version, created_at, deployment, previous FROM handlers
                   JOIN versions USING (namespace, handler, version) WHERE namespace = $1 AND handler > $2
                   ORDER BY handler LIMIT $3",
    };
}

//! The statements for secrets and API tokens.

use super::{Sql, statements};

statements! {
    PUT_SECRET = "INSERT INTO secrets VALUES ($1, $2, $3, $4) ON CONFLICT (namespace, name)
                  DO UPDATE SET terms = excluded.terms, sealed = excluded.sealed";
    SECRET = "SELECT terms, sealed FROM secrets WHERE namespace = $1 AND name = $2";
    SECRETS = "SELECT terms, sealed FROM secrets WHERE namespace = $1 AND name > $2 ORDER BY name LIMIT $3";
    DELETE_SECRET = "DELETE FROM secrets WHERE namespace = $1 AND name = $2";

    ADD_TOKEN = "INSERT INTO tokens VALUES ($1, $2, $3, $4, NULL, $5) ON CONFLICT DO NOTHING";
    TOKEN = "SELECT namespace, name, role, created_at, revoked_at FROM tokens WHERE digest = $1";
    TOKENS = "SELECT namespace, name, role, created_at, revoked_at FROM tokens WHERE namespace = $1 AND name > $2
              ORDER BY name LIMIT $3";
    ANY_TOKEN = "SELECT 1 FROM tokens WHERE namespace > '' LIMIT 1";
    REVOKE_TOKEN = "UPDATE tokens SET revoked_at = coalesce(revoked_at, $3) WHERE namespace = $1 AND name = $2";
}

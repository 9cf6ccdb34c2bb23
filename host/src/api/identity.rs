//! The route that tells a caller which token it has used.

use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::token::Role;

/// The caller, as the host knows it.
#[derive(Clone, Serialize, ToSchema)]
pub struct Identity {
    /// The token's name, which is `host` for the host's own. It is `null` if the caller needed no token.
    #[schema(required)]
    pub name: Option<String>,
    /// `null` if the caller may use every route.
    #[schema(required)]
    pub role: Option<Role>,
    /// `null` if the caller may use every namespace.
    #[schema(required)]
    pub namespace: Option<String>,
}

/// Returns the name, role and namespace of the caller's token. Any valid token may ask, whichever namespace the request names.
#[utoipa::path(get, path = "/v1/whoami", operation_id = "whoami",
    responses((status = 200, description = "The caller", body = Identity)))]
pub async fn whoami(Extension(identity): Extension<Identity>) -> Json<Identity> {
    Json(identity)
}

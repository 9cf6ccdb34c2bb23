//! Routes for tokens.

use axum::Json;
use axum::http::StatusCode;

use super::extract::{Object, Path, Query, Scoped};
use crate::engine::types::{IssuedToken, List, NewToken, Paging};
use crate::model::error::Error;
use crate::model::token::Token;

/// Makes a token for the namespace.
#[utoipa::path(post, path = "/v1/tokens", operation_id = "create_token", request_body = NewToken,
    responses((status = 201, description = "The token, with its value", body = IssuedToken)))]
pub async fn create(
    Scoped(host): Scoped,
    Object(new): Object<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>), Error> {
    Ok((StatusCode::CREATED, Json(host.create_token(new).await?)))
}

/// Lists tokens, without their values.
#[utoipa::path(get, path = "/v1/tokens", operation_id = "list_tokens", params(Paging),
    responses((status = 200, description = "By name", body = List<Token>)))]
pub async fn list(Scoped(host): Scoped, Query(paging): Query<Paging>) -> Result<Json<List<Token>>, Error> {
    host.tokens(paging).await.map(Json)
}

/// Revokes a token.
#[utoipa::path(delete, path = "/v1/tokens/{name}", operation_id = "revoke_token", params(("name" = String, Path)),
    responses((status = 204, description = "Revoked")))]
pub async fn revoke(Scoped(host): Scoped, Path(name): Path<String>) -> Result<StatusCode, Error> {
    host.revoke_token(&name).await.map(|()| StatusCode::NO_CONTENT)
}

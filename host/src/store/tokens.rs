//! API tokens, which a store knows only by their digests.

use async_trait::async_trait;

use super::{Existence, Insertion, Result};
use crate::model::time::Timestamp;
use crate::model::token::Token;

#[async_trait]
pub trait TokenStore: Send + Sync + 'static {
    async fn add_token(&self, digest: [u8; 32], token: Token) -> Result<Insertion>;

    async fn token(&self, digest: [u8; 32]) -> Result<Option<Token>>;

    /// Lists the tokens whose name is past `after`, by name.
    async fn tokens(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Token>>;

    /// Whether any namespace has a token, revoked or not.
    async fn has_tokens(&self) -> Result<bool>;

    /// Marks the token as revoked at `at`. A token that is already revoked keeps its earlier time.
    async fn revoke_token(&self, namespace: &str, name: &str, at: Timestamp) -> Result<Existence>;
}

//! Secrets, which a store sees only in sealed form.

use async_trait::async_trait;

use super::{Existence, Result};
use crate::model::secret::SealedSecret;

#[async_trait]
pub trait SecretStore: Send + Sync + 'static {
    /// Stores the secret, and replaces any other of its name.
    async fn put_secret(&self, namespace: &str, secret: SealedSecret) -> Result<()>;

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SealedSecret>>;

    /// Lists the secrets whose name is past `after`, by name.
    async fn secrets(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<SealedSecret>>;

    async fn delete_secret(&self, namespace: &str, name: &str) -> Result<Existence>;
}

//! Components, and the versions of handlers.

use async_trait::async_trait;

use super::{Insertion, Precondition, Result};
use crate::model::version::Version;

#[async_trait]
pub trait CatalogStore: Send + Sync + 'static {
    /// Stores a component. Storing the same digest again does nothing.
    async fn put_component(&self, namespace: &str, digest: &str, wasm: bytes::Bytes) -> Result<()>;

    async fn has_component(&self, namespace: &str, digest: &str) -> Result<bool>;

    async fn component(&self, namespace: &str, digest: &str) -> Result<Option<Vec<u8>>>;

    /// Lists the namespace and digest of every component.
    async fn components(&self) -> Result<Vec<(String, String)>>;

    /// Adds the version and makes it current, unless its number is taken.
    async fn add_version(&self, namespace: &str, version: &Version) -> Result<Insertion>;

    async fn set_current_version(&self, namespace: &str, handler: &str, number: u32) -> Result<()>;

    /// Does the same, but only if the current version is `current`.
    async fn set_current_version_if(
        &self,
        namespace: &str,
        handler: &str,
        number: u32,
        current: u32,
    ) -> Result<Precondition>;

    async fn current_version(&self, namespace: &str, handler: &str) -> Result<Option<u32>>;

    /// Lists the versions below the number `before`, newest first, each with the count of its open runs.
    async fn versions(&self, namespace: &str, handler: &str, before: u32, limit: usize) -> Result<Vec<(Version, u64)>>;

    /// Returns the version of that number, or the current version if `number` is `None`.
    async fn version(&self, namespace: &str, handler: &str, number: Option<u32>) -> Result<Option<Version>>;

    /// Lists the current version of each handler whose name is past `after`, by name.
    async fn handlers(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Version>>;
}

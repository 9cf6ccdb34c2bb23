//! [`CatalogStore`], as statements.

use async_trait::async_trait;

use super::{LONG, SHORT, change, change_all, first, one, pair};
use crate::model::version::Version;
use crate::store::backend::Backend;
use crate::store::rules::{columns, statement};
use crate::store::statement::value::Value;
use crate::store::{CatalogStore, Insertion, Precondition, Result};

#[async_trait]
impl<B: Backend> CatalogStore for B {
    async fn put_component(&self, namespace: &str, digest: &str, wasm: bytes::Bytes) -> Result<()> {
        change(self, statement!(ADD_COMPONENT, namespace, digest, Value::Shared(wasm))).await.map(drop)
    }

    async fn has_component(&self, namespace: &str, digest: &str) -> Result<bool> {
        Ok(one(self, statement!(HAS_COMPONENT, namespace, digest), |_| Ok(())).await?.is_some())
    }

    async fn component(&self, namespace: &str, digest: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.select(statement!(COMPONENT, namespace, digest), LONG, first).await?.pop())
    }

    async fn components(&self) -> Result<Vec<(String, String)>> {
        self.select(statement!(LIST_COMPONENTS), SHORT, pair).await
    }

    async fn add_version(&self, namespace: &str, version: &Version) -> Result<Insertion> {
        let Version { handler, version, previous, created_at, deployment } = version;
        let add =
            statement!(ADD_VERSION, namespace, handler, *version, *previous, *created_at, Value::encoded(deployment));
        let make_current = statement!(SET_CURRENT_VERSION, namespace, handler, *version);
        Ok(change_all(self, [add, make_current]).await?.into())
    }

    async fn set_current_version(&self, namespace: &str, handler: &str, number: u32) -> Result<()> {
        change(self, statement!(SET_CURRENT_VERSION, namespace, handler, number)).await.map(drop)
    }

    async fn set_current_version_if(
        &self,
        namespace: &str,
        handler: &str,
        number: u32,
        current: u32,
    ) -> Result<Precondition> {
        change(self, statement!(REPLACE_CURRENT_VERSION, namespace, handler, number, current)).await.map(Into::into)
    }

    async fn current_version(&self, namespace: &str, handler: &str) -> Result<Option<u32>> {
        one(self, statement!(CURRENT_VERSION, namespace, handler), first).await
    }

    async fn versions(&self, namespace: &str, handler: &str, before: u32, limit: usize) -> Result<Vec<(Version, u64)>> {
        self.select(statement!(LIST_VERSIONS, namespace, handler, before, limit), LONG, |row| {
            Ok((columns::version(row)?, row.get(5)?))
        })
        .await
    }

    async fn version(&self, namespace: &str, handler: &str, number: Option<u32>) -> Result<Option<Version>> {
        one(self, statement!(VERSION, namespace, handler, number), columns::version).await
    }

    async fn handlers(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Version>> {
        self.select(statement!(LIST_HANDLERS, namespace, after, limit), SHORT, columns::version).await
    }
}

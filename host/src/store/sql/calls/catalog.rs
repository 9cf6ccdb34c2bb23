//! [`CatalogStore`], as SQL statements.

use async_trait::async_trait;

use super::{LONG, SHORT, change, first, one, pair};
use crate::model::version::Version;
use crate::store::sql::value::Value;
use crate::store::sql::{Backend, columns, sql};
use crate::store::{CatalogStore, Insertion, Result};

#[async_trait]
impl<B: Backend> CatalogStore for B {
    async fn put_component(&self, namespace: &str, digest: &str, wasm: bytes::Bytes) -> Result<()> {
        change(self, sql!(ADD_COMPONENT, namespace, digest, Value::Shared(wasm))).await.map(drop)
    }

    async fn has_component(&self, namespace: &str, digest: &str) -> Result<bool> {
        Ok(one(self, sql!(HAS_COMPONENT, namespace, digest), |_| Ok(())).await?.is_some())
    }

    async fn component(&self, namespace: &str, digest: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.select(sql!(COMPONENT, namespace, digest), LONG, first).await?.pop())
    }

    async fn components(&self) -> Result<Vec<(String, String)>> {
        self.select(sql!(COMPONENTS), SHORT, pair).await
    }

    async fn add_version(&self, namespace: &str, version: &Version) -> Result<Insertion> {
        let Version { handler, version, previous, created_at, deployment } = version;
        let add = sql!(ADD_VERSION, namespace, handler, *version, *previous, *created_at, Value::encoded(deployment));
        let make_current = sql!(SET_CURRENT_VERSION, namespace, handler, *version);
        Ok(self.change(vec![add.into_owned(), make_current.into_owned()]).await?.into())
    }

    async fn set_current_version(&self, namespace: &str, handler: &str, number: u32) -> Result<()> {
        change(self, sql!(SET_CURRENT_VERSION, namespace, handler, number)).await.map(drop)
    }

    async fn current_version(&self, namespace: &str, handler: &str) -> Result<Option<u32>> {
        one(self, sql!(CURRENT_VERSION, namespace, handler), first).await
    }

    async fn versions(&self, namespace: &str, handler: &str, before: u32, limit: usize) -> Result<Vec<(Version, u64)>> {
        self.select(sql!(VERSIONS, namespace, handler, before, limit), LONG, |row| {
            Ok((columns::version(row)?, row.get(5)?))
        })
        .await
    }

    async fn version(&self, namespace: &str, handler: &str, number: Option<u32>) -> Result<Option<Version>> {
        one(self, sql!(VERSION, namespace, handler, number), columns::version).await
    }

    async fn handlers(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Version>> {
        self.select(sql!(HANDLERS, namespace, after, limit), SHORT, columns::version).await
    }
}

//! [`SecretStore`], as SQL statements.

use async_trait::async_trait;

use super::{SHORT, change, one};
use crate::model::secret::SealedSecret;
use crate::store::sql::value::Value;
use crate::store::sql::{Backend, columns, sql};
use crate::store::{Existence, Result, SecretStore};

#[async_trait]
impl<B: Backend> SecretStore for B {
    async fn put_secret(&self, namespace: &str, SealedSecret { secret, sealed }: SealedSecret) -> Result<()> {
        change(self, sql!(PUT_SECRET, namespace, &secret.name, Value::encoded(&secret), &sealed[..])).await.map(drop)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SealedSecret>> {
        one(self, sql!(SECRET, namespace, name), columns::secret).await
    }

    async fn secrets(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<SealedSecret>> {
        self.select(sql!(SECRETS, namespace, after, limit), SHORT, columns::secret).await
    }

    async fn delete_secret(&self, namespace: &str, name: &str) -> Result<Existence> {
        change(self, sql!(DELETE_SECRET, namespace, name)).await.map(Into::into)
    }
}

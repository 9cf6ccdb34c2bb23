//! Setting, listing and deleting secrets. Nothing here gives a value back.

use super::Host;
use super::types::{List, Paging};
use crate::model::error::{Code, Error};
use crate::model::secret::{NewSecret, Secret, check_secret_name};

impl Host {
    /// Sets a secret, or replaces it and its terms. The next request uses it.
    pub async fn set_secret(&self, name: &str, new: NewSecret) -> Result<(), Error> {
        check_secret_name(name)?;
        new.check()?;
        let NewSecret { value, origins, in_url, in_body, readers } = new;
        let secret =
            Secret { name: name.into(), origins, in_url, in_body, readers, updated_at: self.engine.clock.now() };
        let sealed = self.engine.vault.seal(&self.namespace, secret, &value)?;
        Ok(self.engine.store.put_secret(&self.namespace, sealed).await?)
    }

    /// Lists secrets by name, without their values.
    pub async fn secrets(&self, paging: Paging) -> Result<List<Secret>, Error> {
        let (limit, after) = (paging.limit()?, paging.cursor.unwrap_or_default());
        let stored = self.engine.store.secrets(&self.namespace, &after, limit + 1).await?;
        Ok(List::by_name(stored.into_iter().map(|stored| stored.secret).collect(), limit, |secret| &secret.name))
    }

    pub async fn delete_secret(&self, name: &str) -> Result<(), Error> {
        check_secret_name(name)?;
        if self.engine.store.delete_secret(&self.namespace, name).await? == crate::store::Existence::Found {
            return Ok(());
        }
        Err(Error::new(Code::SecretNotFound, format!("there is no secret {name:?}; `stepwell secret list` lists them")))
    }
}

//! The secrets of each namespace. A secret's value goes only to the sandbox, and never back to a caller.

use std::sync::Arc;

use super::vault::Vault;
use crate::engine::environment::{Environment, SecretLookup};
use crate::engine::types::{List, Paging, SecretKey};
use crate::model::error::{Code, Error};
use crate::model::secret::{NewSecret, Secret, check_secret_name};
use crate::store::{self, Existence, SecretStore};

pub struct Secrets {
    vault: Vault,
    store: Arc<dyn SecretStore>,
    environment: Arc<dyn Environment>,
}

impl Secrets {
    pub(super) fn new(store: Arc<dyn SecretStore>, key: SecretKey, environment: Arc<dyn Environment>) -> Self {
        Self { vault: Vault::new(key), store, environment }
    }

    pub fn warn_of_unusable_key(&self) {
        self.vault.warn_of_unusable_key();
    }

    pub async fn set(&self, namespace: &str, name: &str, new: NewSecret) -> Result<(), Error> {
        check_secret_name(name)?;
        new.check()?;
        let NewSecret { value, origins, in_url, in_body, readers } = new;
        let secret =
            Secret { name: name.into(), origins, in_url, in_body, readers, updated_at: self.environment.now() };
        let sealed = self.vault.seal(namespace, secret, &value)?;
        Ok(self.store.put_secret(namespace, sealed).await?)
    }

    /// Reads and decrypts a secret. The outer error is the store's.
    pub async fn open(&self, namespace: &str, name: &str) -> store::Result<SecretLookup> {
        let sealed = self.store.secret(namespace, name).await?;
        Ok(sealed.map(|sealed| self.vault.open(namespace, sealed)).transpose())
    }

    pub async fn list(&self, namespace: &str, paging: Paging) -> Result<List<Secret>, Error> {
        let limit = paging.limit()?;
        let stored = self.store.secrets(namespace, &paging.cursor.unwrap_or_default(), limit + 1).await?;
        Ok(List::by_name(stored.into_iter().map(|stored| stored.secret).collect(), limit, |secret| &secret.name))
    }

    pub async fn delete(&self, namespace: &str, name: &str) -> Result<(), Error> {
        check_secret_name(name)?;
        match self.store.delete_secret(namespace, name).await? {
            Existence::Found => Ok(()),
            Existence::NotFound => {
                let message = format!("there is no secret {name:?}; `stepwell secret list` lists them");
                Err(Error::new(Code::SecretNotFound, message))
            }
        }
    }
}

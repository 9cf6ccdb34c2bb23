//! API tokens: creating, listing, revoking and recognising them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::engine::cluster::{Cluster, Notice};
use crate::engine::environment::Environment;
use crate::engine::types::{IssuedToken, List, NewToken, Paging};
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::token::{HOST_TOKEN, TOKEN_PREFIX, Token, digest_of};
use crate::store::{self, Existence, Insertion, TokenStore};

pub struct Tokens {
    /// It never goes back to false, because a revoked token stays in the store.
    any_exist: AtomicBool,
    store: Arc<dyn TokenStore>,
    environment: Arc<dyn Environment>,
    cluster: Arc<Cluster>,
}

impl Tokens {
    pub(super) async fn open(
        store: Arc<dyn TokenStore>,
        environment: Arc<dyn Environment>,
        cluster: Arc<Cluster>,
    ) -> store::Result<Self> {
        Ok(Self { any_exist: store.has_tokens().await?.into(), store, environment, cluster })
    }

    pub async fn create(&self, namespace: &str, NewToken { name, role }: NewToken) -> Result<IssuedToken, Error> {
        check_name("the token's name", &name)?;
        let value = format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()));
        let created_at = self.environment.now();
        let token = Token { namespace: namespace.into(), name, role, created_at, revoked_at: None };
        if token.name == HOST_TOKEN
            || self.store.add_token(digest_of(&value), token.clone()).await? == Insertion::NameTaken
        {
            let message = format!("the name {:?} is or was another token's; choose another", token.name);
            return Err(Error::new(Code::TokenConflict, message));
        }
        self.note_created();
        self.cluster.send(&Notice::Tokens);
        Ok(IssuedToken { token, value })
    }

    pub async fn list(&self, namespace: &str, paging: Paging) -> Result<List<Token>, Error> {
        let limit = paging.limit()?;
        let tokens = self.store.tokens(namespace, &paging.cursor.unwrap_or_default(), limit + 1).await?;
        Ok(List::by_name(tokens, limit, |token| &token.name))
    }

    pub async fn revoke(&self, namespace: &str, name: &str) -> Result<(), Error> {
        match self.store.revoke_token(namespace, name, self.environment.now()).await? {
            Existence::Found => Ok(()),
            Existence::NotFound => {
                let message = format!("there is no token {name:?} in this namespace; `stepwell token list` lists them");
                Err(Error::new(Code::TokenNotFound, message))
            }
        }
    }

    /// Returns the token with that value, unless it is revoked.
    pub async fn recognise(&self, value: &str) -> Result<Option<Token>, Error> {
        Ok(self.store.token(digest_of(value)).await?.filter(|token| token.revoked_at.is_none()))
    }

    /// Whether a token has ever been created, in any namespace.
    pub fn any_exist(&self) -> bool {
        self.any_exist.load(SeqCst)
    }

    pub fn note_created(&self) {
        self.any_exist.store(true, SeqCst);
    }

    /// Asks the store whether another host has created the first token.
    pub async fn poll(&self) {
        if !self.any_exist() && self.store.has_tokens().await.unwrap_or(false) {
            self.note_created();
        }
    }
}

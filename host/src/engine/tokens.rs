//! Creating, listing, revoking and recognising tokens.

use std::sync::atomic::Ordering::SeqCst;

use super::Host;
use super::sight::News;
use super::types::{IssuedToken, List, NewToken, Paging};
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::token::{HOST_TOKEN, TOKEN_PREFIX, Token, digest_of};

impl Host {
    /// Makes a token for this namespace. From then on the HTTP API needs one, on loopback too.
    pub async fn create_token(&self, NewToken { name, role }: NewToken) -> Result<IssuedToken, Error> {
        check_name("the token's name", &name)?;
        let (engine, value) = (&self.engine, format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>())));
        let (namespace, created_at) = (self.namespace.to_string(), engine.clock.now());
        let token = Token { namespace, name, role, created_at, revoked_at: None };
        if token.name == HOST_TOKEN
            || engine.store.add_token(digest_of(&value), token.clone()).await? == crate::store::Insertion::NameTaken
        {
            let message = format!("the name {:?} is or was another token's; choose another", token.name);
            return Err(Error::new(Code::TokenConflict, message));
        }
        engine.has_tokens.store(true, SeqCst);
        engine.sight.tell(&News::Tokens);
        Ok(IssuedToken { token, value })
    }

    /// Lists tokens by name, revoked ones too.
    pub async fn tokens(&self, paging: Paging) -> Result<List<Token>, Error> {
        let (limit, after) = (paging.limit()?, paging.cursor.unwrap_or_default());
        Ok(List::by_name(self.engine.store.tokens(&self.namespace, &after, limit + 1).await?, limit, |token| {
            &token.name
        }))
    }

    /// The next request with that token is refused.
    pub async fn revoke_token(&self, name: &str) -> Result<(), Error> {
        let is_known = self.engine.store.revoke_token(&self.namespace, name, self.engine.clock.now()).await?;
        let message = || format!("there is no token {name:?} in this namespace; `stepwell token list` lists them");
        (is_known == crate::store::Existence::Found)
            .then_some(())
            .ok_or_else(|| Error::new(Code::TokenNotFound, message()))
    }

    /// Once true, it stays so.
    pub(crate) fn has_tokens(&self) -> bool {
        self.engine.has_tokens.load(SeqCst)
    }

    pub(crate) async fn recognise(&self, value: &str) -> Result<Option<Token>, Error> {
        Ok(self.engine.store.token(digest_of(value)).await?.filter(|token| token.revoked_at.is_none()))
    }

    /// The same host, with that token's name in the entries that it asks for.
    pub(crate) fn acting_for(self, caller: Option<String>) -> Self {
        Self { caller, ..self }
    }
}

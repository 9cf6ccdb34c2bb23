//! Signs and checks the tokens of links, with the key that each run's journal holds.

use super::Storage;
use crate::model::error::{Code, Error};
use crate::model::link::LinkToken;
use crate::model::rows::{RunKey, RunRow};
use crate::model::time::Timestamp;

impl Storage {
    pub async fn sign_link(&self, run: RunKey, expires_at: Timestamp) -> Result<LinkToken, Error> {
        Ok(LinkToken::sign(run, expires_at, &self.replay_start(run, 1).await??.seed))
    }

    /// Returns the run that a link shows, and when the link expires.
    pub async fn check_link(&self, token: &str, now: Timestamp) -> Result<(RunRow, Timestamp), Error> {
        let unknown = || Error::new(Code::LinkNotFound, "there is no such link, or its run was deleted");
        let token = LinkToken::parse(token).ok_or_else(unknown)?;
        let row = self.reader.run(token.run).await?.ok_or_else(unknown)?;
        if !self.replay_start(row.key, 1).await?.is_ok_and(|start| token.is_signed(&start.seed)) {
            return Err(unknown());
        }
        if token.expires_at <= now {
            return Err(Error::new(Code::Expired, "the link has expired; make a new one"));
        }
        Ok((row, token.expires_at))
    }
}

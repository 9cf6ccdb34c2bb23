//! An upgrade for a caller that may not read runs. It learns how many runs moved, and the code for each that did not.

use super::Replayer;
use crate::engine::types::{Caller, Kept, Upgrade, Upgraded};
use crate::model::error::{Code, Error};

const REASON: &str = "the role `deploy` may not read runs; to see which and why, repeat this with the role `operate`";

impl Replayer {
    pub async fn upgrade_blindly(&self, caller: &Caller, handler: &str, upgrade: Upgrade) -> Result<Upgraded, Error> {
        // The answer would show whether a run with a guessed id exists, and what its handler is.
        if upgrade.runs.is_some() {
            let message = "the role `deploy` may not name runs; upgrade all of them, or use a token with `operate`";
            return Err(Error::new(Code::Forbidden, message));
        }
        let Upgraded { moved, kept, next } = self.upgrade(caller, handler, upgrade).await.map_err(without_cause)?;
        // An id is often a customer's. A reason may quote operations' names, fingerprints and the guest's last output,
        // while a code is always one of the host's own.
        let blind = |Kept { code, .. }| Kept { run: String::new(), code, reason: REASON.into(), details: None };
        Ok(Upgraded { moved: vec![String::new(); moved.len()], kept: kept.into_iter().map(blind).collect(), next })
    }
}

/// A store's error may quote the row that it could not read.
fn without_cause(error: Error) -> Error {
    if error.code.http_status() < 500 {
        return error;
    }
    tracing::warn!("an upgrade failed: {}", error.message);
    let message = "the upgrade was cut short, and the host's log has the cause; it is safe to upgrade again";
    Error { message: message.into(), ..error }
}

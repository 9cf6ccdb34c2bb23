//! Relays deliver what journals hold to the outside: at least once, and in order for each run.

mod breaker;
mod courier;
mod files;
mod settings;
mod slack;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::courier::Courier;
pub use self::settings::{Destination, Relay};
use super::types::{List, Paging};
use super::{Engine, Host};
use crate::model::error::{Code, Error};
use crate::model::relay::{RelayRow, SetAside};

const SET_ASIDE_SHOWN: usize = 100;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RelayHealth {
    pub name: String,
    pub state: RelayState,
    /// How many runs it is behind with.
    pub backlog: u64,
    /// The last failure, until a delivery succeeds.
    pub error: Option<String>,
    /// How many entries were refused for good.
    pub set_aside: u64,
    /// The last 100 of those, newest first.
    pub latest_set_aside: Vec<SetAside>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RelayState {
    Healthy,
    Failing,
    /// Its breaker is open.
    Open,
    /// No host delivers to it, but its backlog is kept.
    Absent,
}

/// Why an entry was not delivered.
enum Miss {
    /// This entry will never be taken.
    Refused(String),
    Failed(String),
    /// The destination asks for a pause.
    Busy(Duration),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}

impl Miss {
    fn check(reply: &http::Response<Bytes>) -> Result<(), Self> {
        let seconds = reply.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        let answered = format!("it answered {}", reply.status());
        match (reply.status().as_u16(), seconds) {
            (200..300, _) => Ok(()),
            (400 | 413 | 422, _) => Err(Self::Refused(answered)),
            (429 | 503, Some(seconds)) => Err(Self::Busy(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))),
            _ => Err(Self::Failed(answered)),
        }
    }
}

impl Engine {
    pub(super) async fn start_relays(self: &Arc<Self>) -> Result<(), Error> {
        let stored = self.store.relays().await?;
        for RelayRow { name, .. } in &stored {
            if self.state_of(name).await?.0 == RelayState::Absent {
                tracing::warn!(
                    "the relay {name:?} is not set here, so its backlog grows; `stepwell relays delete` ends that"
                );
            }
        }
        for row in self.couriers.iter().map(|courier| courier.row()).filter(|row| !stored.contains(row)) {
            self.store.put_relay(row).await?;
        }
        for courier in self.couriers.clone() {
            let engine = self.clone();
            self.duties.spawn(async move { engine.with_last_chance(courier.serve(&engine)).await });
        }
        Ok(())
    }

    async fn state_of(&self, name: &str) -> Result<(RelayState, Option<String>), Error> {
        let (own, duty) =
            (self.couriers.iter().find(|courier| self.executes && courier.name() == name), Courier::duty(name));
        if let Some(peers) = self.peers.as_ref().filter(|peers| !peers.holds(&duty))
            && let Some(text) = peers.description(&duty).await?
        {
            return Ok(serde_json::from_str(&text).unwrap_or((RelayState::Healthy, None)));
        }
        Ok(own.map_or((RelayState::Absent, None), |courier| courier.state()))
    }
}

impl Host {
    /// Lists the relays, which all namespaces share.
    pub async fn relays(&self, paging: Paging) -> Result<List<RelayHealth>, Error> {
        let (limit, mut relays) = (paging.limit()?, Vec::new());
        let mut names: Vec<_> = self.engine.store.relays().await?.into_iter().map(|relay| relay.name).collect();
        names.sort();
        for name in names.into_iter().filter(|name| Some(name) > paging.cursor.as_ref()).take(limit + 1) {
            let arrears = self.engine.store.relay_totals(&name, SET_ASIDE_SHOWN).await?;
            let (state, error) = self.engine.state_of(&name).await?;
            let (backlog, set_aside, latest_set_aside) = (arrears.runs, arrears.set_aside, arrears.latest);
            relays.push(RelayHealth { name, state, backlog, error, set_aside, latest_set_aside });
        }
        Ok(List::by_name(relays, limit, |relay| &relay.name))
    }

    /// Forgets a relay that is no longer set, with all that it has not delivered.
    pub async fn delete_relay(&self, name: &str) -> Result<(), Error> {
        if self.engine.state_of(name).await?.0 != RelayState::Absent {
            let message =
                format!("a host delivers to the relay {name:?}; take it out of the settings and restart first");
            return Err(Error::new(Code::RelayInUse, message));
        }
        let missing =
            || Error::new(Code::RelayNotFound, format!("there is no relay {name:?}; `stepwell relays` lists them"));
        (self.engine.store.delete_relay(name).await? == crate::store::Existence::Found)
            .then_some(())
            .ok_or_else(missing)
    }
}

//! The methods of [`Host`] for operators: tokens, relays, metrics, backups and checks.

use std::fs::File;

use super::Host;
use crate::engine::assembly::Engine;
use crate::engine::telemetry::{Gauges, Lag};
use crate::engine::types::{IssuedToken, List, NewToken, Paging, Redelivery, RelayHealth, Verified};
use crate::model::error::Error;
use crate::model::token::Token;

impl Host {
    /// Creates a token for this namespace. From then on the HTTP API requires a token, even on loopback.
    pub async fn create_token(&self, new: NewToken) -> Result<IssuedToken, Error> {
        self.engine.catalog.tokens.create(&self.caller.namespace, new).await
    }

    /// Lists tokens by name, including revoked ones.
    pub async fn tokens(&self, paging: Paging) -> Result<List<Token>, Error> {
        self.engine.catalog.tokens.list(&self.caller.namespace, paging).await
    }

    /// Revokes a token. The next request with that token is refused.
    pub async fn revoke_token(&self, name: &str) -> Result<(), Error> {
        self.engine.catalog.tokens.revoke(&self.caller.namespace, name).await
    }

    /// Whether a token has ever been created, in any namespace.
    pub(crate) fn has_tokens(&self) -> bool {
        self.engine.catalog.tokens.any_exist()
    }

    /// Returns the token with that value, unless it is revoked.
    pub(crate) async fn recognise(&self, value: &str) -> Result<Option<Token>, Error> {
        self.engine.catalog.tokens.recognise(value).await
    }

    /// Lists the relays, which all namespaces share.
    pub async fn relays(&self, paging: Paging) -> Result<List<RelayHealth>, Error> {
        self.engine.relays.list(paging).await
    }

    /// Puts what a relay has set aside back into its backlog, and has the relay try again at once.
    pub async fn redeliver_relay(&self, name: &str) -> Result<Redelivery, Error> {
        self.engine.relays.redeliver(name).await
    }

    /// Forgets a relay that is no longer in any host's settings, with everything that it has not delivered.
    pub async fn delete_relay(&self, name: &str) -> Result<(), Error> {
        self.engine.relays.delete(name).await
    }

    /// Returns the host's metrics, for all namespaces, as OpenMetrics text.
    pub async fn metrics(&self) -> String {
        let Engine { environment, tasks, telemetry, blobs, executor, relays, queues, throttles, .. } = &*self.engine;
        let (executing, parked) = executor.counts();
        telemetry.render(&Gauges {
            executing,
            parked,
            // If the store is failing, what is read from it is left out, because the other metrics are needed most then.
            relays: relays.for_metrics().await.unwrap_or_default(),
            blobs: blobs.usage().await.unwrap_or_default(),
            queues: queues.list(None).await.unwrap_or_default(),
            throttles: throttles.for_metrics().await.unwrap_or_default(),
            now: environment.now(),
            tasks: tasks.states(),
            lag: self.lag(),
            socket_waits: environment.socket_waits(),
            shortages: executor.shortages(),
            instance_limit: executor.instance_limit(),
        })
    }

    pub(crate) fn lag(&self) -> Lag {
        self.engine.progress.lag()
    }

    /// Returns a temporary file with a snapshot of all namespaces, for `stepwell restore`.
    pub async fn backup(&self) -> Result<File, Error> {
        self.engine.maintenance.backup().await
    }

    /// Checks the runs of all namespaces against their journals, and then the blobs. The first call also checks the database and the
    /// components. Call it again until `next` is `None`.
    pub async fn verify(&self, paging: Paging) -> Result<Verified, Error> {
        self.engine.maintenance.verify(paging).await
    }
}

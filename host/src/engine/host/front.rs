//! The methods of [`Host`] through which an application's users reach runs: asks, state, links, hooks and webhooks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;

use super::Host;
use crate::engine::types::{AskAnswer, Link, NewAsk, NewLink};
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::link;
use crate::model::rows::{HookRow, RunKey};
use crate::model::stream::{Output, Place};
use crate::model::version::Version;

impl Host {
    /// Sends an event to a run, and waits up to `wait` for the handler's answer. It fails with `RunEnded` or `NotAnswered`
    /// if the handler will never give one.
    pub async fn ask(&self, id: &str, ask: NewAsk, wait: Duration) -> Result<AskAnswer, Error> {
        self.ask_then(id, ask, wait, || {}).await
    }

    /// Like [`Self::ask`], and calls `on_disk` before it begins to wait.
    pub(crate) async fn ask_then(
        &self,
        id: &str,
        ask: NewAsk,
        wait: Duration,
        on_disk: impl FnOnce(),
    ) -> Result<AskAnswer, Error> {
        let (run, event) = self.engine.commands.send_ask(&self.caller, id, ask).await?;
        on_disk();
        self.engine.queries.await_answer(run, event, wait).await
    }

    /// Returns the keys that a run's handler has set. It needs no instance, and works after the run has ended.
    pub async fn state(&self, id: &str) -> Result<BTreeMap<String, Json>, Error> {
        let storage = &self.engine.storage;
        Ok(storage.reader().state(storage.find_run(&self.caller.namespace, id).await?.key).await?)
    }

    /// Makes a URL at which a browser can read a run's chunks and status, with no token.
    pub async fn create_link(&self, id: &str, link: NewLink) -> Result<Link, Error> {
        let storage = &self.engine.storage;
        let expires_at = self.engine.environment.now().plus_millis(link::check_ttl(link.ttl_ms)?);
        let token = storage.sign_link(storage.find_run(&self.caller.namespace, id).await?.key, expires_at).await?;
        Ok(Link { url: token.url(&self.engine.executor.public_url), expires_at })
    }

    /// Streams what a link shows, in whichever namespace its run is. It returns `None` if nothing follows `after`, and
    /// nothing ever will.
    pub(crate) async fn follow_link(
        &self,
        token: &str,
        after: Place,
    ) -> Result<Option<impl Stream<Item = Result<(Option<Place>, Output), Error>> + Send + use<>>, Error> {
        self.engine.queries.follow_link(token, after).await
    }

    pub(crate) async fn find_hook(&self, hook_token: &str) -> Result<(RunKey, HookRow), Error> {
        self.engine.commands.find_hook(hook_token).await
    }

    /// Delivers a request as an event to the run that created the hook, in whichever namespace that run is.
    pub(crate) async fn call_hook(&self, hook_token: &str, request: http::Request<&[u8]>) -> Result<(), Error> {
        self.engine.commands.call_hook(hook_token, request).await
    }

    pub(crate) async fn find_webhook(&self, handler: &str) -> Result<Arc<Version>, Error> {
        self.engine.webhooks.find(&self.caller.namespace, handler).await
    }

    /// Passes a request to a version that [`Self::find_webhook`] has returned.
    pub(crate) async fn call_webhook(
        &self,
        version: &Version,
        request: http::Request<&[u8]>,
    ) -> Result<http::Response<Vec<u8>>, Error> {
        self.engine.webhooks.call(&self.caller.namespace, version, request).await
    }
}

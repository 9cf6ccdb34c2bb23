//! Finds a command's namespace, and points out one that holds nothing. Namespaces are not declared, so a mistyped name is
//! otherwise a new one.

use bytes::Bytes;
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Client, Content};
use crate::engine::types::List;

/// Runs and schedules need a handler, so a namespace is in use only if one of these lists has an item.
const LISTS: [&str; 3] = ["/v1/handlers", "/v1/secrets", "/v1/tokens"];

/// Whether a request can put the first thing into a namespace.
pub fn can_create(method: &Method, path: &str) -> bool {
    match *method {
        Method::POST => path == "/v1/tokens" || (path.starts_with("/v1/handlers/") && path.ends_with("/versions")),
        Method::PUT => path.starts_with("/v1/secrets/"),
        _ => false,
    }
}

impl<'a> Client<'a> {
    /// Returns the namespace that the user has named, or else the one that the token is for.
    pub async fn namespace(&mut self) -> anyhow::Result<Option<String>> {
        #[derive(Deserialize)]
        struct Identity {
            namespace: Option<String>,
        }
        match &self.settings.namespace {
            Some(name) => Ok(Some(name.clone())),
            None => Ok(self.get::<Identity>("/v1/whoami").await?.namespace),
        }
    }

    /// Returns the namespace that the user has named, if the host shows that it is empty.
    pub(super) async fn unused_namespace(&self) -> Option<&'a str> {
        let name = self.settings.namespace.as_deref().filter(|&name| name != "default")?;
        for list in LISTS {
            let reply = self
                .exchange(&HeaderMap::new(), &Method::GET, &format!("{list}?limit=1"), Content::Whole(Bytes::new()))
                .await
                .ok()?;
            let body = reply.into_body().collect().await.ok()?.to_bytes();
            if !serde_json::from_slice::<List<IgnoredAny>>(&body).ok()?.items.is_empty() {
                return None;
            }
        }
        Some(name)
    }
}

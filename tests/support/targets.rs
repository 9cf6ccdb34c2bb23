//! Requests to a set of hosts that a test keeps killing and replacing.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use parking_lot::Mutex;
use rand::seq::IndexedRandom;

use super::*;

#[derive(Clone, Default)]
pub struct Targets(Arc<Mutex<Vec<Api>>>);

impl Targets {
    pub fn aim_at(&self, hosts: &[Serving]) {
        *self.0.lock() = hosts.iter().map(|host| Api::clone(host)).collect();
    }

    pub fn any(&self) -> Api {
        self.0.lock().choose(&mut rand::rng()).unwrap().clone()
    }

    /// Returns `None` if the request may or may not have taken effect.
    pub async fn once(&self, method: &str, path: &str, body: impl Into<Body>) -> Option<(u16, Bytes)> {
        self.any().try_call(method, path, body).await.filter(|(status, _)| *status != 503)
    }

    pub async fn insist(&self, method: &str, path: &str, body: impl Into<Bytes>) -> (u16, Bytes) {
        let body = body.into();
        loop {
            match self.once(method, path, body.clone()).await {
                Some(reply) => return reply,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    }

    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> Value {
        let (status, reply) = self.insist("POST", path, body).await;
        assert!([200, 201].contains(&status), "{path}: {reply:?}");
        serde_json::from_slice(&reply).unwrap()
    }
}

//! An application's users, who ask runs, read their streams, and call hooks and webhook handlers. Every third seed has them.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::Body;
use stepwell::Host;
use stepwell::internal::{Auth, router};
use tower::ServiceExt;

use super::program::root;
use super::world::World;
use super::{asks, hooks, streams, webhooks};
use crate::support::*;

/// A host, with the routes for which the library has no call.
pub struct Front {
    pub host: Host,
    /// It takes long to build, and many hosts never need it.
    router: OnceLock<Router>,
}

impl Front {
    pub fn of(host: &Host) -> Arc<Self> {
        Arc::new(Self { host: host.clone(), router: OnceLock::new() })
    }

    /// The request goes straight into the router, with no socket.
    pub async fn request(&self, method: &str, url: &str, body: &str) -> http::Response<Body> {
        let request = http::Request::builder().method(method).uri(url).body(Body::from(body.to_owned())).unwrap();
        let router = self.router.get_or_init(|| router(self.host.clone(), Auth::default()));
        router.clone().oneshot(request).await.unwrap()
    }
}

pub async fn act(world: Arc<World>, front: Arc<Front>) {
    match world.draw(0..10) {
        0..=3 => asks::ask(&world, &front.host).await,
        4..=6 => streams::read_a_while(&world, &front).await,
        _ => webhooks::call(&world, &front).await,
    }
}

/// Checks that callers and readers get all that there is, now that nothing fails.
pub async fn come_back(world: &World, hosts: &[Host]) {
    let fronts = Vec::from_iter(hosts.iter().map(Front::of));
    futures::future::join(asks::ask_again(world, hosts), streams::read_to_the_end(world, &fronts)).await;
}

/// An operation for a program, of a kind that only these seeds have.
pub fn op(world: &World, depth: u32) -> Value {
    match world.draw(0..10) {
        0..=3 if depth < 2 => asks::op(world, depth),
        4..=6 => hooks::op(world),
        7 => json!({"op": "get_state", "run": root(world)}),
        _ => set_state(world),
    }
}

pub fn set_state(world: &World) -> Value {
    let value = world.chance(0.8).then(|| world.draw(0..1000));
    json!({"op": "state", "key": format!("key-{}", world.draw(0..3)), "value": value})
}

//! What is deployed and configured in each namespace: components, handlers' versions, secrets and API tokens.

mod components;
mod handlers;
mod secrets;
mod tokens;
mod vault;

use std::sync::Arc;

use self::components::Components;
pub use self::components::digest_of_component;
use self::handlers::Handlers;
use self::secrets::Secrets;
use self::tokens::Tokens;
use crate::engine::cluster::Cluster;
use crate::engine::environment::Environment;
use crate::engine::tasks::Tasks;
use crate::engine::types::SecretKey;
use crate::store::{self, Store};

/// Unused code is looked for once in this many poll periods, and is unloaded at the first or second look.
const UNLOAD_EVERY_POLLS: u32 = 5;

pub struct Catalog {
    pub components: Arc<Components>,
    pub handlers: Arc<Handlers>,
    pub secrets: Secrets,
    pub tokens: Tokens,
}

impl Catalog {
    pub async fn open(
        store: Arc<dyn Store>,
        secret_key: SecretKey,
        environment: Arc<dyn Environment>,
        cluster: Arc<Cluster>,
        tasks: Arc<Tasks>,
    ) -> store::Result<Self> {
        let components = Arc::new(Components::new(store.clone(), environment.sandbox().clone()));
        let handlers = Handlers::new(store.clone(), components.clone(), environment.clone(), cluster.clone(), tasks);
        Ok(Self {
            components,
            handlers: Arc::new(handlers),
            secrets: Secrets::new(store.clone(), secret_key, environment.clone()),
            tokens: Tokens::open(store, environment, cluster).await?,
        })
    }

    /// Starts the task that unloads the code that neither an instance nor a current version needs.
    pub fn start(&self, environment: &Arc<dyn Environment>, tasks: &Arc<Tasks>) {
        let handlers = self.handlers.clone();
        let sandbox = environment.sandbox().clone();
        let period = UNLOAD_EVERY_POLLS * environment.poll_period();
        let host_tasks = tasks.clone();
        tasks.spawn_loop("unloading", move || {
            let handlers = handlers.clone();
            let sandbox = sandbox.clone();
            let tasks = host_tasks.clone();
            async move {
                while tasks.until_stopping(tokio::time::sleep(period)).await.is_some() {
                    sandbox.unload_unused(&handlers.current_components());
                }
            }
        });
    }
}

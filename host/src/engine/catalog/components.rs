//! The WebAssembly components that have been uploaded, each named by its digest.

use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::model::error::{Code, Error};
use crate::model::limits::{COMPONENT_BYTES, check_name};
use crate::model::version::Deployment;
use crate::sandbox::{self, Program, Sandbox};
use crate::store::{self, CatalogStore};

pub struct Components {
    store: Arc<dyn CatalogStore>,
    sandbox: Arc<Sandbox>,
}

impl Components {
    pub(super) fn new(store: Arc<dyn CatalogStore>, sandbox: Arc<Sandbox>) -> Self {
        Self { store, sandbox }
    }

    /// Returns the component's digest. A component that does not compile is not stored.
    pub async fn upload(&self, namespace: &str, wasm: Bytes) -> Result<String, Error> {
        if wasm.len() > COMPONENT_BYTES {
            return Err(Error::too_large("the component", COMPONENT_BYTES, wasm.len(), "build it smaller"));
        }
        let digest = digest_of_component(wasm.clone()).await;
        if !self.exists(namespace, &digest).await? {
            self.sandbox.program(&digest, async { Ok(wasm.clone()) }).await?;
            self.store.put_component(namespace, &digest, wasm).await?;
            sandbox::give_memory_back();
        }
        Ok(digest)
    }

    pub async fn exists(&self, namespace: &str, digest: &str) -> store::Result<bool> {
        self.store.has_component(namespace, digest).await
    }

    /// Returns the namespace and the digest of every component.
    pub async fn all(&self) -> store::Result<Vec<(String, String)>> {
        self.store.components().await
    }

    pub async fn bytes(&self, namespace: &str, digest: &str) -> Result<Vec<u8>, Error> {
        self.store.component(namespace, digest).await?.ok_or_else(|| not_found(digest))
    }

    /// Returns the compiled code of a stored component.
    pub async fn program(&self, namespace: &str, digest: &str) -> Result<Arc<Program>, Error> {
        self.sandbox.program(digest, async { self.bytes(namespace, digest).await.map(Bytes::from) }).await
    }

    /// Checks a deployment's settings, and that its component has been uploaded.
    pub async fn check_deployment(&self, namespace: &str, deployment: &Deployment) -> Result<(), Error> {
        check_name("the component's digest", &deployment.component)?;
        deployment.check()?;
        if self.exists(namespace, &deployment.component).await? {
            Ok(())
        } else {
            Err(not_found(&deployment.component))
        }
    }
}

fn not_found(digest: &str) -> Error {
    Error::new(Code::ComponentNotFound, format!("there is no component {digest:?}; upload it first, to /v1/components"))
}

/// Hashes on a blocking thread, because a component may be large.
pub async fn digest_of_component(wasm: Bytes) -> String {
    tokio::task::spawn_blocking(|| hex::encode(Sha256::digest(wasm))).await.expect("hashing does not panic")
}

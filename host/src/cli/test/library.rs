//! Builds and compiles the handlers of tests, each once for as long as its files stay the same.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::stage::Cast;
use crate::cli::deploy::{Deployable, VersionFlags};
use crate::cli::project::Fingerprint;
use crate::cli::settings::{Settings, engine_cache};
use crate::engine::environment::{ComponentStub, SharedSandbox};
use crate::model::version::Deployment;
use crate::project::user_cache;
use crate::store::sqlite::make_folder;

pub const INSTANCES: u32 = 256;

#[derive(Clone)]
pub struct Handler {
    pub name: String,
    pub deployment: Deployment,
    pub component: ComponentStub,
}

pub struct Library {
    sandbox: Arc<SharedSandbox>,
    loaded: BTreeMap<PathBuf, (VersionFlags, Fingerprint, Handler)>,
}

impl Library {
    /// The cache is shared with `stepwell run`, since compiling takes far longer than a scenario.
    pub fn in_data_folder(settings: &Settings) -> anyhow::Result<Self> {
        make_folder(&settings.data)?;
        Ok(Self::new(SharedSandbox::with_engine_cache(INSTANCES, settings.data.join("cache"), engine_cache())?))
    }

    /// Leaves nothing in the current folder.
    pub fn in_user_cache() -> anyhow::Result<Self> {
        Ok(Self::new(SharedSandbox::in_shared_cache(INSTANCES, &user_cache()?.join("tests"), engine_cache())?))
    }

    fn new(sandbox: SharedSandbox) -> Self {
        Self { sandbox: sandbox.into(), loaded: BTreeMap::new() }
    }

    /// Returns the handler under test, with `config` over its own, and the `others`.
    pub async fn cast(
        &mut self,
        (source, flags): (&Path, &VersionFlags),
        config: &BTreeMap<String, String>,
        others: impl IntoIterator<Item = PathBuf>,
    ) -> anyhow::Result<Cast> {
        let mut handlers = vec![self.load(source, flags).await?];
        handlers[0].deployment.config.extend(config.clone());
        for other in others {
            handlers.push(self.load(&other, &VersionFlags::default()).await?);
        }
        Ok(Cast { sandbox: self.sandbox.clone(), handlers, seed: 0 })
    }

    async fn load(&mut self, source: &Path, flags: &VersionFlags) -> anyhow::Result<Handler> {
        if let Some((known_flags, files, handler)) = self.loaded.get(source)
            && known_flags == flags
            && *files == Fingerprint::of(source)
        {
            return Ok(handler.clone());
        }
        let Deployable { name, wasm, mut deployment, .. } = Deployable::read(source, flags.clone()).await?;
        let files = Fingerprint::of(source);
        let sandbox = self.sandbox.clone();
        let component = tokio::task::spawn_blocking(move || sandbox.load(&wasm)).await??;
        deployment.component = component.digest.clone();
        let handler = Handler { name, deployment, component };
        self.loaded.insert(source.into(), (flags.clone(), files, handler.clone()));
        Ok(handler)
    }
}

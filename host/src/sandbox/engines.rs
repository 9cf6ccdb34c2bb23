//! Keeps the compiled code of each engine that is in use in memory, once. `split` says what an engine is.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use wasmtime::component::Component;

/// An engine stays in memory for as long as a program holds this.
#[derive(Default)]
pub struct SharedEngine {
    code: OnceLock<Component>,
    filling: Mutex<()>,
}

impl SharedEngine {
    /// Returns the code, and calls `fill` if there is none yet. Other callers wait meanwhile.
    pub fn code(&self, fill: impl FnOnce() -> wasmtime::Result<Component>) -> wasmtime::Result<&Component> {
        let _filling = self.filling.lock();
        match self.code.get() {
            Some(code) => Ok(code),
            None => fill().map(|code| self.code.get_or_init(|| code)),
        }
    }
}

#[derive(Default)]
pub struct Engines(Mutex<HashMap<String, Weak<SharedEngine>>>);

impl Engines {
    pub fn get(&self, digest: &str) -> Arc<SharedEngine> {
        let mut engines = self.0.lock();
        engines.retain(|_, engine| engine.strong_count() > 0);
        engines.get(digest).and_then(Weak::upgrade).unwrap_or_else(|| {
            let engine = Arc::default();
            engines.insert(digest.into(), Arc::downgrade(&engine));
            engine
        })
    }

    /// Returns the digests of the engines that are in memory, or on their way there.
    pub fn digests(&self) -> Vec<String> {
        let engines = self.0.lock();
        engines.iter().filter(|(_, engine)| engine.strong_count() > 0).map(|(digest, _)| digest.clone()).collect()
    }
}

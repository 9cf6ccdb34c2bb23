//! Keeps the compiled code of the components that are in use in memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Program, Sandbox};
use crate::model::error::{Code, Error};

/// Loading code from the cache on disk takes only milliseconds, so few components need to stay in memory.
const MOST_LOADED: usize = 64;

/// The first task that wants a component fills its cell, and the others wait for that task.
type Cell = Arc<OnceCell<Arc<Program>>>;

pub struct LoadedPrograms(Mutex<State>);

struct State {
    recent: LruCache<String, Loaded>,
    pinned: HashMap<String, Cell>,
}

#[derive(Default)]
struct Loaded {
    cell: Cell,
    /// Whether the component has been asked for since the last [`Sandbox::unload_unused`].
    was_wanted: bool,
}

impl Default for LoadedPrograms {
    fn default() -> Self {
        Self(Mutex::new(State { recent: LruCache::new(MOST_LOADED), pinned: HashMap::new() }))
    }
}

impl LoadedPrograms {
    /// Returns the digests of the components that are in memory, or on their way there.
    pub fn digests(&self) -> HashSet<String> {
        self.0.lock().recent.iter().map(|(digest, _)| digest.clone()).collect()
    }

    fn cell(&self, digest: &str) -> Cell {
        let State { recent, pinned } = &mut *self.0.lock();
        if let Some(cell) = pinned.get(digest) {
            return cell.clone();
        }
        if !recent.contains_key(digest) {
            recent.insert(digest.into(), Loaded::default());
        }
        let loaded = recent.get_mut(digest).expect("the entry has just been inserted");
        loaded.was_wanted = true;
        loaded.cell.clone()
    }
}

impl Sandbox {
    /// Returns a component's code from memory or from the cache on disk. Only if neither has it, `wasm` is awaited and
    /// compiled. The error `overloaded` means that the host is short of memory or files.
    pub async fn program(
        self: &Arc<Self>,
        digest: &str,
        wasm: impl Future<Output = Result<Bytes, Error>>,
    ) -> Result<Arc<Program>, Error> {
        let load_or_compile = || async {
            if let Some(program) = self.off_thread(digest, Self::try_load).await?? {
                return Ok(Arc::new(program));
            }
            let wasm = wasm.await?;
            self.off_thread(digest, move |sandbox, digest| sandbox.compile(digest, &wasm)).await?.map(Arc::new)
        };
        self.loaded
            .cell(digest)
            .get_or_try_init(load_or_compile)
            .await
            .cloned()
            .map_err(|error| self.supply.note(error))
    }

    /// Keeps code in memory under `digest` for as long as the sandbox exists.
    pub fn pin(&self, digest: &str, program: Program) {
        self.loaded.0.lock().pinned.insert(digest.into(), Arc::new(Arc::new(program).into()));
    }

    /// Unloads the code that is not in `keep`, that no instance uses, and that nobody has asked for since the last
    /// call.
    pub fn unload_unused(&self, keep: &HashSet<String>) {
        self.loaded.0.lock().recent.retain(|digest, Loaded { cell, was_wanted }| {
            let is_in_use = Arc::strong_count(cell) > 1 || cell.get().is_some_and(|code| Arc::strong_count(code) > 1);
            std::mem::take(was_wanted) || is_in_use || keep.contains(digest)
        });
    }

    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        digest: &str,
        job: impl FnOnce(&Self, &str) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let sandbox = self.clone();
        let digest = digest.to_owned();
        tokio::task::spawn_blocking(move || job(&sandbox, &digest)).await.map_err(|error| {
            Error::new(Code::InvalidComponent, format!("the compiler failed on this component: {error}"))
        })
    }
}

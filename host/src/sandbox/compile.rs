//! Turns a component into linked machine code, and keeps that code on disk.
//!
//! The file that is named for a component holds either all its code, or only its snapshot, which names its engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Module, Precompiled, Store};

use super::bindings::{Handler, HandlerPre};
use super::cache::Cache;
use super::engines::SharedEngine;
use super::guest::Guest;
use super::private::private_folder;
use super::split::{SNAPSHOT, Split, split};
use super::{MEMORIES, Sandbox, TABLES, shortage};
use crate::model::error::{Code, Error};
use crate::model::limits::MIB;

/// Instances share a snapshot's pages until they write to them, and its file then has its gaps too. If a snapshot spans
/// more than this many times its own size, wasmtime copies it into each instance instead, so that a small component
/// cannot make a huge file.
const MOST_SNAPSHOT_GROWTH: usize = 4;
/// wasmtime's own allowance for any module.
const SPARSE_BYTES: usize = 16 * MIB;

const BUILD_HINT: &str = "build the handler with a Stepwell SDK, for the world in wit/task.wit";

/// The features that wasmtime has only with its garbage collector, and the words in which its validator refuses each.
const LACKING_FEATURES: [(&str, &[&str]); 2] = [
    (
        "exception handling",
        &["exceptions proposal", "exceptions support", "exception handling feature", "legacy_exceptions"],
    ),
    (
        "garbage collection (GC)",
        &["gc types", "gc feature", "gc support", "gc proposal", "`gc` proposal", "GC proposal"],
    ),
];

/// A component that is compiled and linked, so that an instance costs microseconds.
pub struct Program {
    handler: HandlerPre<Guest>,
    _engine: Option<Arc<SharedEngine>>,
}

impl Program {
    pub(super) async fn instantiate(&self, store: &mut Store<Guest>) -> wasmtime::Result<Handler> {
        self.handler.instantiate_async(store).await
    }
}

impl Sandbox {
    /// Compiles a component and caches the code. This can take seconds, so do not call it on a thread that serves
    /// requests.
    pub fn compile(&self, digest: &str, wasm: &[u8]) -> Result<Program, Error> {
        check_header(wasm)?;
        // Use a temporary thread pool, since a thread keeps the memory that it has freed until it exits.
        let compiled = rayon::ThreadPoolBuilder::new().build_scoped(
            |thread| {
                thread.run();
                give_memory_back();
            },
            |pool| pool.install(|| self.compile_here(digest, wasm)),
        );
        give_memory_back();
        compiled.map_err(|error| shortage::shortage("threads to compile with", error, "try again shortly"))?
    }

    fn compile_here(&self, digest: &str, wasm: &[u8]) -> Result<Program, Error> {
        if let Some(split) = split(wasm) {
            match self.compile_parts(digest, split) {
                Ok(program) => return Ok(program),
                // Compiling the whole either works, or explains the fault in the terms of what the user has built.
                Err(error) => match shortage::behind(&error) {
                    Some(shortage) => return Err(shortage),
                    None => tracing::debug!("the component {digest} cannot share its engine: {error:#}"),
                },
            }
        }
        // A wasmtime engine keeps its compiler's buffers, so compile with a temporary engine.
        let code = Engine::new(&self.config).and_then(|compiler| compiler.precompile_component(wasm));
        let code = code.map_err(not_compiled)?;
        // SAFETY: wasmtime has just made these bytes.
        let component = unsafe { Component::deserialize(&self.engine, &code) }.map_err(not_compiled)?;
        let program = link(&self.linker, &component)?;
        // Code that is mapped from a file takes memory only for the pages in use.
        Ok(self.save(&self.cache, digest, &code).and_then(|file| self.load_file(&file).ok()).unwrap_or(program))
    }

    fn compile_parts(&self, digest: &str, Split { engine, snapshot }: Split) -> wasmtime::Result<Program> {
        let mut config = self.config.clone();
        let most_bytes = SPARSE_BYTES + MOST_SNAPSHOT_GROWTH * snapshot.len();
        let compiler = Engine::new(config.memory_guaranteed_dense_image_size(most_bytes as u64))?;
        let code = compiler.precompile_module(&{ snapshot })?;
        let file = self.save(&self.cache, digest, &code);
        // SAFETY: wasmtime has just made these bytes, and the cache never changes a file in place.
        let snapshot = unsafe {
            let mapped = file.and_then(|file| Module::deserialize_file(&self.engine, file).ok());
            mapped.map_or_else(|| Module::deserialize(&self.engine, code), Ok)?
        };
        self.join(&snapshot, |digest| match self.load_engine(&self.cache, digest) {
            Err(error) if shortage::behind(&error).is_none() => self.adopt_engine(&compiler, digest, &engine),
            loaded => loaded,
        })
    }

    /// Gives the data folder a copy of an engine's code, so that a host which does not use the user's cache finds it too.
    fn adopt_engine(&self, compiler: &Engine, digest: &str, wasm: &[u8]) -> wasmtime::Result<Component> {
        let engine = self.compile_engine(compiler, digest, wasm)?;
        let file = self.save(&self.cache, digest, &engine.serialize()?);
        // SAFETY: wasmtime has just made the file's bytes, and the cache never changes a file in place.
        let mapped = file.and_then(|file| unsafe { Component::deserialize_file(&self.engine, file) }.ok());
        Ok(mapped.unwrap_or(engine))
    }

    /// Compiles an engine, unless the user's cache has it.
    pub(super) fn compile_engine(&self, compiler: &Engine, digest: &str, wasm: &[u8]) -> wasmtime::Result<Component> {
        let user_cache = self.user_cache();
        match user_cache.as_ref().map(|cache| self.load_engine(cache, digest)) {
            Some(Err(error)) if shortage::behind(&error).is_none() => {}
            Some(loaded) => return loaded,
            None => {}
        }
        tracing::debug!("compiling the engine {digest}");
        let code = compiler.precompile_component(wasm)?;
        if let Some(cache) = user_cache {
            self.save(&cache, digest, &code);
        }
        // SAFETY: wasmtime has just made these bytes.
        unsafe { Component::deserialize(&self.engine, code) }
    }

    fn user_cache(&self) -> Option<Cache> {
        let folder = self.engine_cache.as_ref()?;
        let warn = |error: &_| tracing::warn!("cannot keep compiled engines in {}: {error}", folder.display());
        Some(Cache::new(private_folder(folder).inspect_err(warn).ok()?, self.supply.has_pool))
    }

    /// Returns the file that has the code. A failure is only logged, since the code can run from memory.
    fn save(&self, cache: &Cache, digest: &str, code: &[u8]) -> Option<PathBuf> {
        let folder = cache.folder.display();
        let saved = cache.save(digest, code);
        // Only a save makes the cache grow. If the disk is full, pruning also makes room for the next save.
        let mut in_use = self.loaded.digests();
        in_use.extend(self.engines.digests());
        in_use.insert(digest.into());
        let pruned = cache.prune(&in_use);
        let file = saved.inspect_err(|error| tracing::warn!("cannot cache compiled code in {folder}: {error}")).ok()?;
        if let Err(error) = pruned {
            tracing::warn!("cannot remove unused compiled code from {folder}: {error}");
        }
        Some(file)
    }

    /// Loads cached code. Returns `None` if any of it is missing, damaged, or from another build of wasmtime.
    pub fn load(&self, digest: &str) -> Option<Program> {
        self.try_load(digest).ok()?
    }

    /// Like [`Self::load`], but a shortage is an error, since compiling the component again would need still more.
    pub(super) fn try_load(&self, digest: &str) -> Result<Option<Program>, Error> {
        match self.cache.find(digest).map_err(Into::into).and_then(|file| self.load_file(&file)) {
            Ok(program) => Ok(Some(program)),
            Err(error) => shortage::behind(&error).map_or(Ok(None), Err),
        }
    }

    /// Loads a whole component or a snapshot, from a file that the cache has just saved or checked.
    fn load_file(&self, file: &Path) -> wasmtime::Result<Program> {
        if let Some(Precompiled::Module) = Engine::detect_precompiled_file(file)? {
            // SAFETY: the file holds what wasmtime made, and the cache never changes a file in place.
            let snapshot = unsafe { Module::deserialize_file(&self.engine, file) }?;
            return self.join(&snapshot, |digest| self.load_engine(&self.cache, digest));
        }
        // SAFETY: as above.
        Ok(link(&self.linker, &unsafe { Component::deserialize_file(&self.engine, file) }?)?)
    }

    fn load_engine(&self, cache: &Cache, digest: &str) -> wasmtime::Result<Component> {
        let file = cache.find(digest)?;
        // SAFETY: the checksum shows that this is what the cache saved, and it never changes a file in place. Nobody
        // else can write to the user's cache.
        unsafe { Component::deserialize_file(&self.engine, file) }
    }

    /// Links a snapshot with its engine. `get_engine` is called with the engine's digest, unless the code is in memory.
    fn join(
        &self,
        snapshot: &Module,
        get_engine: impl FnOnce(&str) -> wasmtime::Result<Component>,
    ) -> wasmtime::Result<Program> {
        let digest = snapshot.name().ok_or_else(|| wasmtime::format_err!("the snapshot names no engine"))?;
        let engine = self.engines.get(digest);
        let mut linker = self.linker.clone();
        linker.root().module(SNAPSHOT, snapshot)?;
        let program = link(&linker, engine.code(|| get_engine(digest))?)?;
        Ok(Program { _engine: Some(engine), ..program })
    }
}

fn link(linker: &Linker<Guest>, component: &Component) -> Result<Program, Error> {
    check_counts(component)?;
    let linked = linker.instantiate_pre(component).map_err(|error| {
        invalid(format!("the component needs an import that this host lacks: {error:#}. Remove it, or {BUILD_HINT}"))
    })?;
    let handler = HandlerPre::new(linked).map_err(|error| {
        invalid(format!("the component does not export a handler's `run`: {error:#}; {BUILD_HINT}"))
    })?;
    Ok(Program { handler, _engine: None })
}

/// Refuses on a host without a pool what a pool would refuse. wasmtime gives no counts for an engine, which [`split`] has
/// checked instead. Nor does it tell the number of core instances, so that limit may show only when a run starts.
fn check_counts(component: &Component) -> Result<(), Error> {
    let Some(needs) = component.resources_required() else { return Ok(()) };
    for (what, count, limit) in [("memories", needs.num_memories, MEMORIES), ("tables", needs.num_tables, TABLES)] {
        if count > limit {
            return Err(invalid(format!("the component has {count} {what}, and the limit is {limit}; {BUILD_HINT}")));
        }
    }
    Ok(())
}

/// Returns freed memory to the operating system. Compiling briefly takes hundreds of megabytes, and the allocator of an
/// idle host would otherwise keep them.
pub fn give_memory_back() {
    mimalloc::collect(true);
}

fn not_compiled(error: wasmtime::Error) -> Error {
    if let Some(shortage) = shortage::behind(&error) {
        return shortage;
    }
    let cause = error.root_cause().to_string();
    let lacking = LACKING_FEATURES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| cause.contains(phrase)));
    invalid(match lacking {
        Some((feature, _)) => format!(
            "the component uses WebAssembly's {feature}, which this host does not support ({cause}); build it without \
             that feature"
        ),
        None => format!("the component does not compile: {error:#}. Build it again"),
    })
}

/// Checks that `wasm` is a component. The magic number is followed by a version and a layer. The layer is 0 for a core
/// module, and 1 for a component.
pub(super) fn check_header(wasm: &[u8]) -> Result<(), Error> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => Err(invalid(
            "this is a core WebAssembly module, not a component; build for the target wasm32-wasip2, or wrap it with \
             `wasm-tools component new`"
                .into(),
        )),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(invalid(format!("this is not a WebAssembly component; {BUILD_HINT}, and give the .wasm file"))),
    }
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidComponent, crate::model::limits::cut(message))
}

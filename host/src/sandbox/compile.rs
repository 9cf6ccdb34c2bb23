//! Turns a component into linked machine code, and keeps that code on disk.

use wasmtime::component::Component;
use wasmtime::{Engine, Store};

use super::bindings::{Handler, HandlerPre};
use super::guest::Guest;
use super::{Sandbox, shortage};
use crate::model::error::{Code, Error};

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
pub struct Program(HandlerPre<Guest>);

impl Program {
    pub(super) async fn instantiate(&self, store: &mut Store<Guest>) -> wasmtime::Result<Handler> {
        self.0.instantiate_async(store).await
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
        // A wasmtime engine keeps its compiler's buffers, so compile with a temporary engine.
        let code = Engine::new(&self.config).and_then(|compiler| compiler.precompile_component(wasm));
        let code = code.map_err(not_compiled)?;
        // SAFETY: wasmtime has just made these bytes.
        let program = self.link(&unsafe { Component::deserialize(&self.engine, &code) }.map_err(not_compiled)?)?;
        let folder = self.cache.folder.display();
        let saved = self.cache.save(digest, &code);
        // Only a save makes the cache grow. If the disk is full, pruning also makes room for the next save.
        let mut in_use = self.loaded.digests();
        in_use.insert(digest.into());
        let pruned = self.cache.prune(&in_use);
        if let Err(error) = saved {
            tracing::warn!("cannot cache compiled code in {folder}: {error}");
            return Ok(program);
        }
        if let Err(error) = pruned {
            tracing::warn!("cannot remove unused compiled code from {folder}: {error}");
        }
        // Code that is mapped from a file takes memory only for the pages in use.
        Ok(self.load(digest).unwrap_or(program))
    }

    /// Loads cached code. Returns `None` if the code is missing, damaged, or from another build of wasmtime.
    pub fn load(&self, digest: &str) -> Option<Program> {
        self.try_load(digest).ok()?
    }

    /// Like [`Self::load`], but a shortage is an error, since compiling the component again would need still more.
    pub(super) fn try_load(&self, digest: &str) -> Result<Option<Program>, Error> {
        let component = self.cache.find(digest).map_err(wasmtime::Error::from).and_then(|code| {
            // SAFETY: the checksum shows that this is what the cache saved, and it never changes a file in place.
            unsafe { Component::deserialize_file(&self.engine, code) }
        });
        match component {
            Ok(component) => Ok(self.link(&component).ok()),
            Err(error) => shortage::behind(&error).map_or(Ok(None), Err),
        }
    }

    fn link(&self, component: &Component) -> Result<Program, Error> {
        let linked = self.linker.instantiate_pre(component).map_err(|error| {
            invalid(format!(
                "the component needs an import that this host lacks: {error:#}. Remove it, or {BUILD_HINT}"
            ))
        })?;
        let lacks_run =
            |error| invalid(format!("the component does not export a handler's `run`: {error:#}; {BUILD_HINT}"));
        HandlerPre::new(linked).map(Program).map_err(lacks_run)
    }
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
fn check_header(wasm: &[u8]) -> Result<(), Error> {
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

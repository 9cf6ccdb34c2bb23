//! Turns a component into linked machine code, and keeps that code on disk.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wasmtime::component::Component;
use wasmtime::{Engine, Store};

use super::Sandbox;
use super::bindings::{Handler, HandlerPre};
use super::guest::Guest;
use crate::model::error::{Code, Error};
use crate::model::limits::KIB;

const BUILD_HINT: &str = "build the handler with a Stepwell SDK, for the world in wit/task.wit";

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
        compiled
            .map_err(|error| Error::new(Code::Unavailable, format!("the compiler cannot start: {error}; try again")))?
    }

    fn compile_here(&self, digest: &str, wasm: &[u8]) -> Result<Program, Error> {
        // A wasmtime engine keeps its compiler's buffers, so compile with a temporary engine.
        let code = Engine::new(&self.config).and_then(|compiler| compiler.precompile_component(wasm));
        let refused = |error| invalid(format!("the component does not compile: {error:#}. Build it again"));
        let code = code.map_err(refused)?;
        // SAFETY: wasmtime has just made these bytes.
        let program = self.link(&unsafe { Component::deserialize(&self.engine, &code) }.map_err(refused)?)?;
        match self.save(digest, &code) {
            // Code that is mapped from a file takes memory only for the pages in use.
            Ok(()) => Ok(self.load(digest).unwrap_or(program)),
            Err(error) => {
                tracing::warn!("cannot cache compiled code in {}: {error:#}", self.cache_folder.display());
                Ok(program)
            }
        }
    }

    /// Loads cached code. Returns `None` if the code is missing, damaged, or from another build of wasmtime.
    pub fn load(&self, digest: &str) -> Option<Program> {
        let (code, checksum) = self.cache_files(digest);
        if std::fs::read(checksum).ok()? != checksum_of(&code).ok()? {
            return None;
        }
        // SAFETY: the checksum shows that this is what `save` wrote, and `save` never changes a file in place.
        let component = unsafe { Component::deserialize_file(&self.engine, code) }.ok()?;
        self.link(&component).ok()
    }

    fn save(&self, digest: &str, bytes: &[u8]) -> anyhow::Result<()> {
        let replace = |path: &Path, bytes: &[u8]| -> anyhow::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.cache_folder)?;
            file.write_all(bytes)?;
            Ok(file.persist(path).map(drop)?)
        };
        let (code, checksum) = self.cache_files(digest);
        std::fs::create_dir_all(&self.cache_folder)?;
        replace(&code, bytes)?;
        replace(&checksum, &Sha256::digest(bytes))
    }

    fn cache_files(&self, digest: &str) -> (PathBuf, PathBuf) {
        let stem = self.cache_folder.join(digest);
        (stem.with_extension("cwasm"), stem.with_extension("sha256"))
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

fn checksum_of(path: &Path) -> std::io::Result<[u8; 32]> {
    let mut file = BufReader::with_capacity(64 * KIB, File::open(path)?);
    let mut checksum = Sha256::new();
    while let piece @ [_, ..] = file.fill_buf()? {
        let length = piece.len();
        checksum.update(piece);
        file.consume(length);
    }
    Ok(checksum.finalize().into())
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

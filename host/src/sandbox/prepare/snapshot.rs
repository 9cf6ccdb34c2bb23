//! Calls an engine once, and saves the memory that the call leaves as a new component.
//!
//! The engine's other state is its stack pointer, which is back at its start by then. The call runs the same machine
//! code as a host, from the user's cache, so a build compiles nothing unless the engine is new.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use sha2::{Digest, Sha256};
use wasm_encoder::{
    Component as Encoder, ComponentSectionId, ConstExpr, DataSection, MemorySection, Module as ModuleEncoder,
    ModuleSection, RawSection, SectionId,
};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, ResourceTable, ResourceType, WasmList};
use wasmtime::{Module, Store};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use super::merge::memory_type;
use super::{PAGE_BITS, READ_MEMORY};
use crate::model::failure::code;
use crate::model::limits::{COMPONENT_BYTES, KIB, MIB};
use crate::sandbox::fault::{self, Limit};
use crate::sandbox::sections::{contents, sections};
use crate::sandbox::split::{SNAPSHOT, Split, is_mark, split};
use crate::sandbox::{Sandbox, bindings};

/// A piece of memory of this size is left out of the component if it is all zeros.
const PIECE_BYTES: usize = 4 * KIB;
const NO_ENGINE: &str = "the component is not an engine";
/// What a guest returns if its memory is not worth keeping. That memory may be past the limit for a component.
const DISCARD: &str = "discard";

/// A folder that the guest sees during the call.
pub struct Mount {
    pub name: String,
    pub folder: PathBuf,
    pub is_writable: bool,
}

struct Builder {
    wasi: WasiCtx,
    table: ResourceTable,
}

impl WasiView for Builder {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

/// Calls the component's `run` with `input`, and returns the component as it is afterwards. The guest has real clocks
/// and randomness, and its output goes to standard error. If it returns [`DISCARD`], the result is empty.
pub async fn advance(wasm: &[u8], input: &str, mounts: &[Mount], engine_cache: Option<PathBuf>) -> Result<Vec<u8>> {
    let sandbox = Sandbox::new(1, PathBuf::new())?.with_engine_cache(engine_cache);
    let Split { engine, snapshot } = split(wasm).context(NO_ENGINE)?;
    let engine = sandbox.compile_engine(&sandbox.engine, &hex::encode(Sha256::digest(&engine)), &engine)?;
    let mut linker = Linker::new(&sandbox.engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    linker.root().module(SNAPSHOT, &Module::new(&sandbox.engine, snapshot)?)?;
    refuse_the_host_s_functions(&mut linker, &engine)?;

    let mut wasi = WasiCtx::builder();
    wasi.stdout(std::io::stderr()).stderr(std::io::stderr()).allow_blocking_current_thread(true);
    wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
    for Mount { name, folder, is_writable } in mounts {
        let access = if *is_writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        let opened = wasi.preopened_dir(folder, name, access).map(drop).map_err(anyhow::Error::from);
        opened.with_context(|| format!("cannot open {}", folder.display()))?;
    }
    let mut store = Store::new(&sandbox.engine, Builder { wasi: wasi.build(), table: ResourceTable::new() });
    store.set_epoch_deadline(u64::MAX / 2);
    store.set_hostcall_fuel(usize::MAX);
    let instance = linker.instantiate_async(&mut store, &engine).await?;
    let returned = bindings::Handler::new(&mut store, &instance)?.call_run(&mut store, &input.into()).await;
    let explain =
        |error| anyhow!("in top-level code, which runs during the build, {}", fault::explain(&error, "").message);
    if returned.map_err(explain)?.map_err(|failure| anyhow!(failure.message))? == DISCARD {
        return Ok(Vec::new());
    }

    let read_memory = instance.get_typed_func::<(), (WasmList<u8>,)>(&mut store, READ_MEMORY)?;
    let (memory,) = read_memory.call_async(&mut store, ()).await?;
    with_memory(wasm, memory.as_le_slice(&store))
}

/// Operations and requests belong to a run. wasmtime's own stubs would hide WASI, since its version differs a little.
fn refuse_the_host_s_functions(linker: &mut Linker<Builder>, engine: &Component) -> wasmtime::Result<()> {
    let mut resources = Vec::new();
    for (interface, import) in engine.component_type().imports(engine.engine()) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        let is_refused = ["stepwell:", "wasi:http/"].iter().any(|package| interface.starts_with(package));
        let mut stubs = is_refused.then(|| linker.instance(interface)).transpose()?;
        for (name, export) in instance.exports(engine.engine()) {
            match (export.ty, &mut stubs) {
                (ComponentItem::Resource(resource), stubs) if !resources.contains(&resource) => {
                    resources.push(resource);
                    let ty = ResourceType::host::<()>();
                    stubs.as_mut().map_or(Ok(()), |stubs| stubs.resource(name, ty, |_, _| Ok(())))?;
                }
                (ComponentItem::ComponentFunc(_), Some(stubs)) => {
                    let refusal = format!("the guest called the host's `{name}`; do that in the handler");
                    stubs.func_new(name, move |_, _, _, _| {
                        Err(Limit { code: code::TRAP, message: refusal.clone() }.into())
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// Returns the component with `memory` in its marked module.
pub(super) fn with_memory(wasm: &[u8], memory: &[u8]) -> Result<Vec<u8>> {
    let is_marked = |module: &Vec<RawSection>| contents(module, SectionId::Custom).any(is_mark);
    let mut component = Encoder::new();
    for section in sections(wasm).context(NO_ENGINE)? {
        let is_module = section.id == u8::from(ComponentSectionId::CoreModule);
        let Some(old) = is_module.then(|| sections(section.data)).flatten().filter(is_marked) else {
            component.section(&section);
            continue;
        };
        let mut module = ModuleEncoder::new();
        for section in old {
            if section.id == u8::from(SectionId::Memory) {
                module.section(MemorySection::new().memory(memory_type(memory.len() as u64 >> PAGE_BITS)));
            } else if section.id == u8::from(SectionId::Data) {
                module.section(&data(memory));
            } else {
                module.section(&section);
            }
        }
        component.section(&ModuleSection(&module));
    }
    let bytes = component.as_slice().len();
    ensure!(
        bytes <= COMPONENT_BYTES,
        "the packages and the top-level code make a component of {} MiB, and the limit is {} MiB; import less, or load \
         large data in a step",
        bytes.div_ceil(MIB),
        COMPONENT_BYTES / MIB
    );
    Ok(component.finish())
}

fn data(memory: &[u8]) -> DataSection {
    let is_used = Vec::from_iter(memory.chunks(PIECE_BYTES).map(|piece| piece != [0; PIECE_BYTES]));
    let (mut section, mut start) = (DataSection::new(), 0);
    for run in is_used.chunk_by(PartialEq::eq) {
        let end = start + run.len() * PIECE_BYTES;
        if run[0] {
            section.active(0, &ConstExpr::i32_const(start as i32), memory[start..end].iter().copied());
        }
        start = end;
    }
    section
}

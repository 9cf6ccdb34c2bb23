//! Turns a component of shared libraries, as componentize-py makes it, into an engine of two core modules.
//!
//! The first has the memory with its data, and the mark by which a host splits it off. The second has all the code. The
//! host's functions need the memory and an allocator before the code exists, so the first module also has a stand-in for
//! each allocator, which calls it through a table that the second fills.

use anyhow::{Context, Result, bail, ensure};
use wasm_encoder::{
    Alias, CanonicalFunctionSection, CanonicalOption, CodeSection, Component, ComponentAliasSection,
    ComponentExportKind, ComponentExportSection, ComponentSectionId, ComponentTypeSection, ComponentValType,
    CustomSection, Encode, EntityType, ExportKind, ExportSection, Function, FunctionSection, GlobalType, ImportSection,
    InstanceSection, MemArg, Module, ModuleArg, ModuleSection, PrimitiveValType, RawSection, SectionId, TableSection,
    TypeSection, ValType,
};
use wasmparser::{CanonicalFunction, ComponentAlias, ExternalKind, Instance, Validator, WasmFeatures};

use super::merge::{Exports, Func, Item, Merger, memory_type, table_type};
use super::{PAGE_BITS, READ_MEMORY};
use crate::sandbox::sections::{contents, items, sections};
use crate::sandbox::split::{MARK, split};

const MALFORMED: &str = "the component is malformed";
/// With these, code names types, tags and memories in ways that the merger does not renumber.
const UNMERGEABLE: WasmFeatures = WasmFeatures::EXCEPTIONS
    .union(WasmFeatures::FUNCTION_REFERENCES)
    .union(WasmFeatures::GC)
    .union(WasmFeatures::MEMORY64)
    .union(WasmFeatures::MULTI_MEMORY);

pub fn link(wasm: &[u8]) -> Result<Vec<u8>> {
    // What follows trusts each index in the component.
    let known = Validator::new_with_features(WasmFeatures::default() - UNMERGEABLE).validate_all(wasm)?;
    let sections = sections(wasm).filter(|_| wasm.starts_with(&Component::HEADER)).context(MALFORMED)?;
    ensure!(
        known.as_ref().module_count() as usize == contents(&sections, ComponentSectionId::CoreModule).count(),
        "the component imports or exports a module"
    );
    let memory_reader = memory_reader();
    let mut graph = Graph::default();
    for section in sections {
        graph.read(section)?;
    }
    let exports = graph
        .merger
        .instantiate(&memory_reader, |_, name| graph.instances.iter().find_map(|exports| exports.get(name).copied()))?;
    let Item::Func(read_memory) = exports[READ_MEMORY] else { unreachable!("the module exports only a function") };
    let engine = graph.write(read_memory)?;
    // The imports and types keep their numbers only if the component defines them first, as componentize-py's does.
    ensure!(split(&engine).is_some(), "the component does not have the shape that componentize-py gives");
    Ok(engine)
}

/// A component's core instances, and the functions that cross between them and the host.
#[derive(Default)]
struct Graph<'a> {
    /// The component's imports and types, which stay as they are.
    head: Component,
    merger: Merger<'a>,
    modules: Vec<&'a [u8]>,
    instances: Vec<Exports<'a>>,
    funcs: Vec<Func>,
    globals: Vec<Item>,
    tables: Vec<Item>,
    host_funcs: Vec<CanonicalFunction>,
    /// The last function that is lifted, which is `run`. The other was for componentize-py's own snapshot.
    run: Option<CanonicalFunction>,
}

impl<'a> Graph<'a> {
    fn read(&mut self, section: RawSection<'a>) -> Result<()> {
        let is = |id: ComponentSectionId| section.id == u8::from(id);
        if is(ComponentSectionId::Type) || is(ComponentSectionId::Import) {
            self.head.section(&section);
        } else if is(ComponentSectionId::CoreModule) {
            self.modules.push(section.data);
        } else if is(ComponentSectionId::CoreInstance) {
            for (instance, _) in items(section.data).context(MALFORMED)? {
                let exports = self.instantiate(instance)?;
                self.instances.push(exports);
            }
        } else if is(ComponentSectionId::Alias) {
            for (alias, bytes) in items(section.data).context(MALFORMED)? {
                self.alias(alias, bytes);
            }
        } else if is(ComponentSectionId::CanonicalFunction) {
            for (function, _) in items(section.data).context(MALFORMED)? {
                if let CanonicalFunction::Lift { .. } = function {
                    self.run = Some(function);
                } else {
                    self.funcs.push(Func::Host(self.host_funcs.len() as u32));
                    self.host_funcs.push(function);
                }
            }
        }
        Ok(())
    }

    fn instantiate(&mut self, instance: Instance<'a>) -> Result<Exports<'a>> {
        match instance {
            Instance::Instantiate { module_index, args } => {
                self.merger.instantiate(self.modules[module_index as usize], |module, name| {
                    self.instances[args.iter().find(|arg| arg.name == module)?.index as usize].get(name).copied()
                })
            }
            Instance::FromExports(exports) => {
                let item = |&wasmparser::Export { name, kind, index }: &_| match kind {
                    ExternalKind::Func => Ok((name, Item::Func(self.funcs[index as usize]))),
                    ExternalKind::Global => Ok((name, self.globals[index as usize])),
                    ExternalKind::Table => Ok((name, self.tables[index as usize])),
                    ExternalKind::Memory => Ok((name, Item::Memory)),
                    other => bail!("an instance exports a {other:?}"),
                };
                exports.iter().map(item).collect()
            }
        }
    }

    fn alias(&mut self, alias: ComponentAlias, bytes: &[u8]) {
        if let ComponentAlias::CoreInstanceExport { instance_index, name, .. } = alias {
            match self.instances[instance_index as usize][name] {
                Item::Func(func) => self.funcs.push(func),
                global @ Item::Global(_) => self.globals.push(global),
                table @ Item::Table(_) => self.tables.push(table),
                Item::Memory => {}
            }
        } else {
            let mut data = Vec::new();
            1u32.encode(&mut data);
            data.extend(bytes);
            self.head.section(&RawSection { id: ComponentSectionId::Alias.into(), data: &data });
        }
    }

    fn write(&self, read_memory: Func) -> Result<Vec<u8>> {
        use wasmparser::CanonicalOption::{Memory, PostReturn, Realloc, UTF8};
        let Some(CanonicalFunction::Lift { core_func_index, type_index, options }) = &self.run else {
            bail!("the component exports no function");
        };
        // The engine's core functions are the allocators' stand-ins, the host's functions, and the code's exports.
        let mut allocators = Vec::new();
        let mut exported = vec![(READ_MEMORY, read_memory), ("run", self.funcs[*core_func_index as usize])];
        let mut convert = |options: &[wasmparser::CanonicalOption], first_export: u32| {
            let convert = |option: &_| match *option {
                UTF8 => Ok(CanonicalOption::UTF8),
                Memory(_) => Ok(CanonicalOption::Memory(0)),
                Realloc(index) => {
                    let func = self.funcs[index as usize];
                    let known = allocators.iter().position(|known| *known == func);
                    allocators.extend(known.is_none().then_some(func));
                    Ok(CanonicalOption::Realloc(known.unwrap_or(allocators.len() - 1) as u32))
                }
                PostReturn(index) => {
                    exported.push(("after-run", self.funcs[index as usize]));
                    Ok(CanonicalOption::PostReturn(first_export + 2))
                }
                other => bail!("a function has the option {other:?}"),
            };
            options.iter().map(convert).collect::<Result<Vec<_>>>()
        };
        let first_export = MOST_ALLOCATORS + self.host_funcs.len() as u32;
        let run_options = convert(options, first_export)?;
        let mut lowered = CanonicalFunctionSection::new();
        for function in &self.host_funcs {
            match function {
                CanonicalFunction::Lower { func_index, options } => {
                    lowered.lower(*func_index, convert(options, first_export)?)
                }
                CanonicalFunction::ResourceDrop { resource } => lowered.resource_drop(*resource),
                other => bail!("the component defines {other:?}"),
            };
        }
        ensure!(allocators.len() <= MOST_ALLOCATORS as usize, "the component has too many allocators");
        allocators.resize(MOST_ALLOCATORS as usize, *allocators.first().context("the component has no allocator")?);

        let mut engine = self.head.clone();
        let known = Validator::new().validate_all(engine.as_slice())?;
        let (types, funcs) = (known.as_ref().component_type_count(), known.as_ref().component_function_count());
        engine.section(&ModuleSection(&self.memory_module()?));
        engine.section(&ModuleSection(&self.merger.finish(&exported, &allocators)?));
        engine.section(InstanceSection::new().instantiate::<_, &str>(0, []));
        let stand_ins = Vec::from_iter((0..MOST_ALLOCATORS).map(|number| number.to_string()));
        let shared = [("memory", ExportKind::Memory), ("table", ExportKind::Table)];
        engine.section(&aliases(0, shared.into_iter().chain(stand_ins.iter().map(|name| (&**name, ExportKind::Func)))));
        engine.section(&lowered);

        let host = (0..self.host_funcs.len() as u32).map(|n| (n.to_string(), ExportKind::Func, MOST_ALLOCATORS + n));
        let imports = Vec::from_iter(shared.map(|(name, kind)| (name.to_owned(), kind, 0)).into_iter().chain(host));
        engine.section(InstanceSection::new().export_items(imports).instantiate(1, [("", ModuleArg::Instance(1))]));
        engine.section(&aliases(2, exported.iter().map(|&(name, _)| (name, ExportKind::Func))));

        let mut own_types = ComponentTypeSection::new();
        own_types.defined_type().list(PrimitiveValType::U8);
        own_types.function().params::<_, ComponentValType>([]).result(Some(ComponentValType::Type(types)));
        let mut lifted = CanonicalFunctionSection::new();
        lifted.lift(first_export, types + 1, [CanonicalOption::Memory(0)]);
        lifted.lift(first_export + 1, *type_index, run_options);
        let mut exports = ComponentExportSection::new();
        exports.export(READ_MEMORY, ComponentExportKind::Func, funcs, None);
        exports.export("run", ComponentExportKind::Func, funcs + 1, None);
        engine.section(&own_types).section(&lifted).section(&exports);
        Ok(engine.finish())
    }

    fn memory_module(&self) -> Result<Module> {
        let has_memory = |module: &Vec<RawSection>| contents(module, SectionId::Memory).next().is_some();
        let old = self.modules.iter().filter_map(|module| sections(module)).find(has_memory).context(MALFORMED)?;
        let copy = |id: SectionId| old.iter().find(|section| section.id == u8::from(id)).context(MALFORMED);
        let memories = items::<wasmparser::MemoryType>(copy(SectionId::Memory)?.data).context(MALFORMED)?;
        ensure!(memories.iter().all(|(memory, _)| memory.maximum.is_none()), "a snapshot's memory can have no maximum");
        let mut types = TypeSection::new();
        types.ty().function([ValType::I32; 4], [ValType::I32]);
        let (mut signatures, mut exports, mut code) =
            (FunctionSection::new(), ExportSection::new(), CodeSection::new());
        exports.export("memory", ExportKind::Memory, 0).export("table", ExportKind::Table, 0);
        for number in 0..MOST_ALLOCATORS {
            let mut stand_in = Function::new([]);
            let mut body = stand_in.instructions();
            body.local_get(0).local_get(1).local_get(2).local_get(3).i32_const(number as i32).call_indirect(0, 0).end();
            signatures.function(0);
            exports.export(&number.to_string(), ExportKind::Func, number);
            code.function(&stand_in);
        }
        let mut module = Module::new();
        module.section(&CustomSection { name: MARK.into(), data: [].as_slice().into() });
        module.section(&types).section(&signatures);
        module.section(TableSection::new().table(table_type(MOST_ALLOCATORS as usize)));
        module.section(copy(SectionId::Memory)?).section(&exports).section(&code).section(copy(SectionId::Data)?);
        Ok(module)
    }
}

/// The C library, the bindings and a native module's Rust can each bring one.
const MOST_ALLOCATORS: u32 = 6;

fn aliases<'a>(instance: u32, exports: impl Iterator<Item = (&'a str, ExportKind)>) -> ComponentAliasSection {
    let mut section = ComponentAliasSection::new();
    for (name, kind) in exports {
        section.alias(Alias::CoreInstanceExport { instance, kind, name });
    }
    section
}

/// A module with the function behind [`READ_MEMORY`]. It returns the address of a list's start and length, which it
/// puts at the far end of the stack. The stack comes first in the memory, and holds nothing between two calls.
fn memory_reader() -> Vec<u8> {
    let mut types = TypeSection::new();
    types.ty().function([], []);
    types.ty().function([], [ValType::I32]);
    let mut imports = ImportSection::new();
    imports.import("", "memory", memory_type(0));
    imports.import("", "__stack_pointer", GlobalType { val_type: ValType::I32, mutable: true, shared: false });
    // The handles of files and streams would mean nothing to the next instance.
    imports.import("", "__wasilibc_reset_preopens", EntityType::Function(0));
    let mut function = Function::new([]);
    let mut body = function.instructions();
    body.call(0).i32_const(0).i32_const(0).global_get(0).memory_fill(0);
    body.i32_const(0).memory_size(0).i32_const(PAGE_BITS).i32_shl();
    body.i32_store(MemArg { offset: 4, align: 2, memory_index: 0 }).i32_const(0).end();
    let mut module = Module::new();
    module.section(&types).section(&imports).section(FunctionSection::new().function(1));
    module.section(ExportSection::new().export(READ_MEMORY, ExportKind::Func, 1));
    module.section(CodeSection::new().function(&function));
    module.finish()
}

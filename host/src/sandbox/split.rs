//! Splits a component into its engine and its snapshot, so that handlers with the same engine share its machine code.
//!
//! The builder of an interpreted language makes every handler from one prebuilt component, and changes only the size
//! and the contents of its memory. It marks the core module that defines that memory with the custom section [`MARK`].
//! The snapshot is a core module with just that memory and its data. The engine is the rest of the component, which
//! imports the snapshot as a module, instantiates it, and passes its memory to the marked module.
//!
//! The mark is only a hint, which anyone may forge. So a component is split only if it is valid and has a plain shape,
//! in which the parts do what the whole does. Code that names a data segment, and a segment that names a global, make a
//! part invalid, and the caller then compiles the component whole.

use sha2::{Digest, Sha256};
use wasm_encoder::{
    Alias, Component, ComponentImportSection, ComponentSectionId, ComponentTypeRef, CoreTypeSection, Encode,
    EntityType, ExportKind, ExportSection, InstanceSection, MemoryType, Module, ModuleArg, ModuleType, NameSection,
    RawSection, SectionId,
};
use wasmparser::{
    BinaryReader, ComponentAlias, ComponentExternalKind, ComponentImport, ComponentInstance, ExternalKind, Instance,
    Parser, TypeRef, ValidPayload, Validator,
};

use super::sections::{contents, items, sections};
use super::{CORE_INSTANCES, TABLES};

pub const MARK: &str = "stepwell-engine";
/// The name under which an engine imports its snapshot.
pub const SNAPSHOT: &str = "stepwell-snapshot";
const MEMORY: &str = "memory";

pub struct Split {
    /// A component that imports [`SNAPSHOT`].
    pub engine: Vec<u8>,
    /// A core module whose name is the digest of `engine`, so that its compiled code says which engine it needs.
    pub snapshot: Vec<u8>,
}

/// Returns `None` for a component that must be compiled whole.
pub fn split(wasm: &[u8]) -> Option<Split> {
    let component = sections(wasm)?;
    let modules = contents(&component, ComponentSectionId::CoreModule).map(sections).collect::<Option<Vec<_>>>()?;
    let marked = modules.iter().position(|module| contents(module, SectionId::Custom).any(is_mark))?;
    let module = &modules[marked];
    let memory = only_memory(&modules, marked)?;
    if !is_plain(wasm, &component, modules.len())
        || !parts_fit_limits(&component, &modules)?
        || !has_room_for_snapshot(&component)?
    {
        return None;
    }
    // The import accepts a memory of any initial size, since that size differs from one snapshot to the next.
    let memory = EntityType::Memory(MemoryType { minimum: 0, ..memory });
    let engine = engine(&component, marked as u32, &without_memory(module, memory)?, memory)?;
    Some(Split { snapshot: snapshot(module, &hex::encode(Sha256::digest(&engine))), engine })
}

pub fn is_mark(custom: &[u8]) -> bool {
    BinaryReader::new(custom, 0).read_string().is_ok_and(|name| name == MARK)
}

/// Returns the marked module's memory, if the component has no other. wasmtime's limit on a component's memories does
/// not count those of an imported module.
fn only_memory(modules: &[Vec<RawSection>], marked: usize) -> Option<MemoryType> {
    let defined = modules.iter().flat_map(|module| contents(module, SectionId::Memory)).count();
    let own = items::<wasmparser::MemoryType>(contents(&modules[marked], SectionId::Memory).next()?)?;
    let ([(memory, _)], 1) = (&own[..], defined) else { return None };
    for (index, module) in modules.iter().enumerate() {
        for imports in contents(module, SectionId::Import) {
            for import in wasmparser::ImportSectionReader::new(BinaryReader::new(imports, 0)).ok()?.into_imports() {
                // In the engine the memory may have any size, so it would not fit an import that needs some pages.
                if matches!(import.ok()?.ty, TypeRef::Memory(memory) if index == marked || memory.initial > 0) {
                    return None;
                }
            }
        }
    }
    let &wasmparser::MemoryType { initial: minimum, maximum, memory64, shared, page_size_log2 } = memory;
    Some(MemoryType { minimum, maximum, memory64, shared, page_size_log2 })
}

/// Whether the component is valid, and has no core modules or core types besides the `modules` that it defines at its
/// top level. The bodies of functions are left to the compiler, since they do not change.
fn is_plain(wasm: &[u8], component: &[RawSection], modules: usize) -> bool {
    use ComponentSectionId::{CoreCustom, Export, Import, Type};
    // wit-component nests a component for each exported interface, which only renames what it is given.
    let only_renames = |section: &RawSection| [CoreCustom, Type, Import, Export].map(u8::from).contains(&section.id);
    let mut nested = contents(component, ComponentSectionId::Component).map(sections);
    if !nested.all(|sections| sections.is_some_and(|sections| sections.iter().all(only_renames))) {
        return false;
    }
    let mut validator = Validator::new();
    let mut outermost = None;
    for payload in Parser::new(0).parse_all(wasm) {
        match payload.and_then(|payload| validator.payload(&payload)) {
            Ok(ValidPayload::End(types)) => outermost = Some(types),
            Ok(_) => {}
            Err(_) => return false,
        }
    }
    outermost.is_some_and(|types| {
        types.as_ref().module_count() as usize == modules && types.as_ref().core_type_count_in_component() == 0
    })
}

/// Whether a plain component is within the limits on tables and core instances, once its snapshot is an instance too.
fn parts_fit_limits(component: &[RawSection], modules: &[Vec<RawSection>]) -> Option<bool> {
    let (mut instances, mut tables) = (1, 0);
    for section in contents(component, ComponentSectionId::CoreInstance) {
        for (instance, _) in items(section)? {
            let Instance::Instantiate { module_index, .. } = instance else { continue };
            instances += 1;
            for defined in contents(modules.get(module_index as usize)?, SectionId::Table) {
                tables += BinaryReader::new(defined, 0).read_var_u32().ok()?;
            }
        }
    }
    Some(instances <= CORE_INSTANCES && tables <= TABLES)
}

/// Whether the snapshot's name is free, and only core instances name a module. [`engine`] renumbers no other use.
fn has_room_for_snapshot(component: &[RawSection]) -> Option<bool> {
    let mut has_room = true;
    for section in contents(component, ComponentSectionId::Import) {
        let imports = items::<ComponentImport>(section)?;
        // Names that differ only in their case or their hyphens conflict.
        let letters = |name: &str| name.replace('-', "").to_ascii_lowercase();
        has_room &= imports.iter().all(|(import, _)| letters(import.name.name) != letters(SNAPSHOT));
    }
    for section in contents(component, ComponentSectionId::Instance) {
        has_room &= items(section)?.iter().all(|(instance, _)| match instance {
            ComponentInstance::Instantiate { args, .. } => {
                args.iter().all(|arg| arg.kind != ComponentExternalKind::Module)
            }
            ComponentInstance::FromExports(exports) => {
                exports.iter().all(|export| export.kind != ComponentExternalKind::Module)
            }
        });
    }
    Some(has_room)
}

fn snapshot(module: &[RawSection], name: &str) -> Vec<u8> {
    let mut snapshot = Module::new();
    let copy = |snapshot: &mut Module, id: SectionId| {
        for data in contents(module, id) {
            snapshot.section(&RawSection { id: id.into(), data });
        }
    };
    copy(&mut snapshot, SectionId::Memory);
    snapshot.section(ExportSection::new().export(MEMORY, ExportKind::Memory, 0));
    let mut names = NameSection::new();
    names.module(name);
    snapshot.section(&names);
    // The data is large and comes last, so that growing the buffer does not copy it.
    copy(&mut snapshot, SectionId::Data);
    snapshot.finish()
}

/// Returns the module with no data, and with its memory imported. No index changes, since it has only that memory.
fn without_memory(module: &[RawSection], memory: EntityType) -> Option<Vec<u8>> {
    let mut old = BinaryReader::new(contents(module, SectionId::Import).next().unwrap_or(&[0]), 0);
    let mut imports = Vec::new();
    old.read_var_u32().ok()?.checked_add(1)?.encode(&mut imports);
    imports.extend(old.read_bytes(old.bytes_remaining()).ok()?);
    SNAPSHOT.encode(&mut imports);
    MEMORY.encode(&mut imports);
    memory.encode(&mut imports);

    let before_imports = [SectionId::Custom, SectionId::Type].map(u8::from);
    let left_out = [SectionId::Import, SectionId::Memory, SectionId::DataCount, SectionId::Data].map(u8::from);
    let (before, after) = module.split_at(module.iter().position(|section| !before_imports.contains(&section.id))?);
    let imports = RawSection { id: SectionId::Import.into(), data: &imports };
    let mut code = Module::new();
    for section in before.iter().chain([&imports]).chain(after.iter().filter(|kept| !left_out.contains(&kept.id))) {
        code.section(section);
    }
    Some(code.finish())
}

/// Returns the component with `code` in place of the marked module. The snapshot becomes core module 0, so the index of
/// every other module rises by one.
fn engine(component: &[RawSection], marked: u32, code: &[u8], memory: EntityType) -> Option<Vec<u8>> {
    let mut engine = Component::new();
    let mut types = CoreTypeSection::new();
    types.ty().module(ModuleType::new().export(MEMORY, memory));
    engine.section(&types).section(ComponentImportSection::new().import(SNAPSHOT, ComponentTypeRef::Module(0)));
    let mut instances = Instances { marked, count: 0, snapshot: None };
    let mut modules = 0;
    for section in component {
        if section.id == u8::from(ComponentSectionId::CoreModule) {
            engine.section(&RawSection { data: if modules == marked { code } else { section.data }, ..*section });
            modules += 1;
        } else if section.id == u8::from(ComponentSectionId::CoreInstance) {
            engine.section(&instances.rewrite(section.data)?);
        } else if section.id == u8::from(ComponentSectionId::Alias) {
            engine.section(&RawSection { data: &instances.rewrite_aliases(section.data)?, ..*section });
        } else if section.id != u8::from(ComponentSectionId::CoreCustom) {
            engine.section(section);
        }
    }
    instances.snapshot.map(|_| engine.finish())
}

/// Puts the snapshot's instance just before the marked module's, and renumbers the core instances that follow.
struct Instances {
    marked: u32,
    count: u32,
    snapshot: Option<u32>,
}

impl Instances {
    fn new_index(&self, old: u32) -> u32 {
        old + u32::from(self.snapshot.is_some_and(|snapshot| old >= snapshot))
    }

    fn rewrite(&mut self, section: &[u8]) -> Option<InstanceSection> {
        let mut rewritten = InstanceSection::new();
        for (instance, _) in items(section)? {
            match instance {
                Instance::Instantiate { module_index, args } => {
                    let renumbered = args.iter().map(|arg| (arg.name, ModuleArg::Instance(self.new_index(arg.index))));
                    let mut args = Vec::from_iter(renumbered);
                    if module_index == self.marked {
                        // A second instance would have a second memory.
                        let None = self.snapshot.replace(self.count) else { return None };
                        if args.iter().any(|&(name, _)| name == SNAPSHOT) {
                            return None;
                        }
                        rewritten.instantiate::<_, &str>(0, []);
                        args.push((SNAPSHOT, ModuleArg::Instance(self.count)));
                    }
                    rewritten.instantiate(module_index + 1, args);
                }
                Instance::FromExports(exports) => {
                    rewritten.export_items(exports.iter().map(|export| (export.name, kind(export.kind), export.index)));
                }
            }
            self.count += 1;
        }
        Some(rewritten)
    }

    fn rewrite_aliases(&self, section: &[u8]) -> Option<Vec<u8>> {
        let aliases = items(section)?;
        let mut rewritten = Vec::new();
        aliases.len().encode(&mut rewritten);
        for (alias, bytes) in aliases {
            if let ComponentAlias::CoreInstanceExport { kind: old_kind, instance_index, name } = alias {
                let instance = self.new_index(instance_index);
                Alias::CoreInstanceExport { instance, kind: kind(old_kind), name }.encode(&mut rewritten);
            } else {
                rewritten.extend(bytes);
            }
        }
        Some(rewritten)
    }
}

fn kind(kind: ExternalKind) -> ExportKind {
    match kind {
        ExternalKind::Func | ExternalKind::FuncExact => ExportKind::Func,
        ExternalKind::Table => ExportKind::Table,
        ExternalKind::Memory => ExportKind::Memory,
        ExternalKind::Global => ExportKind::Global,
        ExternalKind::Tag => ExportKind::Tag,
    }
}

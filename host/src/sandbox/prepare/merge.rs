//! Merges the instances of core modules that share one memory into a single module.
//!
//! Shared libraries reach each other through imports, a table and globals, all of which an instance would have to fill
//! in. In the merged module a call is direct, an address is a constant, and wasmtime fills the table on demand.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, ElementSection, Elements, EntityType, ExportKind, ExportSection,
    FunctionSection, GlobalSection, GlobalType, ImportSection, InstructionSink, MemoryType, Module, NameMap,
    NameSection, RefType, TableSection, TableType, TypeSection, ValType,
};
use wasmparser::{
    ElementItems, ElementKind, ExternalKind, FuncType, FunctionBody, KnownCustom, Name, Operator, Parser, Payload,
    TypeRef,
};

use crate::sandbox::TABLE_ELEMENTS;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Func {
    /// A function that the component defines, by its number among those. The merged module imports it under that number.
    Host(u32),
    Own(usize),
}

#[derive(Clone, Copy)]
pub enum Item {
    Func(Func),
    Global(usize),
    Table(usize),
    Memory,
}

pub type Exports<'a> = HashMap<&'a str, Item>;

/// What the indexes in one module's code stand for.
#[derive(Default)]
struct Scope {
    types: Vec<u32>,
    funcs: Vec<Func>,
    globals: Vec<usize>,
    tables: Vec<usize>,
}

struct Function<'a> {
    scope: usize,
    ty: u32,
    body: FunctionBody<'a>,
    name: &'a str,
}

#[derive(Default)]
pub struct Merger<'a> {
    types: Vec<FuncType>,
    host_types: BTreeMap<u32, u32>,
    scopes: Vec<Scope>,
    functions: Vec<Function<'a>>,
    /// The values of the globals, all of which are `i32`.
    globals: Vec<i32>,
    tables: Vec<Vec<Option<Func>>>,
    /// The table of function pointers, which comes with the memory. The others serve only to link.
    pointers: Option<usize>,
}

impl<'a> Merger<'a> {
    /// Does what instantiating `module` would, and returns its exports. The module must be valid.
    pub fn instantiate(
        &mut self,
        module: &'a [u8],
        import: impl Fn(&str, &str) -> Option<Item>,
    ) -> Result<Exports<'a>> {
        let (mut scope, mut exports) = (Scope::default(), Exports::new());
        let mut signatures = Vec::new().into_iter();
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(types) => {
                    for ty in types.into_iter_err_on_gc_types() {
                        scope.types.push(self.intern(ty?));
                    }
                }
                Payload::ImportSection(imports) => {
                    for wanted in imports.into_imports() {
                        let wasmparser::Import { module, name, ty } = wanted?;
                        let item = import(module, name).with_context(|| format!("nothing provides {module}.{name}"))?;
                        match (item, ty) {
                            (Item::Func(func), TypeRef::Func(ty)) => {
                                let ty = scope.types[ty as usize];
                                if let Func::Host(number) = func {
                                    self.host_types.entry(number).or_insert(ty);
                                }
                                ensure!(self.type_of(func) == Some(ty), "{module}.{name} has the wrong type");
                                scope.funcs.push(func);
                            }
                            (Item::Global(global), TypeRef::Global(_)) => scope.globals.push(global),
                            (Item::Table(table), TypeRef::Table(_)) => scope.tables.push(table),
                            (Item::Memory, TypeRef::Memory(_)) => {}
                            _ => bail!("{module}.{name} has the wrong type"),
                        }
                    }
                }
                Payload::FunctionSection(types) => {
                    signatures = types.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter();
                    scope.funcs.extend((self.functions.len()..).take(signatures.len()).map(Func::Own));
                }
                Payload::TableSection(tables) => {
                    for table in tables {
                        let size = table?.ty.initial as usize;
                        let all = size + self.tables.iter().map(Vec::len).sum::<usize>();
                        ensure!(all <= TABLE_ELEMENTS, "the tables have more than {TABLE_ELEMENTS} elements");
                        scope.tables.push(self.tables.len());
                        self.tables.push(vec![None; size]);
                    }
                }
                Payload::MemorySection(_) => {
                    let table = *scope.tables.first().context("there is no table")?;
                    ensure!(self.pointers.replace(table).is_none(), "there is a second memory");
                }
                Payload::GlobalSection(globals) => {
                    for global in globals {
                        let value = self.evaluate(&scope, &global?.init_expr)?;
                        scope.globals.push(self.globals.len());
                        self.globals.push(value);
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        let wasmparser::Export { name, kind, index } = export?;
                        let item = match kind {
                            ExternalKind::Func => Item::Func(scope.funcs[index as usize]),
                            ExternalKind::Global => Item::Global(scope.globals[index as usize]),
                            ExternalKind::Table => Item::Table(scope.tables[index as usize]),
                            ExternalKind::Memory => Item::Memory,
                            other => bail!("a module exports a {other:?}"),
                        };
                        exports.insert(name, item);
                    }
                }
                Payload::ElementSection(segments) => {
                    segments.into_iter().try_for_each(|segment| self.fill_table(&scope, segment?))?;
                }
                Payload::CodeSectionEntry(body) => {
                    let ty = scope.types[signatures.next().context("a function has no type")? as usize];
                    self.functions.push(Function { scope: self.scopes.len(), ty, body, name: "" });
                }
                Payload::CustomSection(section) => self.take_names(&scope, section.as_known())?,
                Payload::StartSection { .. } => bail!("a module has a start function"),
                _ => {}
            }
        }
        self.scopes.push(scope);
        Ok(exports)
    }

    fn intern(&mut self, ty: FuncType) -> u32 {
        self.types.iter().position(|known| *known == ty).unwrap_or_else(|| {
            self.types.push(ty);
            self.types.len() - 1
        }) as u32
    }

    fn evaluate(&self, scope: &Scope, expression: &wasmparser::ConstExpr) -> Result<i32> {
        // An address is a constant, a library's base, or their sum.
        expression.get_operators_reader().into_iter().try_fold(0, |sum: i32, operator| match operator? {
            Operator::I32Const { value } => Ok(sum.wrapping_add(value)),
            Operator::GlobalGet { global_index } => {
                Ok(sum.wrapping_add(self.globals[scope.globals[global_index as usize]]))
            }
            Operator::I32Add | Operator::End => Ok(sum),
            other => bail!("a constant uses {other:?}"),
        })
    }

    fn fill_table(&mut self, scope: &Scope, segment: wasmparser::Element) -> Result<()> {
        let (ElementKind::Active { table_index, offset_expr }, ElementItems::Functions(funcs)) =
            (segment.kind, segment.items)
        else {
            bail!("an element segment is not a list of functions for a table");
        };
        let offset = self.evaluate(scope, &offset_expr)?.cast_unsigned() as usize;
        let table = &mut self.tables[scope.tables[table_index.unwrap_or(0) as usize]];
        for (slot, func) in (offset..).zip(funcs) {
            *table.get_mut(slot).context("an element segment does not fit its table")? =
                Some(scope.funcs[func? as usize]);
        }
        Ok(())
    }

    /// A trap's stack and a profile show these names.
    fn take_names(&mut self, scope: &Scope, section: KnownCustom<'a>) -> Result<()> {
        let KnownCustom::Name(subsections) = section else { return Ok(()) };
        for subsection in subsections {
            let Name::Function(names) = subsection? else { continue };
            for naming in names {
                let wasmparser::Naming { index, name } = naming?;
                // Validation skips this section.
                if let Some(&Func::Own(own)) = scope.funcs.get(index as usize)
                    && let Some(function) = self.functions.get_mut(own)
                    && function.scope == self.scopes.len()
                {
                    function.name = name;
                }
            }
        }
        Ok(())
    }

    /// Sees through functions that only pass their arguments to a fixed slot of a table, which is how modules that
    /// import each other are linked.
    fn resolve(&self, func: Func) -> Func {
        let forwarded = |&func: &Func| {
            let Func::Own(own) = func else { return None };
            let Function { scope, ty, body, .. } = &self.functions[own];
            let mut code = body.get_operators_reader().ok()?.into_iter().map_while(Result::ok);
            let count = self.types[*ty as usize].params().len() as u32;
            let passes_all = (0..count).all(|local_index| code.next() == Some(Operator::LocalGet { local_index }));
            let (true, Operator::I32Const { value }, Operator::CallIndirect { table_index, .. }, Operator::End) =
                (passes_all, code.next()?, code.next()?, code.next()?)
            else {
                return None;
            };
            let target = (*self.tables[self.scopes[*scope].tables[table_index as usize]].get(value as usize)?)?;
            (self.type_of(target) == Some(*ty)).then_some(target)
        };
        // A chain with more links than there are functions is a cycle, which stays as it is.
        let chain = std::iter::successors(Some(func), forwarded).take(self.functions.len() + 2);
        chain.enumerate().last().filter(|&(links, _)| links <= self.functions.len()).map_or(func, |(_, end)| end)
    }

    fn type_of(&self, func: Func) -> Option<u32> {
        match func {
            Func::Host(number) => self.host_types.get(&number).copied(),
            Func::Own(own) => Some(self.functions[own].ty),
        }
    }

    /// Finds the functions that `roots` can reach, and the globals that those write. Other globals are constants.
    fn reach(&self, roots: impl Iterator<Item = Func>) -> Result<Numbering> {
        let mut left = Vec::from_iter(roots);
        let (mut reached, mut written) = (HashSet::new(), HashSet::new());
        while let Some(func) = left.pop() {
            let func = self.resolve(func);
            ensure!(self.type_of(func).is_some(), "the component exports a function of the host's as its own");
            let (true, Func::Own(own)) = (reached.insert(func), func) else { continue };
            let scope = &self.scopes[self.functions[own].scope];
            for operator in self.functions[own].body.get_operators_reader()? {
                match operator? {
                    Operator::Call { function_index } => left.push(scope.funcs[function_index as usize]),
                    Operator::GlobalSet { global_index } => _ = written.insert(scope.globals[global_index as usize]),
                    _ => {}
                }
            }
        }
        let all = self.host_types.keys().copied().map(Func::Host).chain((0..self.functions.len()).map(Func::Own));
        let funcs = Vec::from_iter(all.filter(|func| reached.contains(func)));
        let globals = (0..self.globals.len()).filter(|global| written.contains(global)).collect();
        Ok(Numbering { indexes: funcs.iter().copied().zip(0..).collect(), funcs, globals })
    }

    /// Returns the merged module. From the instance "", it imports `memory`, `table` and the host's functions. It puts
    /// `for_table` in that table.
    pub fn finish(&self, exported: &[(&str, Func)], for_table: &[Func]) -> Result<Module> {
        let pointers = &self.tables[self.pointers.context("there is no memory")?];
        let roots = pointers.iter().flatten().chain(for_table).copied().chain(exported.iter().map(|&(_, func)| func));
        let numbering = self.reach(roots)?;
        let index = |func| numbering.indexes[&self.resolve(func)];

        let mut types = TypeSection::new();
        for ty in &self.types {
            types.ty().function(value_types(ty.params())?, value_types(ty.results())?);
        }
        let mut imports = ImportSection::new();
        imports.import("", "memory", memory_type(0)).import("", "table", table_type(for_table.len()));
        let (mut signatures, mut code, mut names) = (FunctionSection::new(), CodeSection::new(), NameMap::new());
        for &func in &numbering.funcs {
            match func {
                Func::Host(number) => {
                    imports.import("", &number.to_string(), EntityType::Function(self.host_types[&number]));
                }
                Func::Own(own) => {
                    let function = &self.functions[own];
                    signatures.function(function.ty);
                    code.raw(&self.rewrite(function, &numbering)?);
                    names.append(index(func), function.name);
                }
            }
        }
        let mut globals = GlobalSection::new();
        for &global in &numbering.globals {
            let ty = GlobalType { val_type: ValType::I32, mutable: true, shared: false };
            globals.global(ty, &ConstExpr::i32_const(self.globals[global]));
        }
        let mut exports = ExportSection::new();
        for &(name, func) in exported {
            exports.export(name, ExportKind::Func, index(func));
        }
        let (mut elements, mut offset) = (ElementSection::new(), 0);
        let list = |funcs: Vec<&Func>| Elements::Functions(Cow::from_iter(funcs.into_iter().copied().map(index)));
        for run in pointers.split(Option::is_none) {
            elements.active(Some(POINTERS), &ConstExpr::i32_const(offset), list(run.iter().flatten().collect()));
            offset += run.len() as i32 + 1;
        }
        // wasmtime defers only the segments that come before the first one for an imported table.
        elements.active(Some(0), &ConstExpr::i32_const(0), list(for_table.iter().collect()));
        let mut name_section = NameSection::new();
        name_section.module("python");
        name_section.functions(&names);

        let mut module = Module::new();
        module.section(&types).section(&imports).section(&signatures);
        module.section(TableSection::new().table(table_type(pointers.len()))).section(&globals).section(&exports);
        module.section(&elements).section(&code).section(&name_section);
        Ok(module)
    }

    /// Returns a function's body with the merged module's indexes.
    fn rewrite(&self, function: &Function, numbering: &Numbering) -> Result<Vec<u8>> {
        let scope = &self.scopes[function.scope];
        let mut reader = function.body.get_operators_reader()?;
        let (bytes, start) = (function.body.as_bytes(), function.body.range().start);
        let mut code = bytes[..reader.original_position() - start].to_vec();
        let variable = |index: u32| numbering.globals.binary_search(&scope.globals[index as usize]).map(|at| at as u32);
        let block = |index: u32| BlockType::FunctionType(scope.types[index as usize]);
        while !reader.eof() {
            use wasmparser::BlockType::FuncType;
            let (operator, at) = reader.read_with_offset()?;
            let mut sink = InstructionSink::new(&mut code);
            match operator {
                Operator::Call { function_index } => {
                    sink.call(numbering.indexes[&self.resolve(scope.funcs[function_index as usize])])
                }
                Operator::CallIndirect { type_index, table_index } => {
                    ensure!(
                        Some(scope.tables[table_index as usize]) == self.pointers,
                        "code calls through a second table"
                    );
                    sink.call_indirect(POINTERS, scope.types[type_index as usize])
                }
                Operator::GlobalGet { global_index } => match variable(global_index) {
                    Ok(index) => sink.global_get(index),
                    Err(_) => sink.i32_const(self.globals[scope.globals[global_index as usize]]),
                },
                Operator::GlobalSet { global_index } => {
                    sink.global_set(variable(global_index).expect("`reach` has seen this write"))
                }
                Operator::Block { blockty: FuncType(index) } => sink.block(block(index)),
                Operator::Loop { blockty: FuncType(index) } => sink.loop_(block(index)),
                Operator::If { blockty: FuncType(index) } => sink.if_(block(index)),
                Operator::ReturnCall { .. }
                | Operator::ReturnCallIndirect { .. }
                | Operator::RefFunc { .. }
                | Operator::TableGet { .. }
                | Operator::TableSet { .. }
                | Operator::TableSize { .. }
                | Operator::TableGrow { .. }
                | Operator::TableFill { .. }
                | Operator::TableCopy { .. }
                | Operator::TableInit { .. }
                | Operator::ElemDrop { .. }
                | Operator::DataDrop { .. }
                | Operator::MemoryInit { .. } => bail!("{} uses {operator:?}", function.name),
                _ => {
                    code.extend(&bytes[at - start..reader.original_position() - start]);
                    continue;
                }
            };
        }
        Ok(code)
    }
}

/// The index of the table of function pointers, which follows the imported table.
const POINTERS: u32 = 1;

/// The merged module's functions and globals, in its order.
struct Numbering {
    funcs: Vec<Func>,
    indexes: HashMap<Func, u32>,
    globals: Vec<usize>,
}

pub fn memory_type(pages: u64) -> MemoryType {
    MemoryType { minimum: pages, maximum: None, memory64: false, shared: false, page_size_log2: None }
}

pub fn table_type(size: usize) -> TableType {
    let size = size as u64;
    TableType { element_type: RefType::FUNCREF, table64: false, minimum: size, maximum: Some(size), shared: false }
}

fn value_types(types: &[wasmparser::ValType]) -> Result<Vec<ValType>> {
    let convert = |ty: &wasmparser::ValType| match ty {
        wasmparser::ValType::I32 => Ok(ValType::I32),
        wasmparser::ValType::I64 => Ok(ValType::I64),
        wasmparser::ValType::F32 => Ok(ValType::F32),
        wasmparser::ValType::F64 => Ok(ValType::F64),
        other => bail!("a function's type has a {other}"),
    };
    types.iter().map(convert).collect()
}

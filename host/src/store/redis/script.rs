//! The one Lua script that does all the work on the server.

use std::collections::HashMap;
use std::sync::LazyLock;

use redis::Script;

use super::compile;
use crate::model::limits::{KIB, MIB};
use crate::store::rules::statements::copying::remove_from;
use crate::store::rules::statements::every_statement;
use crate::store::schema::every_table;
use crate::store::statement::value::Value;
use crate::store::statement::{Form, Name, Scope, Statement, Type};

/// A larger value is kept apart from its row.
const INLINE_BYTES: usize = 2 * KIB;
/// The size of such a value's pieces. With Redis's own header, one still fits an allocation of 64 KiB. Both sizes are
/// part of the stored format.
pub const PIECE_BYTES: usize = 64 * KIB - 64;
/// A larger value never passes through the script. It is also about the most that one call returns.
pub const HUGE_BYTES: usize = 4 * MIB;
/// After about this many commands, which take a few milliseconds, a query lets other clients have their turn.
const PART_WORK: usize = 1500;

/// What a call may do. Redis decides by that, before the script starts, whether it has the memory for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// A write that is allowed when Redis is full, because it frees memory or needs next to none.
    Upkeep,
}

pub struct Compiled {
    pub statements: HashMap<Name, CompiledStatement>,
    scripts: [Script; 3],
}

pub struct CompiledStatement {
    /// The script finds the statement by this number.
    pub number: usize,
    pub form: Form,
    /// The type of each value in a row of its reply.
    pub types: Vec<Option<Type>>,
}

impl CompiledStatement {
    fn new(number: usize, form: Form) -> Self {
        let types = match &form {
            Form::Select(select) => {
                let scope = Scope::default().within(&select.range);
                select.values().iter().map(|value| scope.type_of(value)).collect()
            }
            _ => vec![Some(Type::Int)],
        };
        Self { number, form, types }
    }
}

pub static COMPILED: LazyLock<Compiled> = LazyLock::new(|| {
    let statements = Vec::from_iter(every_statement().chain(every_table().into_iter().map(remove_from)));
    let text = [
        &format!("local INLINE_BYTES, PIECE_BYTES = {INLINE_BYTES}, {PIECE_BYTES}\n"),
        &format!("local HUGE_BYTES, PART_WORK = {HUGE_BYTES}, {PART_WORK}\n"),
        include_str!("lua/values.lua"),
        include_str!("lua/reading.lua"),
        include_str!("lua/writing.lua"),
        &compile::tables(&every_table()),
        &compile::statements(&Vec::from_iter(statements.iter().map(|(_, form)| form))),
        include_str!("lua/statements.lua"),
        include_str!("lua/hosts.lua"),
        include_str!("lua/main.lua"),
    ]
    .concat();
    Compiled {
        statements: statements
            .into_iter()
            .enumerate()
            .map(|(number, (name, form))| (name, CompiledStatement::new(number, form)))
            .collect(),
        scripts: [",no-writes", "", ",allow-oom"]
            .map(|flag| Script::new(&format!("#!lua flags=no-cluster{flag}\n{text}"))),
    }
});

impl Access {
    pub fn script(self) -> &'static Script {
        &COMPILED.scripts[self as usize]
    }

    /// The access that statements need. They are upkeep unless one has a large value, or adds a row other than the
    /// notes that a deletion leaves.
    pub fn to_apply(statements: &[Statement]) -> Self {
        let grows = |Statement { name, values }: &Statement| match &COMPILED.statements[name].form {
            Form::Insert(insert) => !["blob_releases", "throttle_news"].contains(&insert.table.name),
            _ => values.iter().filter_map(Value::as_bytes).any(|bytes| bytes.len() > INLINE_BYTES),
        };
        if statements.iter().any(grows) { Self::Write } else { Self::Upkeep }
    }
}

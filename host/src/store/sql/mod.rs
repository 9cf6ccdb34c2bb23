//! What the two databases share: the statements, and how each call of a [`Store`](super::Store) uses them. A
//! [`Backend`] only runs statements. `sqlite/schema-1.sql` explains the data model.

mod ask_writes;
mod calls;
pub mod columns;
mod hold_writes;
mod relay_writes;
mod task_writes;
pub mod text;
mod ticket_writes;
pub mod value;
pub mod writes;

use std::fs::File;
use std::sync::Arc;

use self::text::Sql;
use self::value::{Row, Value};
use super::{CommitResult, Group, Peers, Reclaim, Result};

pub struct Statement<'a> {
    pub sql: Sql,
    pub values: Vec<Value<'a>>,
}

impl<'a> Statement<'a> {
    pub fn new(sql: Sql, values: Vec<Value<'a>>) -> Self {
        Self { sql, values }
    }

    pub fn into_owned(self) -> Statement<'static> {
        Statement { sql: self.sql, values: self.values.into_iter().map(Value::into_owned).collect() }
    }
}

/// Builds a [`Statement`] from the name of a constant in [`text`], and the values of its parameters.
macro_rules! sql {
    ($name:ident $(, $value:expr)*) => {
        $crate::store::sql::Statement::new($crate::store::sql::text::$name, vec![$($value.into()),*])
    };
}
pub(super) use sql;

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// Whether the query may pass over many rows, or load large ones.
    pub is_long: bool,
    /// A column and a number of bytes. The query returns its first row, and then more until that column's values add up
    /// to that many bytes.
    pub budget: Option<(&'static str, usize)>,
}

pub type Reader<T> = fn(&dyn Row) -> Result<T>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeResult {
    Applied,
    /// The first statement changed no row, so the others were not run.
    NoRowChanged,
}

pub trait Backend: Send + Sync + 'static {
    fn select<T: Send + 'static>(
        &self,
        query: Statement,
        how: Reading,
        read: Reader<T>,
    ) -> impl Future<Output = Result<Vec<T>>> + Send;
    /// Runs the statements in one transaction, unless the first of them changes no row.
    fn change(&self, statements: Vec<Statement<'static>>) -> impl Future<Output = Result<ChangeResult>> + Send;

    // The remaining methods are those of the store's traits.
    fn commit(&self, groups: Arc<Vec<Group>>) -> impl Future<Output = Result<Vec<CommitResult>>> + Send;
    fn reclaim(&self) -> impl Future<Output = Result<Reclaim>> + Send;
    fn faults(&self) -> impl Future<Output = Result<Vec<String>>> + Send;
    fn backup(&self) -> impl Future<Output = Result<Option<File>>> + Send;
    fn peers(&self) -> Option<Arc<dyn Peers>>;
}

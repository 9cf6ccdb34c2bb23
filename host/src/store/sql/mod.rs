//! What the two databases share: the statements, and what each call of a [`Store`] makes of them. A [`Backend`] only
//! runs statements. `sqlite/schema-1.sql` has the model.

mod calls;
pub mod columns;
pub mod text;
pub mod value;
pub mod writes;

use std::borrow::Cow;
use std::fs::File;
use std::sync::Arc;

use self::value::{Row, Value};
use super::{CommitResult, Group, Peers, Reclaim, Result};

pub struct Statement<'a> {
    pub sql: Cow<'static, str>,
    pub values: Vec<Value<'a>>,
}

impl<'a> Statement<'a> {
    pub fn new(sql: impl Into<Cow<'static, str>>, values: Vec<Value<'a>>) -> Self {
        Self { sql: sql.into(), values }
    }

    pub fn into_owned(self) -> Statement<'static> {
        Statement { sql: self.sql, values: self.values.into_iter().map(Value::into_owned).collect() }
    }
}

/// A statement of `text.rs`, with its parameters.
macro_rules! sql {
    ($name:ident $(, $value:expr)*) => {
        $crate::store::sql::Statement::new($crate::store::sql::text::$name, vec![$($value.into()),*])
    };
}
pub(super) use sql;

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// It may pass over many rows, or load large ones.
    pub is_long: bool,
    /// It gives the first row, and then more until this column of theirs holds that many bytes.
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

    // These are as in `Store`.
    fn commit(&self, groups: Arc<Vec<Group>>) -> impl Future<Output = Result<Vec<CommitResult>>> + Send;
    fn reclaim(&self) -> impl Future<Output = Result<Reclaim>> + Send;
    fn faults(&self) -> impl Future<Output = Result<Vec<String>>> + Send;
    fn backup(&self) -> impl Future<Output = Result<Option<File>>> + Send;
    fn peers(&self) -> Option<Arc<dyn Peers>>;
}

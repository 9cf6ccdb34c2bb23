//! Implements each of a store's traits for every [`Backend`], in one file for each trait.

mod blobs;
mod catalog;
mod history;
mod queues;
mod relays;
mod run_reader;
mod run_writer;
mod schedules;
mod search;
mod secrets;
mod throttles;
mod tokens;
mod upkeep;

use std::sync::Arc;

use crate::store::backend::{Backend, ChangeResult, Reader, Reading};
use crate::store::statement::Statement;
use crate::store::statement::value::{FromValue, Row};
use crate::store::{Existence, Insertion, Peers, Precondition, Result, ScheduleWrite, Store};

const SHORT: Reading = Reading { is_long: false, budget: None };
const LONG: Reading = Reading { is_long: true, budget: None };

/// A read of more rows than this takes over a millisecond, which is too long to do on one of the runtime's threads.
const SHORT_ROWS: usize = 1024;

fn for_rows(limit: usize) -> Reading {
    if limit > SHORT_ROWS { LONG } else { SHORT }
}

impl<B: Backend> Store for B {
    fn peers(&self) -> Option<Arc<dyn Peers>> {
        Backend::peers(self)
    }
}

async fn one<T: Send + 'static>(backend: &impl Backend, query: Statement<'_>, read: Reader<T>) -> Result<Option<T>> {
    Ok(backend.select(query, SHORT, read).await?.pop())
}

async fn change(backend: &impl Backend, statement: Statement<'_>) -> Result<ChangeResult> {
    backend.change(vec![statement.into_owned()]).await
}

/// Runs the statements in one transaction, unless the first of them changes no row.
fn change_all<'a>(
    backend: &impl Backend,
    statements: impl IntoIterator<Item = Statement<'a>>,
) -> impl Future<Output = Result<ChangeResult>> {
    backend.change(statements.into_iter().map(Statement::into_owned).collect())
}

fn first<A: FromValue>(row: &dyn Row) -> Result<A> {
    row.get(0)
}

fn pair<A: FromValue, B: FromValue>(row: &dyn Row) -> Result<(A, B)> {
    Ok((row.get(0)?, row.get(1)?))
}

fn triple<A: FromValue, B: FromValue, C: FromValue>(row: &dyn Row) -> Result<(A, B, C)> {
    Ok((row.get(0)?, row.get(1)?, row.get(2)?))
}

impl From<ChangeResult> for Insertion {
    fn from(result: ChangeResult) -> Self {
        match result {
            ChangeResult::Applied => Self::Inserted,
            ChangeResult::NoRowChanged => Self::NameTaken,
        }
    }
}

impl From<ChangeResult> for Existence {
    fn from(result: ChangeResult) -> Self {
        match result {
            ChangeResult::Applied => Self::Found,
            ChangeResult::NoRowChanged => Self::NotFound,
        }
    }
}

impl From<ChangeResult> for Precondition {
    fn from(result: ChangeResult) -> Self {
        match result {
            ChangeResult::Applied => Self::Met,
            ChangeResult::NoRowChanged => Self::Unmet,
        }
    }
}

impl From<ChangeResult> for ScheduleWrite {
    fn from(result: ChangeResult) -> Self {
        match result {
            ChangeResult::Applied => Self::Stored,
            ChangeResult::NoRowChanged => Self::Conflict,
        }
    }
}

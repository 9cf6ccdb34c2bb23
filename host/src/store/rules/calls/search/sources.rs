//! The indexes that give runs in the order of their keys.

use super::{Keys, Label};
use crate::model::rows::{RunKey, Status};
use crate::store::RunQuery;
use crate::store::rules::statement;
use crate::store::rules::statements;
use crate::store::statement::Name;
use crate::store::statement::Statement;

/// The entries of one index that have one value.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Namespace,
    Status(Status),
    Handler(&'a str),
    /// The open runs of one handler and version.
    OpenVersion(&'a str, u32),
    Error(&'a str),
    Parent(RunKey),
    /// The runs that were retried, or the failed runs that were not.
    Retry(bool),
    Label(&'a Label),
}

impl<'a> Source<'a> {
    /// Returns the sources that each have all of the query's runs. There is at least one.
    pub fn all_of(query: &'a RunQuery) -> Vec<Self> {
        let mut sources = Vec::from_iter(query.labels.iter().map(Self::Label));
        sources.extend(query.parent.map(Self::Parent));
        sources.extend(query.error_code.as_deref().map(Self::Error));
        match (query.retried, query.status) {
            (Some(retried), Some(Status::Failed)) => sources.push(Self::Retry(retried)),
            (Some(true), status) => sources.extend(status.map(Self::Status).into_iter().chain([Self::Retry(true)])),
            (_, status) => sources.extend(status.map(Self::Status)),
        }
        sources.extend(query.handler.as_deref().map(|handler| match query.version {
            Some(version) if query.needs_open() => Self::OpenVersion(handler, version),
            _ => Self::Handler(handler),
        }));
        if sources.is_empty() {
            sources.push(Self::Namespace);
        }
        sources
    }

    pub fn label(self) -> Option<&'a Label> {
        if let Self::Label(label) = self { Some(label) } else { None }
    }

    /// The statement that lists by this source, and the one that counts.
    pub fn statements(self) -> [Name; 2] {
        match self {
            Self::Namespace => [statements::LIST_BY_NAMESPACE, statements::COUNT_BY_NAMESPACE],
            Self::Status(_) => [statements::LIST_BY_STATUS, statements::COUNT_BY_STATUS],
            Self::Handler(_) => [statements::LIST_BY_HANDLER, statements::COUNT_BY_HANDLER],
            Self::OpenVersion(..) => [statements::LIST_BY_OPEN_VERSION, statements::COUNT_BY_OPEN_VERSION],
            Self::Error(_) => [statements::LIST_BY_ERROR, statements::COUNT_BY_ERROR],
            Self::Parent(_) => [statements::LIST_BY_PARENT, statements::COUNT_BY_PARENT],
            Self::Retry(_) => [statements::LIST_BY_RETRY, statements::COUNT_BY_RETRY],
            Self::Label(_) => [statements::LIST_BY_LABEL, statements::COUNT_BY_LABEL],
        }
    }

    /// Selects the source's keys within `keys`, greatest first.
    pub fn keys(self, namespace: &'a str, keys: &Keys, limit: usize, skipped: usize) -> Statement<'a> {
        let Keys { start, end } = *keys;
        match self {
            Self::Namespace => statement!(KEYS_BY_NAMESPACE, start, end, limit, skipped, namespace),
            Self::Status(status) => statement!(KEYS_BY_STATUS, start, end, limit, skipped, namespace, status.as_str()),
            Self::Handler(handler) => statement!(KEYS_BY_HANDLER, start, end, limit, skipped, namespace, handler),
            Self::OpenVersion(handler, version) => {
                statement!(KEYS_BY_OPEN_VERSION, start, end, limit, skipped, namespace, handler, version)
            }
            Self::Error(code) => statement!(KEYS_BY_ERROR, start, end, limit, skipped, namespace, code),
            Self::Parent(parent) => statement!(KEYS_BY_PARENT, start, end, limit, skipped, parent),
            Self::Retry(retried) => statement!(KEYS_BY_RETRY, start, end, limit, skipped, namespace, retried),
            Self::Label((name, value)) => statement!(KEYS_BY_LABEL, start, end, limit, skipped, name, value),
        }
    }
}

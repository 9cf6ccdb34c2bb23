//! The calls that every step makes. The other operations go through componentize-py's slower bindings.
//!
//! The classes have the fields of the WIT's records, so the SDK treats them as it does those of the bindings.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::stepwell::task::operations::{self, Outcome};
use crate::stepwell::task::turns::{self, BodiesTurn, Turn};
use crate::stepwell::task::types;

#[pyclass(frozen, get_all)]
pub struct Failure {
    code: String,
    message: String,
    retryable: bool,
    extra: Option<String>,
}

#[pyclass(frozen, get_all)]
pub struct Event {
    id: String,
    event_type: String,
    payload: String,
    accepted_at: u64,
}

#[pyclass(frozen, get_all)]
pub struct Attempt {
    operation: u64,
    number: u32,
    idempotency_key: String,
    extra: Option<String>,
}

/// Each item of `stop` is an operation and the reason.
#[pyclass(frozen, get_all)]
pub struct Bodies {
    stop: Py<PyAny>,
    start: Py<PyAny>,
}

impl From<types::Failure> for Failure {
    fn from(types::Failure { code, message, retryable, extra }: types::Failure) -> Self {
        Self { code, message, retryable, extra }
    }
}

impl From<types::Event> for Event {
    fn from(types::Event { id, event_type, payload, accepted_at, .. }: types::Event) -> Self {
        Self { id, event_type, payload, accepted_at }
    }
}

impl From<types::Attempt> for Attempt {
    fn from(types::Attempt { operation, number, idempotency_key, extra }: types::Attempt) -> Self {
        Self { operation, number, idempotency_key, extra }
    }
}

/// Returns the operation's number, or the host's refusal.
#[pyfunction]
pub fn step(py: Python, name: &str, options: Option<String>) -> PyResult<Py<PyAny>> {
    match operations::step(name, &options) {
        Ok(operation) => operation.into_py_any(py),
        Err(refusal) => Failure::from(refusal).into_py_any(py),
    }
}

/// Returns an operation with its outcome, the bodies' turn, a wave's list of attempts, or the host's refusal.
#[pyfunction]
pub fn next_turn(py: Python) -> PyResult<Py<PyAny>> {
    let list = |attempts: Vec<types::Attempt>| Vec::from_iter(attempts.into_iter().map(Attempt::from)).into_py_any(py);
    match turns::next_turn() {
        Ok(Turn::Finished((operation, outcome))) => {
            let outcome = match outcome {
                Outcome::Value(json) => json.into_py_any(py),
                Outcome::Events(events) => Vec::from_iter(events.into_iter().map(Event::from)).into_py_any(py),
                Outcome::Failed(failure) => Failure::from(failure).into_py_any(py),
            };
            (operation, outcome?).into_py_any(py)
        }
        Ok(Turn::Bodies(BodiesTurn { stop, start })) => {
            let stop = Vec::from_iter(stop.into_iter().map(|one| (one.operation, Failure::from(one.reason))));
            Bodies { stop: stop.into_py_any(py)?, start: list(start)? }.into_py_any(py)
        }
        Ok(Turn::Wave(attempts)) => list(attempts),
        Err(refusal) => Failure::from(refusal).into_py_any(py),
    }
}

/// Ends an attempt that has succeeded.
#[pyfunction]
pub fn complete(operation: u64, json: &str) {
    operations::complete(operation, Ok(json));
}

#[pyfunction]
pub fn enter(operation: u64) {
    turns::enter(operation);
}

#[pyfunction]
pub fn leave() {
    turns::leave();
}

#[pyfunction]
pub fn idle() {
    turns::idle();
}

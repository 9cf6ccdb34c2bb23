//! Keeps the failures of requests for `http-failure`, because some languages' clients drop an error's message.

use std::io;
use std::sync::Arc;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use wasmtime_wasi_http::Error;

use super::OPEN_REQUESTS;
use crate::model::Operation;
use crate::model::failure::Failure;

/// For each step and authority, the latest failure that the guest was given.
#[derive(Debug, Default)]
pub struct Failures(Mutex<LinkedHashMap<(Operation, String), Failure>>);

impl Failures {
    /// Returns the message for `internal-error`, which is the only error of `wasi:http` that can carry one.
    pub fn report(&self, step: Operation, authority: &str, failure: Failure) -> String {
        let message = failure.message.clone();
        let mut failures = self.0.lock();
        failures.insert((step, authority.into()), failure);
        if failures.len() > 2 * OPEN_REQUESTS {
            failures.pop_front();
        }
        message
    }

    pub fn latest(&self, step: Operation, authority: &str) -> Option<Failure> {
        self.0.lock().get(&(step, authority.into())).cloned()
    }
}

/// The failure of a request whose outcome the guest has not taken yet.
///
/// Requests fail on tasks of their own, in any order, and even after the guest has dropped them. If each reported at
/// once, the guest could be given one request's error and then another's failure.
#[derive(Debug, thiserror::Error)]
#[error("{}", failure.message)]
pub struct Untaken {
    pub failures: Arc<Failures>,
    pub step: Operation,
    pub authority: String,
    pub failure: Failure,
}

impl Untaken {
    pub fn report(&self) -> String {
        self.failures.report(self.step, &self.authority, self.failure.clone())
    }
}

impl From<Untaken> for Error {
    /// wasmtime passes an error of this kind to the hook `p2_error_from_connect`, at the moment that the guest takes it.
    fn from(untaken: Untaken) -> Self {
        Self::Connect(io::Error::other(untaken))
    }
}

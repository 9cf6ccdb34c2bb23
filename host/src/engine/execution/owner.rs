//! An owner is the task that executes a run. This file has what it holds, and the reasons for which it stops.

use std::fmt::Display;
use std::sync::Arc;

use super::residents::ResidentHandle;
use super::{Dependencies, Executor};
use crate::engine::storage::{GaveUp, Lost, Outbox};
use crate::journal::segment::Unreadable;
use crate::model::failure::Failure;
use crate::model::rows::{RunKey, RunRow};

/// A run that this host has claimed.
#[derive(Clone)]
pub struct Owner {
    pub executor: Arc<Executor>,
    pub run: RunKey,
    pub resident: Arc<ResidentHandle>,
    pub outbox: Arc<Outbox>,
}

impl Owner {
    pub fn deps(&self) -> &Dependencies {
        &self.executor.deps
    }

    /// Reads the run's row, and waits for the store if it is failing. The row lacks whatever is still in the outbox.
    pub async fn read_row(&self) -> Result<Option<RunRow>, GaveUp> {
        let storage = &self.deps().storage;
        storage.retry(|| storage.reader().run(self.run)).await
    }
}

/// Why an owner stops before its run has ended.
pub enum Halt {
    /// The run was evicted, paused or superseded, or the host is stopping. The run can go on from the store.
    Release,
    /// The run cannot go on until someone repairs it.
    Block(Failure),
    /// Only a newer release can execute the run, for this reason. The run is left to a host of that release.
    HandBack(String),
}

impl Halt {
    pub fn damaged(cause: impl Display) -> Self {
        Self::Block(Failure::damaged(cause))
    }
}

impl From<Unreadable> for Halt {
    fn from(unreadable: Unreadable) -> Self {
        if unreadable.is_too_new() { Self::HandBack(unreadable.to_string()) } else { Self::damaged(unreadable) }
    }
}

impl From<Lost> for Halt {
    fn from(_: Lost) -> Self {
        Self::Release
    }
}

impl From<GaveUp> for Halt {
    fn from(gave_up: GaveUp) -> Self {
        match gave_up {
            GaveUp::Stopping => Self::Release,
            GaveUp::Lasting(cause) => Self::damaged(cause),
        }
    }
}

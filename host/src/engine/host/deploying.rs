//! The methods of [`Host`] that set a namespace up: its handlers, secrets and schedules.

use super::Host;
use crate::engine::types::{Created, List, Paging, Rollback, Schedule, Upgrade, Upgraded, VersionUse};
use crate::model::error::Error;
use crate::model::schedule::NewSchedule;
use crate::model::secret::{NewSecret, Secret};
use crate::model::version::{Deployment, Version};

impl Host {
    /// Checks, compiles and stores a component. It returns the component's digest: the SHA-256 of its bytes, in hex.
    pub async fn upload(&self, wasm: Vec<u8>) -> Result<String, Error> {
        self.engine.catalog.components.upload(&self.caller.namespace, wasm.into()).await
    }

    /// Creates the version that new runs get, unless the current version is the same. Open runs keep their version.
    pub async fn deploy(&self, handler: &str, deployment: Deployment) -> Result<Created<Version>, Error> {
        self.engine.catalog.handlers.deploy(&self.caller.namespace, handler, deployment).await
    }

    /// Makes another version current, by default the one that the current version replaced. Open runs keep their
    /// version.
    pub async fn rollback(&self, handler: &str, rollback: Rollback) -> Result<Version, Error> {
        self.engine.catalog.handlers.rollback(&self.caller.namespace, handler, rollback).await
    }

    /// Replays open runs against a version, and moves those that fit. Call it again until `next` is `None`.
    pub async fn upgrade(&self, handler: &str, upgrade: Upgrade) -> Result<Upgraded, Error> {
        if self.is_deployer {
            return self.engine.replayer.upgrade_blindly(&self.caller, handler, upgrade).await;
        }
        self.engine.replayer.upgrade(&self.caller, handler, upgrade).await
    }

    /// Lists a handler's versions, newest first.
    pub async fn versions(&self, handler: &str, paging: Paging) -> Result<List<VersionUse>, Error> {
        self.engine.catalog.handlers.list_versions(&self.caller.namespace, handler, paging).await
    }

    /// Lists the current version of each handler, by name.
    pub async fn handlers(&self, paging: Paging) -> Result<List<Version>, Error> {
        self.engine.catalog.handlers.list(&self.caller.namespace, paging).await
    }

    /// Sets a secret, or replaces its value and its terms of use. The next request uses the new value.
    pub async fn set_secret(&self, name: &str, new: NewSecret) -> Result<(), Error> {
        self.engine.catalog.secrets.set(&self.caller.namespace, name, new).await
    }

    /// Lists secrets by name, without their values.
    pub async fn secrets(&self, paging: Paging) -> Result<List<Secret>, Error> {
        self.engine.catalog.secrets.list(&self.caller.namespace, paging).await
    }

    /// Deletes a secret. Later requests no longer get its value.
    pub async fn delete_secret(&self, name: &str) -> Result<(), Error> {
        self.engine.catalog.secrets.delete(&self.caller.namespace, name).await
    }

    /// Adds a schedule, or replaces the schedule of that name. Setting the same settings again changes nothing.
    pub async fn set_schedule(&self, name: &str, settings: NewSchedule) -> Result<Created<Schedule>, Error> {
        self.engine.cron.set(&self.caller.namespace, name, settings).await
    }

    /// Lists schedules by name.
    pub async fn schedules(&self, paging: Paging) -> Result<List<Schedule>, Error> {
        self.engine.cron.list(&self.caller.namespace, paging).await
    }

    /// Stops the schedule from starting runs. Runs that it has already started continue.
    pub async fn pause_schedule(&self, name: &str) -> Result<Schedule, Error> {
        self.engine.cron.set_paused(&self.caller.namespace, name, true).await
    }

    /// Lets a paused schedule start runs again. The ticks that passed during the pause start no runs.
    pub async fn resume_schedule(&self, name: &str) -> Result<Schedule, Error> {
        self.engine.cron.set_paused(&self.caller.namespace, name, false).await
    }

    /// Deletes a schedule. Runs that it has already started continue.
    pub async fn delete_schedule(&self, name: &str) -> Result<(), Error> {
        self.engine.cron.delete(&self.caller.namespace, name).await
    }
}

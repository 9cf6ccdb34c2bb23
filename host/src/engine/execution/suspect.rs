//! Keeps a crash-loop suspect's row up to date with whether the run computes or waits. `journal::crash_loop` explains
//! the rules.

use std::time::Duration;

use tokio::sync::OwnedMutexGuard;

use super::Dependencies;
use super::owner::{Halt, Owner};
use crate::journal::crash_loop::{self, Activity};
use crate::model::error::{Code, Error};
use crate::model::rows::RunHeader;
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

/// How long a suspect that is not claimed yet waits to compute alone, and then stays out of memory if it may not.
const SOLO_WAIT_MS: u64 = 250;

/// A run that may have killed a host.
pub struct Suspicion {
    deaths: u32,
    activity: Activity,
    /// Of the suspects that must compute alone, only the holder of this lock does.
    solo: Option<OwnedMutexGuard<()>>,
}

/// The suspect may not compute yet, and should ask again at this time.
pub struct NotBefore(pub Timestamp);

impl Owner {
    pub fn is_suspect(&self) -> bool {
        self.resident.suspicion.lock().is_some()
    }

    pub fn computes_alone(&self) -> bool {
        self.resident.suspicion.lock().as_ref().is_some_and(|suspicion| suspicion.solo.is_some())
    }

    /// Makes the run a suspect that computes. The caller must then claim it, with this count of deaths.
    pub async fn suspect(&self, header: &RunHeader, deaths: u32) -> Result<(), NotBefore> {
        let environment = &self.deps().environment;
        let earliest = self.executor.opened_at.plus_millis(crash_loop::least_uptime_ms(deaths));
        if environment.now() < earliest {
            return Err(NotBefore(earliest));
        }
        self.load_cached_code(header).await;
        let solo = tokio::time::timeout(Duration::from_millis(SOLO_WAIT_MS), self.wait_for_solo(deaths)).await;
        let solo = solo.map_err(|_| NotBefore(environment.now().plus_millis(SOLO_WAIT_MS)))?;
        *self.resident.suspicion.lock() = Some(Suspicion { deaths, activity: Activity::Computing, solo });
        Ok(())
    }

    /// Every run waits for its code after a restart, so a death during that wait says nothing about one of them. Compiling
    /// can kill a host, and so is left until the run has been claimed. That later load also reports any error.
    async fn load_cached_code(&self, run: &RunHeader) {
        let Dependencies { catalog, environment, .. } = self.deps();
        if let Ok(version) = catalog.handlers.version(&run.namespace, &run.handler, Some(run.version)).await {
            let not_cached = async { Err(Error::new(Code::ComponentNotFound, "the code is not in the cache")) };
            let _ = environment.sandbox().program(&version.deployment.component, not_cached).await;
        }
    }

    async fn wait_for_solo(&self, deaths: u32) -> Option<OwnedMutexGuard<()>> {
        if deaths < crash_loop::ALONE_FROM { None } else { Some(self.executor.suspect_lock.clone().lock_owned().await) }
    }

    /// Returns once a suspect may compute, and a death would count against it.
    pub async fn start_computing(&self) -> Result<(), Halt> {
        let Some(deaths) = self.deaths_while(Activity::Waiting) else { return Ok(()) };
        let solo = self.wait_for_solo(deaths).await;
        self.record(Suspicion { deaths, activity: Activity::Computing, solo });
        Ok(self.outbox.sync().await?)
    }

    /// Records that a suspect only waits, and lets the next suspect compute.
    pub async fn stop_computing(&self) -> Result<(), Halt> {
        let Some(deaths) = self.deaths_while(Activity::Computing) else { return Ok(()) };
        let solo = self.record(Suspicion { deaths, activity: Activity::Waiting, solo: None });
        // Otherwise the next suspect could kill the host before this write is on disk, and this run would be blamed.
        if solo.is_some() {
            self.outbox.sync().await?;
        }
        Ok(())
    }

    /// Clears a suspect that has got further than it had got before.
    pub async fn clear_suspicion(&self) -> Result<(), Halt> {
        let mut cleared = Changes::default();
        cleared.count_deaths(0);
        self.outbox.add(cleared);
        let _solo = self.resident.suspicion.lock().take();
        Ok(self.outbox.sync().await?)
    }

    /// Restores a suspect's true count in the changes that end its status `running`.
    pub fn restore_deaths(&self, changes: &mut Changes) {
        if let Some(deaths) = self.deaths_while(Activity::Waiting) {
            changes.count_deaths(deaths);
        }
    }

    fn deaths_while(&self, activity: Activity) -> Option<u32> {
        let suspicion = self.resident.suspicion.lock();
        suspicion.as_ref().filter(|suspicion| suspicion.activity == activity).map(|suspicion| suspicion.deaths)
    }

    /// Adds the suspect's new activity to the outbox, and returns the lock that it held to compute alone.
    fn record(&self, suspicion: Suspicion) -> Option<OwnedMutexGuard<()>> {
        let mut changes = Changes::default();
        changes.count_deaths(crash_loop::stored_count(suspicion.deaths, suspicion.activity));
        self.outbox.add(changes);
        self.resident.suspicion.lock().replace(suspicion)?.solo
    }
}

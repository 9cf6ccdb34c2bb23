//! Runs that serve a webhook's request. Such a run is *unsaved* until it has an effect, and leaves nothing if it has none.
//!
//! Anyone can send such a request. So unsaved runs together get a bounded share of the instances and of the cores, and one
//! handler gets at most half of those instances.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures::future::poll_immediate;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::owner::{Halt, Owner};
use super::residents::Admission;
use super::{Executor, driver};
use crate::engine::prepare::NewRunWrite;
use crate::engine::storage::Outbox;
use crate::journal::entry::{Entry, RunStopped, Stamped, Stored};
use crate::model::error::{Code, Error};
use crate::model::time::Timestamp;
use crate::model::version::HandlerId;

const MOST_INSTANCES: usize = 128;

pub struct Rations {
    instances: Arc<Semaphore>,
    /// It has an entry for each webhook handler that has been called.
    instances_by_handler: Mutex<HashMap<HandlerId, Arc<Semaphore>>>,
    per_handler: usize,
    cores: Semaphore,
}

/// The right to one instance for an unsaved run.
pub struct Ration {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Rations {
    pub fn new(max_instances: usize) -> Self {
        let instances = (max_instances / 4).clamp(1, MOST_INSTANCES);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            instances: Semaphore::new(instances).into(),
            instances_by_handler: Mutex::default(),
            per_handler: instances.div_ceil(2),
            cores: Semaphore::new((cores / 2).max(1)),
        }
    }
}

impl Executor {
    /// Waits until the handler may have one more unsaved run.
    pub async fn ration_for(&self, handler: HandlerId) -> Ration {
        let Rations { instances, instances_by_handler, per_handler, .. } = &self.rations;
        let new = || Arc::new(Semaphore::new(*per_handler));
        let own = instances_by_handler.lock().entry(handler).or_insert_with(new).clone();
        let take = async |pool: Arc<Semaphore>| pool.acquire_owned().await.expect("the semaphore is never closed");
        Ration { _permits: [take(own).await, take(instances.clone()).await] }
    }

    /// Starts the instance of a run that is stored only if it has an effect. A wait that ends by `deadline` is no effect.
    pub fn launch_unsaved(
        self: &Arc<Self>,
        new: NewRunWrite,
        ration: Ration,
        deadline: Timestamp,
    ) -> Result<Arc<Outbox>, Error> {
        if !self.can_execute(&new) {
            return Err(Error::new(Code::Unavailable, "this host does not execute the handler now; try again"));
        }
        let Admission::Admitted(resident) = self.residents.admit(new.run, new.header.handler_id()) else {
            return Err(Error::new(Code::Overloaded, "the host has no room for another run; try again shortly"));
        };
        let outbox = self.deps.storage.outbox_for_unsaved_run(new.run, new.header.clone(), deadline);
        driver::begin(
            Owner { executor: self.clone(), run: new.run, resident, outbox: outbox.clone() },
            new,
            Some(ration),
        );
        Ok(outbox)
    }
}

impl Owner {
    /// Does the owner's work, on one of the rationed cores for as long as the run is unsaved. A guest yields after each
    /// slice of time, so a turn on a core is short.
    pub(super) async fn within(&self, ration: Ration, work: impl Future<Output = ()>) {
        let mut work = pin!(work);
        while self.outbox.unsaved_until().is_some() {
            let core = self.executor.rations.cores.acquire().await;
            if poll_immediate(&mut work).await.is_some() {
                return;
            }
            drop(core);
            // That poll has arranged for this task to be woken when the work can go on.
            let mut is_woken = false;
            poll_fn(|_| if std::mem::replace(&mut is_woken, true) { Poll::Ready(()) } else { Poll::Pending }).await;
        }
        drop(ration);
        work.await;
    }

    /// Tells the request's task how a run that was discarded has ended.
    pub(super) fn report_unsaved(&self, ending: Result<Stamped, Halt>) {
        let last = match ending {
            Ok(closing) => Some(closing),
            Err(Halt::Block(error)) => {
                Some(Stamped { at: self.deps().environment.now(), entry: Entry::RunFailed(RunStopped { error }) })
            }
            Err(Halt::Release | Halt::HandBack(_)) => None,
        };
        self.deps().signals.settled(self.run, last.map(|stamped| Stored { seq: 0, stamped }));
    }
}

//! The host's background tasks, and the order in which a stop ends them.
//!
//! A host is *stopping* from the moment that a stop is requested. It has *stopped* once its last attempt is over.

mod supervision;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};
use tokio_util::task::TaskTracker;

use self::supervision::Supervisor;
pub use self::supervision::{TaskState, catch_panic};

/// How long [`with_grace_after`] lets work continue.
const GRACE: Duration = Duration::from_secs(3);

/// The future of a background task.
pub trait Loop: Future<Output = ()> + Send + 'static {}

impl<F: Future<Output = ()> + Send + 'static> Loop for F {}

#[derive(Default)]
pub struct Tasks {
    stopping: CancellationToken,
    stopped: CancellationToken,
    work: TaskTracker,
    duties: TaskTracker,
    listeners: TaskTracker,
    supervisor: Arc<Supervisor>,
}

impl Tasks {
    /// Starts a task that a stop waits for.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.work.spawn(task)
    }

    /// Starts a background loop that a stop waits for. If the loop panics, `make` is called for a new one.
    pub fn spawn_loop<F: Loop>(&self, name: &str, make: impl FnMut() -> F + Send + 'static) {
        self.work.spawn(self.supervise(name, make));
    }

    /// Like [`Self::spawn_loop`], for work that one host does for all hosts. A stop hands the duties over without
    /// waiting for open attempts.
    pub fn spawn_duty<F: Loop>(&self, name: &str, make: impl FnMut() -> F + Send + 'static) {
        self.duties.spawn(self.supervise(name, make));
    }

    /// Like [`Self::spawn_loop`], for a loop that follows what other hosts do. It runs until the host has stopped,
    /// because an open attempt must still learn of a forced cancel.
    pub fn spawn_listener<F: Loop>(&self, name: &str, make: impl FnMut() -> F + Send + 'static) {
        self.listeners.spawn(self.stopped.clone().run_until_cancelled_owned(self.supervise(name, make)));
    }

    /// Like [`Self::spawn_loop`], for a loop that reports on the other tasks, and so ends after the host has stopped.
    pub fn spawn_reporter<F: Loop>(&self, name: &str, make: impl FnMut() -> F + Send + 'static) {
        self.listeners.spawn(self.supervise(name, make));
    }

    /// Returns a future that runs the loop, and replaces it after each panic until a stop is requested.
    pub fn supervise<F: Loop, M: FnMut() -> F + Send + 'static>(&self, name: &str, make: M) -> impl Loop + use<F, M> {
        self.supervisor.clone().run(name.to_owned(), make, self.stopping.clone())
    }

    /// Returns the state of each background loop, by name.
    pub fn states(&self) -> Vec<TaskState> {
        self.supervisor.states()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Completes when a stop is requested.
    pub fn stopping(&self) -> WaitForCancellationFuture<'_> {
        self.stopping.cancelled()
    }

    /// Returns a token that is cancelled once the host has stopped.
    pub fn stopped(&self) -> CancellationToken {
        self.stopped.child_token()
    }

    /// Runs `work`, and drops it if a stop is requested first.
    pub async fn until_stopping<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }

    /// Runs `work`, and drops it a few seconds after a stop is requested. A host that lasts for one command needs that
    /// time to finish its deliveries and chores.
    pub async fn with_grace<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        with_grace_after(&self.stopping, work).await
    }

    /// Requests a stop, and waits for every task. `hand_over_duties` runs as soon as the duties' tasks have ended.
    pub async fn stop(&self, hand_over_duties: impl Future<Output = ()>) {
        self.stopping.cancel();
        for tracker in [&self.work, &self.duties, &self.listeners] {
            tracker.close();
        }
        let duties = async {
            self.duties.wait().await;
            hand_over_duties.await;
        };
        tokio::join!(duties, self.work.wait());
        // A duty's last round may have started another task.
        self.work.wait().await;
        self.stopped.cancel();
        self.listeners.wait().await;
    }
}

/// Runs `work`, and drops it a few seconds after `end` is cancelled.
pub async fn with_grace_after<T>(end: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    let deadline = async {
        end.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        biased;
        done = work => Some(done),
        () = deadline => None,
    }
}

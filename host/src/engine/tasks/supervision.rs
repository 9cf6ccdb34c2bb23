//! Restarts a background loop that has panicked, and records that for health and metrics.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Loop;

/// The pause before a restart doubles between these lengths, for as long as the loop keeps dying soon.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct TaskState {
    pub name: String,
    /// Whether the loop has panicked, and has not been restarted yet.
    pub is_dead: bool,
    pub deaths: u64,
}

#[derive(Default)]
pub struct Supervisor(Mutex<BTreeMap<String, TaskState>>);

impl Supervisor {
    pub async fn run<F: Loop>(self: Arc<Self>, name: String, mut make: impl FnMut() -> F, stopping: CancellationToken) {
        let mut pause = FIRST_PAUSE;
        loop {
            self.record(&name, false);
            let began = Instant::now();
            let Err(panic) = catch_panic(make()).await else { return };
            self.record(&name, true);
            if began.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            tracing::error!(job = name, "a background job has died, and starts again in {pause:?}: {panic}");
            if stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return;
            }
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    pub fn states(&self) -> Vec<TaskState> {
        self.0.lock().values().cloned().collect()
    }

    fn record(&self, name: &str, is_dead: bool) {
        let mut states = self.0.lock();
        let deaths = states.get(name).map_or(0, |state| state.deaths) + u64::from(is_dead);
        states.insert(name.into(), TaskState { name: name.into(), is_dead, deaths });
    }
}

/// Runs `work`, and returns the message of its panic as an error.
pub fn catch_panic<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, String>> {
    AssertUnwindSafe(work).catch_unwind().map_err(|panic| {
        let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        message.unwrap_or("a panic").into()
    })
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_loop_that_keeps_dying_is_restarted_ever_later_and_is_dead_meanwhile() {
    let tasks = super::Tasks::default();
    let mut starts = 0;
    tasks.spawn_loop("fragile", move || {
        starts += 1;
        async move {
            assert!(starts > 2, "on purpose");
            std::future::pending().await
        }
    });
    let mut seen = Vec::new();
    for _ in 0..4 {
        tokio::time::sleep(Duration::from_millis(900)).await;
        seen.extend(tasks.states().into_iter().map(|state| (state.is_dead, state.deaths)));
    }
    assert_eq!(seen, [(true, 1), (true, 2), (true, 2), (false, 2)]);
}

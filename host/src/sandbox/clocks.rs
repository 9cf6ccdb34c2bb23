//! `wasi:clocks` and `wasi:io/poll`. A step's body sees the real time. In handler code the clock is frozen, and
//! advances only when a result is delivered or the code sleeps.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::bindings::io::poll;
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use super::guest::Guest;
use super::leaks::Released;
use crate::model::limits::STOP_GRACE;
use crate::model::time::Timestamp;

const NANOS_PER_MILLI: u64 = 1_000_000;

/// The guest's clock. An instant is a number of nanoseconds since the run was created. The fields are atomics only so
/// that timers can share them: all access is from one task.
pub struct Time {
    created_at: Timestamp,
    is_real: AtomicBool,
    /// The frozen instant that handler code reads.
    instant: AtomicU64,
    /// The instant of the earliest timer that was not ready at the last poll in handler code, or `u64::MAX` if none.
    awaited: AtomicU64,
}

impl Time {
    pub fn new(created_at: Timestamp) -> Self {
        Self { created_at, is_real: false.into(), instant: 0.into(), awaited: u64::MAX.into() }
    }

    pub fn set_real(&self, is_real: bool) {
        self.is_real.store(is_real, Relaxed);
    }

    pub fn move_to(&self, time: Timestamp) {
        self.instant.fetch_max(self.instant_of(time), Relaxed);
    }

    fn instant_of(&self, time: Timestamp) -> u64 {
        time.since(self.created_at).as_nanos().try_into().unwrap_or(u64::MAX)
    }
}

struct GuestTimer {
    time: Arc<Time>,
    instant: u64,
    /// The real time at which the timer fires. It is `None` if handler code made the timer, or if the time would
    /// overflow.
    real: Option<Instant>,
}

#[async_trait::async_trait]
impl Pollable for GuestTimer {
    async fn ready(&mut self) {
        match self.real.filter(|_| self.time.is_real.load(Relaxed)) {
            Some(real) if real <= Instant::now() => {}
            Some(real) => tokio::time::sleep_until(real).await,
            None if self.instant <= self.time.instant.load(Relaxed) => {}
            None => {
                self.time.awaited.fetch_min(self.instant, Relaxed);
                std::future::pending().await
            }
        }
    }
}

impl Guest {
    fn instant(&self) -> u64 {
        let frozen = self.time.instant.load(Relaxed);
        if self.in_body() { frozen.max(self.time.instant_of(self.launch.session.now())) } else { frozen }
    }
}

impl Guest {
    async fn poll_or_news(&mut self, pollables: Vec<Resource<DynPollable>>) -> wasmtime::Result<Vec<u32>> {
        let has_pollables = !pollables.is_empty();
        let session = &self.launch.session;
        tokio::select! {
            biased;
            ready = poll::Host::poll(&mut self.table, pollables), if has_pollables => ready,
            () = async { session.news().await } => Ok(Vec::new()),
        }
    }

    /// No timeout bounds code that has outlived its attempt, and it would hold up the whole run.
    async fn poll_briefly(&mut self, pollables: Vec<Resource<DynPollable>>) -> wasmtime::Result<Vec<u32>> {
        let began = Instant::now();
        let allowance = STOP_GRACE.saturating_sub(self.bodies.stray_wait);
        let ready = tokio::time::timeout(allowance, poll::Host::poll(&mut self.table, pollables)).await;
        self.bodies.stray_wait += began.elapsed();
        ready.unwrap_or_else(|_| {
            wasmtime::bail!("a body blocked for {STOP_GRACE:?} after its attempt had ended; clean up without waiting")
        })
    }
}

impl wall_clock::Host for Guest {
    fn now(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        let now = Duration::from_millis(self.time.created_at.millis()) + Duration::from_nanos(self.instant());
        Ok(wall_clock::Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() })
    }

    fn resolution(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: NANOS_PER_MILLI as u32 })
    }
}

impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> wasmtime::Result<u64> {
        Ok(self.instant())
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(NANOS_PER_MILLI)
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_duration(when.saturating_sub(self.instant()))
    }

    fn subscribe_duration(&mut self, nanos: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let real = self.in_body().then(|| Instant::now().checked_add(Duration::from_nanos(nanos))).flatten();
        let timer = GuestTimer { time: self.time.clone(), instant: self.instant().saturating_add(nanos), real };
        let timer = self.table.push(timer)?;
        subscribe(&mut self.table, timer)
    }
}

impl poll::Host for Guest {
    async fn poll(&mut self, pollables: Vec<Resource<DynPollable>>) -> wasmtime::Result<Vec<u32>> {
        if std::mem::take(&mut self.bodies.is_idle) && self.in_body() {
            return self.poll_or_news(pollables).await;
        } else if self.bodies.is_stray() {
            return self.poll_briefly(pollables).await;
        } else if self.in_body() {
            return self.table.poll(pollables).await;
        }
        loop {
            self.time.awaited.store(u64::MAX, Relaxed);
            let borrowed = pollables.iter().map(|pollable| Resource::new_borrow(pollable.rep())).collect();
            // tokio's budget could make a ready pollable look unready, which replay would not repeat.
            if let Some(ready) = tokio::task::unconstrained(self.table.poll(borrowed)).now_or_never() {
                return ready;
            }
            let instant = self.time.awaited.load(Relaxed);
            if instant == u64::MAX {
                wasmtime::bail!("handler code waits for I/O that can never come; do it in a step");
            }
            self.output.flush();
            self.launch
                .session
                .sleep_until(self.time.created_at.plus_millis(instant.div_ceil(NANOS_PER_MILLI)))
                .await?;
            self.time.instant.fetch_max(instant, Relaxed);
        }
    }
}

impl poll::HostPollable for Guest {
    async fn ready(&mut self, pollable: Resource<DynPollable>) -> wasmtime::Result<bool> {
        tokio::task::unconstrained(self.table.ready(pollable)).await
    }

    async fn block(&mut self, pollable: Resource<DynPollable>) -> wasmtime::Result<()> {
        poll::Host::poll(self, vec![pollable]).await.map(drop)
    }

    fn drop(&mut self, pollable: Resource<DynPollable>) -> wasmtime::Result<()> {
        match self.subscriptions.release(pollable.rep()) {
            Released::LastHandle => poll::HostPollable::drop(&mut self.table, pollable),
            Released::StillShared => Ok(()),
        }
    }
}

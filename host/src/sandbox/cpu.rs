//! Makes a busy guest yield to the others, and caps its processor time between two operations.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use wasmtime::{Engine, Store, UpdateDeadline};

use super::fault::Limit;
use super::guest::Guest;
use crate::model::failure::code;
use crate::model::version::HandlerId;

/// A run waits about this long, for each spinning guest, whenever it is woken.
const TICK: Duration = Duration::from_millis(1);

/// Advances wasmtime's epoch while any guest executes, and sleeps otherwise.
pub struct Ticker {
    activity: Arc<Activity>,
    thread: Thread,
}

#[derive(Default)]
struct Activity {
    executing: AtomicUsize,
    asleep: AtomicBool,
    closed: AtomicBool,
}

impl Ticker {
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let activity = Arc::new(Activity::default());
        let engine = engine.clone();
        let seen = activity.clone();
        let thread = thread::Builder::new().name("ticker".into()).spawn(move || {
            while !seen.closed.load(SeqCst) {
                thread::sleep(TICK);
                engine.increment_epoch();
                seen.asleep.store(true, SeqCst);
                if seen.executing.load(SeqCst) == 0 {
                    thread::park();
                }
                seen.asleep.store(false, SeqCst);
            }
        })?;
        Ok(Self { activity, thread: thread.thread().clone() })
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.activity.closed.store(true, SeqCst);
        self.thread.unpark();
    }
}

/// Counts the time during which a guest's future is being polled, so waiting is free.
pub struct Meter {
    limit_ms: u32,
    /// The time that was used before the current poll, and the instant from which that poll counts.
    used: Mutex<(Duration, Instant)>,
    polled_at: Mutex<Instant>,
}

impl Meter {
    pub fn new(limit_ms: u32) -> Self {
        Self { limit_ms, used: Mutex::new((Duration::ZERO, Instant::now())), polled_at: Mutex::new(Instant::now()) }
    }

    pub fn reset(&self) {
        *self.used.lock() = (Duration::ZERO, Instant::now());
    }

    pub async fn measure<T>(&self, ticker: &Ticker, guest: impl Future<Output = T>) -> T {
        let mut guest = pin!(guest);
        poll_fn(|context| {
            ticker.activity.executing.fetch_add(1, SeqCst);
            if ticker.activity.asleep.load(SeqCst) {
                ticker.thread.unpark();
            }
            let now = Instant::now();
            self.used.lock().1 = now;
            *self.polled_at.lock() = now;
            let poll = guest.as_mut().poll(context);
            let used = self.used();
            self.used.lock().0 = used;
            ticker.activity.executing.fetch_sub(1, SeqCst);
            poll
        })
        .await
    }

    fn used(&self) -> Duration {
        let (before, since) = *self.used.lock();
        before + since.elapsed()
    }

    fn check(&self) -> Result<(), Limit> {
        if self.used() <= Duration::from_millis(self.limit_ms.into()) {
            return Ok(());
        }
        let message = format!(
            "the guest computed for more than {} ms between two operations; split the work into steps, or deploy with a \
             higher `cpu_ms`",
            self.limit_ms
        );
        Err(Limit { code: code::CPU_LIMIT, message })
    }
}

/// A handler's busy instances share the CPU in slices of one tick, and only a few of them are ready to run at a time.
/// So however many of them spin, other work waits for a few ticks at most.
pub struct TimeSlices([Arc<Semaphore>; 256]);

impl Default for TimeSlices {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        Self(std::array::from_fn(|_| Arc::new(Semaphore::new(2 * cores))))
    }
}

impl TimeSlices {
    pub fn of(&self, handler: HandlerId) -> Arc<Semaphore> {
        self.0[handler.0 as usize % self.0.len()].clone()
    }
}

/// Limits the guest's processor time. Without `slices`, the guest never yields.
pub fn meter(store: &mut Store<Guest>, slices: Option<Arc<Semaphore>>) -> Arc<Meter> {
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |store| {
        store.data().cpu.check()?;
        // The epoch may advance just after a guest starts, and is long past for a guest that was parked. A yield starts
        // a commit, so a guest yields only after it has computed for a whole tick.
        let Some(slices) = slices.clone().filter(|_| store.data().cpu.polled_at.lock().elapsed() >= TICK) else {
            return Ok(UpdateDeadline::Continue(1));
        };
        let pause = async move {
            let _permit = slices.acquire().await;
            // Unlike a plain yield, tokio's lets the runtime look at its sockets and timers first.
            tokio::task::yield_now().await;
        };
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(pause)))
    });
    store.data().cpu.clone()
}

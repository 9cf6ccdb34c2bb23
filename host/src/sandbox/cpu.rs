//! Makes a busy guest yield to the others, and caps its processor time between two operations.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Semaphore;
use wasmtime::{Engine, Store, UpdateDeadline};

use super::fault::Limit;
use super::guest::Guest;
use crate::model::failure::code;
use crate::model::version::HandlerId;

/// A run waits about this long, for each spinning guest, whenever it is woken.
const TICK: Duration = Duration::from_millis(1);
/// A guest that was parked sees one tick as soon as it wakes.
const FREE_TICKS: u32 = 1;
/// A thread's clock is read about once a tick. In a virtual machine that was frozen, it may include the frozen time.
const LONGEST_READING: Duration = Duration::from_secs(1);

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

/// Counts the processor time of the threads that poll a guest's future. So waiting is free, and so is the time during
/// which the process is stopped or has no core.
///
/// Reading a thread's clock is a system call, and most guests compute for only microseconds between two operations. So
/// the count begins only at the second tick that a guest sees after an operation.
pub struct Meter {
    limit_ms: u32,
    count: Mutex<Count>,
    polled_at: Mutex<Instant>,
}

#[derive(Default)]
struct Count {
    ticks: u32,
    used: Duration,
    /// The clock of the thread that polls the guest, as it was last read. It is `None` until the count begins.
    read: Option<Duration>,
}

impl Count {
    /// Adds the time since the last reading, which must have been made on this thread.
    fn update(&mut self) {
        let now = thread_time();
        let before = self.read.replace(now).unwrap_or(now);
        self.used += now.saturating_sub(before).min(LONGEST_READING);
    }
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Meter {
    pub fn new(limit_ms: u32) -> Self {
        Self { limit_ms, count: Mutex::default(), polled_at: Mutex::new(Instant::now()) }
    }

    pub fn reset(&self) {
        *self.count.lock() = Count::default();
    }

    pub async fn measure<T>(&self, ticker: &Ticker, guest: impl Future<Output = T>) -> T {
        let mut guest = pin!(guest);
        poll_fn(|context| {
            ticker.activity.executing.fetch_add(1, SeqCst);
            if ticker.activity.asleep.load(SeqCst) {
                ticker.thread.unpark();
            }
            *self.polled_at.lock() = Instant::now();
            // The last poll may have been on another thread.
            if let Some(read) = &mut self.count.lock().read {
                *read = thread_time();
            }
            let poll = guest.as_mut().poll(context);
            let mut count = self.count.lock();
            if count.read.is_some() {
                count.update();
            }
            ticker.activity.executing.fetch_sub(1, SeqCst);
            poll
        })
        .await
    }

    /// Called at each tick that the guest sees.
    fn check(&self) -> Result<(), Limit> {
        let mut count = self.count.lock();
        if count.ticks < FREE_TICKS {
            count.ticks += 1;
        } else {
            count.update();
        }
        if count.used <= Duration::from_millis(self.limit_ms.into()) {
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
        let next_slice = async move {
            let _permit = slices.acquire().await;
            // Unlike a plain yield, tokio's lets the runtime look at its sockets and timers first.
            tokio::task::yield_now().await;
        };
        let session = store.data().launch.session.clone();
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(async move { session.preempted(Box::pin(next_slice)).await })))
    });
    store.data().cpu.clone()
}

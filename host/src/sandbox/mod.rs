//! Runs guests: wasmtime, WASI, limits and outbound HTTP. It knows no SQL, and reaches a run through [`Session`].

mod cache;
mod clocks;
mod compile;
mod cpu;
mod engines;
mod fault;
#[cfg(test)]
pub mod fuzz;
mod guest;
pub mod http;
mod leaks;
mod loaded;
mod memory;
mod operations;
mod output;
pub mod prepare;
mod private;
mod random;
mod sections;
mod shortage;
mod split;
mod turns;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Store};

use self::cache::Cache;
pub use self::compile::{Program, give_memory_back};
use self::cpu::{Ticker, TimeSlices};
use self::engines::Engines;
use self::guest::Guest;
pub use self::http::{CheckedRequest, Client, ResponseBody};
use self::loaded::LoadedPrograms;
pub use self::private::private_folder;
pub use self::random::{BodyRandom, SeededRandom, SystemRandom};
use self::shortage::{GUARD_BYTES, RESERVED_BYTES, Supply};
use crate::model::Operation;
use crate::model::blob::{Blob, ByteRange};
use crate::model::error::Error;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::limits::{KIB, MEMORY_MIB, MIB};
use crate::model::secret::OpenSecret;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::version::{HandlerId, Version};
use crate::model::work::{AttemptId, Completion, Gate, Report, Request, Side, Stream, Work};

mod bindings {
    wasmtime::component::bindgen!({
        path: "kit/wit",
        world: "handler",
        imports: {
            "stepwell:task/context.secret": async,
            "stepwell:task/context.emit": async,
            "stepwell:task/operations.patched": async | trappable,
            "stepwell:task/operations.continue-as-new": async | trappable,
            "stepwell:task/operations.next": async | trappable,
            "stepwell:task/operations.complete": async | trappable,
            "stepwell:task/turns.next-turn": async | trappable,
        },
        exports: { default: async },
    });
}

/// These limits bound one component. Python needs dozens of instances and several tables.
const MEMORIES: u32 = 2;
const TABLES: u32 = 8;
const TABLE_ELEMENTS: usize = 100_000;
const CORE_INSTANCES: u32 = 200;
/// The JavaScript engine limits recursion by its own stack, in the guest's memory, and throws a `RangeError`. It cannot
/// see this one, whose end is a trap, so this one must last longer.
const GUEST_STACK_BYTES: usize = 24 * MIB;
/// The host's functions run on the guest's stack, and have this much beyond the guest's limit.
const HOST_STACK_BYTES: usize = 3 * MIB / 2;
const STACK_BYTES: usize = GUEST_STACK_BYTES + HOST_STACK_BYTES;
/// The pool keeps this much of a stack for the next instance, and gives back the pages that deeper calls have touched.
const RESIDENT_STACK_BYTES: usize = 64 * KIB;

/// The error with which a session ends its instance.
#[derive(Debug, thiserror::Error)]
#[error("the instance was halted")]
pub struct Halted;

/// The run that an instance belongs to. The guest's calls arrive here.
#[async_trait]
pub trait Session: Send + Sync {
    fn begin(&self, name: String, request: Request) -> Result<Operation, Failure>;
    fn abandon(&self, operation: Operation);
    /// Returns the refusal of a request that handler code has made. A handler that returns it blocks its run.
    fn refuse_request(&self) -> Failure;
    async fn patched(&self, name: &str) -> Result<Result<bool, Failure>, Halted>;
    /// Returns the failure that refuses the call. If the call is accepted, the instance is halted.
    async fn continue_as_new(&self, input: &str, options: Option<String>) -> Result<Failure, Halted>;
    async fn next(&self) -> Result<Result<Work, Failure>, Halted>;
    async fn next_turn(&self) -> Result<Result<Work, Failure>, Halted>;
    /// Says whose code the guest runs from now on.
    fn enter(&self, side: Side);
    /// Returns when [`Self::next_turn`] may have something new. Dropping the future loses nothing.
    async fn news(&self);
    fn complete(&self, operation: Operation, outcome: Result<String, Failure>) -> Completion;
    /// Waits for the disk, if the guest's results are far ahead of it.
    async fn keep_pace(&self) -> Result<(), Halted>;
    fn log(&self, stream: Stream, line: String);
    /// Logs a warning from a request's own task, which may still be running after its attempt has ended.
    fn warn_about_request(&self, message: String);
    fn report(&self, report: Report) -> Result<(), Error>;
    fn set_label(&self, name: String, value: Option<String>) -> Result<(), Failure>;
    fn set_state(&self, key: String, value: Option<&str>) -> Result<(), Failure>;
    fn answer(&self, event: &str, outcome: Result<String, Failure>) -> Result<(), Failure>;
    async fn emit(&self, chunk: &str, options: Option<String>) -> Result<(), Error>;
    /// The span that a request belongs to. It is `None` unless the run is traced. Here and below, `attempt` is the one
    /// that made the request, if that is known.
    fn span(&self, attempt: Option<AttemptId>) -> Option<SpanId>;
    /// The current time, which bodies see and handler code does not.
    fn now(&self) -> Timestamp;
    /// A bare sleep in handler code. On replay its time has always passed.
    async fn sleep_until(&self, time: Timestamp) -> Result<(), Halted>;
    /// Returns the gate for a request that is made now. Awaiting it waits until everything so far is on disk.
    fn gate(self: Arc<Self>, attempt: Option<AttemptId>) -> BoxFuture<'static, Gate>;
    /// Awaits something that the host is short of, such as a socket. The wait uses none of an attempt's timeout.
    async fn wait_for_host(&self, _attempt: Option<AttemptId>, wait: BoxFuture<'_, ()>) {
        wait.await;
    }
    /// Returns once the longest timeout of the open attempts has passed since `start`.
    async fn outlast_attempts(&self, _start: Timestamp) {
        std::future::pending().await
    }
    /// Sends a request that has passed its gate.
    async fn send(
        &self,
        attempt: Option<AttemptId>,
        request: CheckedRequest,
    ) -> Result<::http::Response<ResponseBody>, Failure>;
    /// A secret is read again at each use, so that changing it needs no deploy.
    async fn secret(&self, name: &str) -> Result<Option<OpenSecret>, Failure>;
    /// Stores a blob in the run's namespace. If the future is dropped, nothing is kept.
    async fn put_blob(&self, attempt: Option<AttemptId>, upload: BlobUpload<'_>) -> Result<Blob, Error>;
    /// Finds a blob in the run's namespace. None of its bytes is read until they are asked for.
    async fn open_blob(
        self: Arc<Self>,
        attempt: Option<AttemptId>,
        id: &str,
        range: Option<ByteRange>,
    ) -> Result<OpenBlob, Error>;

    /// Awaits the guest's next time slice. The guest is in the middle of computing, and waits for nothing else.
    async fn preempted(&self, next_slice: BoxFuture<'_, ()>) {
        next_slice.await;
    }

    /// Called when the host has no room for the guest's memory to grow, after `waits` earlier calls for the same growth.
    /// It says whether to look for room again. If not, the instance ends with [`Exit::Short`].
    async fn wait_for_memory(&self, _shortage: &Error, _waits: u32) -> bool {
        false
    }
}

pub struct BlobUpload<'a> {
    pub media_type: Option<String>,
    /// The exact size, if it is known in advance.
    pub bytes: Option<u64>,
    pub chunks: BoxStream<'a, io::Result<Bytes>>,
}

pub type BlobChunks = BoxStream<'static, Result<Bytes, Error>>;

pub struct OpenBlob {
    pub blob: Blob,
    /// The offsets of the bytes in `chunks`.
    pub range: Range<u64>,
    pub chunks: BlobChunks,
}

/// What an instance starts from.
pub struct Launch {
    pub session: Arc<dyn Session>,
    pub version: Arc<Version>,
    pub namespace: String,
    pub id: String,
    pub parent: Option<String>,
    pub input: Json,
    /// Handler code draws its random bytes from this seed.
    pub seed: [u8; 32],
    pub body_random: Box<dyn BodyRandom>,
    pub created_at: Timestamp,
}

pub enum Exit {
    Returned(Result<String, Failure>),
    /// The guest trapped, or exceeded a limit.
    Fault(Failure),
    /// The instance has leaked too many resources, as `leaks` explains, or may be stuck after a body was stopped. The run continues in a fresh instance.
    Spent,
    /// The host could not give the instance the memory or the files that it needed. That is not the guest's fault.
    Short(Error),
    Halted,
}

/// An instance that has exited. Dropping it wipes its memory, which is slow enough that the caller should choose when.
pub struct ExitedInstance<'a> {
    _store: Store<Guest>,
    _permit: Option<SemaphorePermit<'a>>,
}

pub struct Sandbox {
    engine: Engine,
    /// The engine's configuration without its pool, for compiling.
    config: Config,
    linker: Linker<Guest>,
    cache: Cache,
    /// A folder of the user's, through which several data folders share compiled engines.
    engine_cache: Option<PathBuf>,
    supply: Arc<Supply>,
    /// An empty pool is an error in wasmtime, so instances queue here.
    permits: Semaphore,
    ticker: Ticker,
    /// Without these, a guest that computes keeps its thread until it calls the host.
    time_slices: Option<TimeSlices>,
    loaded: LoadedPrograms,
    engines: Engines,
}

impl Sandbox {
    pub fn new(instances: u32, cache_folder: PathBuf) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
        config.max_wasm_stack(GUEST_STACK_BYTES).async_stack_size(STACK_BYTES).async_stack_zeroing(true);
        let pooled =
            Engine::new(config.clone().allocation_strategy(InstanceAllocationStrategy::Pooling(pool(instances))));
        let has_pool = pooled.is_ok();
        let engine = pooled.or_else(|error| {
            tracing::warn!("runs will start more slowly, since no pool of instances can be reserved: {error:#}");
            config.memory_reservation(RESERVED_BYTES as u64).memory_reservation_for_growth(RESERVED_BYTES as u64);
            Engine::new(config.memory_guard_size(GUARD_BYTES as u64))
        })?;
        Ok(Self {
            linker: guest::linker(&engine)?,
            cache: Cache::new(cache_folder, has_pool),
            engine_cache: None,
            supply: Arc::new(Supply::new(has_pool)),
            config,
            permits: Semaphore::new(instances as usize),
            ticker: Ticker::start(&engine)?,
            time_slices: Some(TimeSlices::default()),
            loaded: LoadedPrograms::default(),
            engines: Engines::default(),
            engine,
        })
    }

    pub fn with_engine_cache(self, engine_cache: Option<PathBuf>) -> Self {
        Self { engine_cache, ..self }
    }

    pub fn without_time_slices(self) -> Self {
        Self { time_slices: None, ..self }
    }

    /// Returns the latest shortage of memory, address space or files, if there was one since the last call.
    pub fn take_shortage(&self) -> Option<Error> {
        self.supply.unseen.lock().take()
    }

    /// Runs a handler from the top. Dropping the future drops the instance.
    pub async fn run(&self, program: &Program, launch: Launch) -> (Exit, ExitedInstance<'_>) {
        let permit = self.permits.acquire().await;
        let input = launch.input.as_str().to_owned();
        let handler = HandlerId::of(&launch.namespace, &launch.version.handler);
        let slices = self.time_slices.as_ref().map(|slices| slices.of(handler));
        let mut store = Store::new(&self.engine, Guest::new(launch, self.supply.clone()));
        store.limiter_async(|guest| &mut guest.memory);
        let meter = cpu::meter(&mut store, slices);
        let returned = {
            let call = pin!(async {
                let handler = program.instantiate(&mut store).await?;
                handler.call_run(&mut store, &input).await
            });
            meter.measure(&self.ticker, call).await
        };
        let guest = store.data();
        guest.output.flush();
        let exit = match returned {
            Ok(result) => Exit::Returned(result.map_err(Into::into)),
            Err(error) if error.is::<Halted>() => Exit::Halted,
            Err(error) if error.is::<leaks::Spent>() => Exit::Spent,
            Err(error) => match shortage::behind(&error) {
                Some(shortage) => Exit::Short(self.supply.note(shortage)),
                None => Exit::Fault(fault::explain(&error, &guest.output.last_error_text())),
            },
        };
        (exit, ExitedInstance { _store: store, _permit: permit.ok() })
    }
}

fn pool(instances: u32) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_memories(instances * MEMORIES)
        .total_tables(instances * TABLES)
        .total_core_instances(instances * CORE_INSTANCES)
        .async_stack_keep_resident(RESIDENT_STACK_BYTES)
        .max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .max_component_instance_size(8 * MIB)
        .max_core_instance_size(4 * MIB)
        .table_elements(TABLE_ELEMENTS)
        .max_memory_size(MEMORY_MIB as usize * MIB);
    // Wiping the pages that a run touched beats faulting them in again. Without a scan to find
    // them, wasmtime would wipe the whole allowance each time. These cover what a short Python run touches.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(4 * MIB).table_keep_resident(MIB);
    }
    pool
}

//! The host's side of one instance, and the imports that it is linked with.

use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime_wasi::p2::bindings::{cli, clocks, io, random};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::clocks::Time;
use super::cpu::Meter;
use super::http::{self, Outbound};
use super::leaks::{self, Subscriptions};
use super::memory::Memory;
use super::output::Output;
use super::random::SeededRandom;
use super::shortage::Supply;
use super::turns::Bodies;
use super::{Launch, bindings};

/// Streams, timers, requests and the like, that a guest may hold at once.
pub const RESOURCES: usize = 4096;

pub struct Guest {
    pub launch: Launch,
    pub bodies: Bodies,
    pub time: Arc<Time>,
    /// The generator of handler code. Bodies draw from `launch.body_random`.
    pub random: SeededRandom,
    pub output: Arc<Output>,
    /// This must be dropped before `table`, so that requests are cut before their bodies end.
    pub outbound: Outbound,
    pub memory: Memory,
    pub cpu: Arc<Meter>,
    pub table: ResourceTable,
    pub subscriptions: Subscriptions,
    pub is_spent: bool,
    wasi: WasiCtx,
}

impl Guest {
    pub fn new(launch: Launch, supply: Arc<Supply>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(RESOURCES);
        let deployment = &launch.version.deployment;
        Self {
            bodies: Bodies::default(),
            time: Arc::new(Time::new(launch.created_at)),
            random: SeededRandom::new(launch.seed),
            output: Arc::new(Output::new(launch.session.clone())),
            outbound: Outbound::new(launch.session.clone(), launch.version.clone()),
            memory: Memory::new(deployment.memory_mib, supply, launch.session.clone()),
            cpu: Arc::new(Meter::new(deployment.cpu_ms)),
            table,
            subscriptions: Subscriptions::default(),
            is_spent: false,
            // No folders, arguments or environment are given, and sockets are refused at the call.
            wasi: WasiCtx::builder().allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).build(),
            launch,
        }
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

/// Links all of WASI 0.2, since toolchains import far more than they call. Then it replaces
/// whatever could differ on replay.
pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    type Own = HasSelf<Guest>;
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    linker.allow_shadowing(true);
    clocks::wall_clock::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    clocks::monotonic_clock::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    io::poll::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    random::random::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    random::insecure::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    random::insecure_seed::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    cli::stdout::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    cli::stderr::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    leaks::add_to_linker(&mut linker)?;
    http::add_to_linker(&mut linker)?;
    bindings::Handler::add_to_linker::<_, Own>(&mut linker, |guest| guest)?;
    Ok(linker)
}

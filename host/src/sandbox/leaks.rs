//! Works around two resource leaks in StarlingMonkey, the engine inside the TypeScript components that release 1 built.
//! That engine never drops the resources that a request leaves behind, and it subscribes to a reply's stream again for
//! each chunk. Neither leak may push a correct handler over the limit on resources.

use std::collections::HashMap;

use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::{DynInputStream, DynPollable, subscribe};

use super::fault::Limit;
use super::guest::{Guest, RESOURCES};
use crate::model::failure::code;

/// The limit on handles to shared pollables. Each handle takes an entry in wasmtime's own handle table.
const SHARED_HANDLES: usize = 1_000_000;

/// Stops an instance that has leaked too many resources. The run continues by replay in a fresh instance.
#[derive(Debug, thiserror::Error)]
#[error("the instance is spent")]
pub struct Spent;

/// All subscriptions to one stream share a pollable.
#[derive(Default)]
pub struct Subscriptions {
    /// The pollable of each stream.
    pollable_of: HashMap<u32, u32>,
    /// For each pollable: its stream, and how many handles it has.
    shares: HashMap<u32, (u32, usize)>,
    handles: usize,
}

pub enum Released {
    LastHandle,
    StillShared,
}

impl Subscriptions {
    /// Releases one handle to a pollable. A pollable that is not tracked here has only one handle.
    pub fn release(&mut self, pollable: u32) -> Released {
        let Some((stream, handles)) = self.shares.get_mut(&pollable) else { return Released::LastHandle };
        *handles -= 1;
        self.handles -= 1;
        if *handles > 0 {
            return Released::StillShared;
        }
        self.pollable_of.remove(stream);
        self.shares.remove(&pollable);
        Released::LastHandle
    }
}

impl Guest {
    /// Whether the instance has leaked enough to be replaced. This is checked when the last open attempt ends, if
    /// any made a request.
    pub fn has_leaked(&mut self) -> bool {
        self.table.iter_mut().count() > RESOURCES / 4 || self.subscriptions.handles > SHARED_HANDLES / 4
    }

    /// StarlingMonkey leaks six resources for a bare request, and two more for the headers through which the SDK talks to
    /// the host. Those two do not count, so that the SDK's headers cost a wave none of its requests.
    pub fn allow_for_sdk_headers(&mut self, requests: usize) {
        self.table.set_max_capacity(RESOURCES + 2 * requests.min(RESOURCES.div_ceil(6)));
    }

    fn subscribe_to(&mut self, stream: Resource<DynInputStream>) -> wasmtime::Result<Resource<DynPollable>> {
        let Subscriptions { pollable_of, shares, handles } = &mut self.subscriptions;
        let rep = stream.rep();
        if *handles >= SHARED_HANDLES {
            let message = format!("the guest holds {SHARED_HANDLES} subscriptions to streams; drop them");
            return Err(Limit { code: code::RESOURCE_LIMIT, message }.into());
        }
        let pollable = match pollable_of.get(&rep) {
            Some(&pollable) => pollable,
            None => subscribe(&mut self.table, stream)?.rep(),
        };
        pollable_of.insert(rep, pollable);
        shares.entry(pollable).or_insert((rep, 0)).1 += 1;
        *handles += 1;
        Ok(Resource::new_own(pollable))
    }
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    linker.instance("wasi:io/streams@0.2.12")?.func_wrap(
        "[method]input-stream.subscribe",
        |mut store: StoreContextMut<Guest>, (stream,): (Resource<DynInputStream>,)| {
            Ok((store.data_mut().subscribe_to(stream)?,))
        },
    )
}

//! JavaScript's engine never drops what a request leaves behind, and subscribes afresh for each chunk
//! of a reply. Neither may bring a sound handler to the limit on resources.

use std::collections::HashMap;

use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::{DynInputStream, DynPollable, subscribe};

use super::fault::Limit;
use super::guest::{Guest, RESOURCES};
use crate::model::failure::code;

/// Each costs a slot in wasmtime's own table of handles.
const SHARED_HANDLES: usize = 1_000_000;

/// The instance holds too much that it will never drop. Replay gives a clean one.
#[derive(Debug, thiserror::Error)]
#[error("the instance is spent")]
pub struct Spent;

/// All subscriptions to one stream share a pollable.
#[derive(Default)]
pub struct Subscriptions {
    pollable_of: HashMap<u32, u32>,
    /// For each pollable: its stream, and how many handles it has.
    shares: HashMap<u32, (u32, usize)>,
    handles: usize,
}

impl Subscriptions {
    /// Gives whether the pollable has no handle left.
    pub fn release(&mut self, pollable: u32) -> bool {
        let Some((stream, handles)) = self.shares.get_mut(&pollable) else { return true };
        (*handles, self.handles) = (*handles - 1, self.handles - 1);
        *handles == 0 && self.pollable_of.remove(stream).and(self.shares.remove(&pollable)).is_some()
    }
}

impl Guest {
    /// For the end of a wave that made requests.
    pub fn has_leaked(&mut self) -> bool {
        self.table.iter_mut().count() > RESOURCES / 4 || self.subscriptions.handles > SHARED_HANDLES / 4
    }

    fn subscribe_to(&mut self, stream: Resource<DynInputStream>) -> wasmtime::Result<Resource<DynPollable>> {
        let (Subscriptions { pollable_of, shares, handles }, rep) = (&mut self.subscriptions, stream.rep());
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

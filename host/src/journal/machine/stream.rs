//! The chunks that bodies emit, and the marks that tell a reader of a new attempt or of a hole. None of this is an entry.

use std::collections::BTreeSet;

use super::Machine;
use crate::journal::chunks::{self, Item};
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::limits::{CHUNK_BYTES, STREAM_BYTES};
use crate::model::stream::{Hole, HoleCause, Reset};

#[derive(Debug, Default)]
pub(super) struct Streams {
    /// The steps that have emitted, as in the run's facts.
    steps: BTreeSet<Operation>,
    news: StreamNews,
}

/// What is to be stored after the entries that the machine has written.
#[derive(Debug, Default)]
pub struct StreamNews {
    pub items: Vec<Item>,
    /// Whether they include a mark, or an attempt's first chunk. Those do not wait for a batch to fill.
    pub is_urgent: bool,
    /// A new value for the run's fact `streamed`.
    pub streamed: Option<BTreeSet<Operation>>,
}

impl Streams {
    fn mark(&mut self, item: Item) {
        self.news.items.push(item);
        self.news.is_urgent = true;
    }

    /// Says that an attempt starts, and not in replay.
    pub fn notice_start(&mut self, operation: Operation, attempt: u32) {
        if self.steps.contains(&operation) {
            self.mark(Item::Reset(Reset { operation, attempt }));
        }
    }

    pub fn notice_hole(&mut self, operation: Operation, attempt: u32, cause: HoleCause) {
        if self.steps.contains(&operation) {
            self.mark(Item::Hole(Hole { operation: Some(operation), attempt: Some(attempt), cause }));
        }
    }
}

impl Machine {
    /// Tells the machine the run's fact `streamed`. Call it before replay begins.
    pub fn learn_streamed(&mut self, steps: BTreeSet<Operation>) {
        self.streams.steps = steps;
    }

    pub fn take_stream_news(&mut self) -> Option<StreamNews> {
        (!self.streams.news.items.is_empty()).then(|| std::mem::take(&mut self.streams.news))
    }

    pub fn emit(&mut self, text: &str, options: Option<String>) -> Result<(), Error> {
        if text.len() > CHUNK_BYTES {
            return Err(Error::too_large("the chunk", CHUNK_BYTES, text.len(), "emit it in pieces"));
        }
        let chunk = Json::parse_named("the chunk", text)?;
        let operation = self.body(options)?.ok_or_else(|| {
            Error::new(Code::InvalidOption, "only a step's body can emit; if several are open, give its `operation`")
        })?;
        let name = self.pending[&operation].name.clone();
        let attempt = self.step(operation).attempts;
        let open = self.open.get_mut(operation).expect("the body is open");
        if open.chunk_bytes > STREAM_BYTES {
            return Ok(());
        }
        open.chunk_bytes += chunks::weight(&name, &chunk);
        if open.chunk_bytes > STREAM_BYTES {
            self.streams.notice_hole(operation, attempt, HoleCause::Limit);
            self.warn(format!(
                "the step {name:?} has emitted more than {STREAM_BYTES} bytes in one attempt, so its further chunks are \
                 dropped; emit less, or store the data as a blob"
            ));
            return Ok(());
        }
        let position = open.chunks;
        open.chunks += 1;
        let Streams { steps, news } = &mut self.streams;
        if steps.insert(operation) {
            steps.retain(|step| self.pending.contains_key(step) || self.mistakes.is_undelivered(*step));
            news.streamed = Some(steps.clone());
        }
        news.is_urgent |= position == 0;
        news.items.push(Item::Chunks(operation, name, attempt, position, vec![chunk]));
        Ok(())
    }
}

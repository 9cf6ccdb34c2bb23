//! Waits and takes: which unread event goes to which operation.
//!
//! The machine sees only the front of each type that the handler asks for, so a decision costs the
//! same however many events are unread.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use serde::Deserialize;

use super::{Kind, Machine, MailRead, Pending};
use crate::journal::entry::{Entry, TakeStarted, WaitStarted};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::limits::{PAYLOAD_BYTES, TAKE_EVENTS, check_name};
use crate::model::rows::EventRow;
use crate::model::time::Timestamp;
use crate::model::{Operation, Seq};

const DEFAULT_TAKE: u32 = 100;
/// A wait needs one event. Reading a few more saves a loop of waits most of its reads.
const READ_AHEAD: usize = 32;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WaitOptions {
    prompt: Option<Json>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TakeOptions {}

#[derive(Debug)]
pub(super) struct Wait {
    pub event_type: String,
    timeout_ms: Option<u64>,
    pub deadline: Option<Timestamp>,
    /// Held only until it is in the journal.
    pub prompt: Option<Json>,
    pub prompt_bytes: usize,
}

impl Wait {
    pub fn new(event_type: String, timeout_ms: Option<u64>, options: WaitOptions) -> Result<Self, Error> {
        check_name("the event type", &event_type)?;
        let WaitOptions { prompt } = options;
        prompt.iter().try_for_each(|prompt| prompt.check("the prompt"))?;
        let prompt_bytes = prompt.as_ref().map_or(0, |prompt| prompt.as_str().len());
        Ok(Self { event_type, timeout_ms, deadline: None, prompt, prompt_bytes })
    }
}

#[derive(Debug)]
pub(super) struct Take {
    pub event_type: String,
    limit: usize,
}

impl Take {
    pub fn new(event_type: String, limit: Option<u32>, _: TakeOptions) -> Result<Self, Error> {
        check_name("the event type", &event_type)?;
        match limit.unwrap_or(DEFAULT_TAKE) {
            limit @ 1..=TAKE_EVENTS => Ok(Self { event_type, limit: limit as usize }),
            limit => {
                let message = format!("a take's limit is {limit}; give it 1 to {TAKE_EVENTS}, and take again for more");
                Err(Error::new(Code::InvalidOption, message))
            }
        }
    }
}

/// Orders the operations that are ready: by time, then events by their place in the journal, then
/// the rest by number. So an event at a deadline wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ready(pub Timestamp, pub Tie);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tie {
    Event(Seq),
    Operation(Operation),
}

/// What one type has ready.
#[derive(Clone, Debug)]
pub(super) struct Offer {
    pub operation: Operation,
    pub events: Vec<EventRow>,
    /// Whether one more event would have changed it.
    pub wants_more: bool,
}

/// One type's operations, and the front of its unread events.
#[derive(Debug, Default)]
struct Lane {
    waits: BTreeSet<Operation>,
    /// With each take's limit and start.
    takes: BTreeMap<Operation, (usize, Timestamp)>,
    front: VecDeque<EventRow>,
    /// The last event read. The store may not know yet that some before it are consumed.
    read_to: Seq,
    /// Whether the store had no more.
    complete: bool,
    offered: Option<Ready>,
    /// Whether it would interrupt a step.
    is_watched: bool,
}

#[derive(Debug, Default)]
pub(super) struct Mailbox {
    lanes: HashMap<String, Lane>,
    /// The lanes whose offer must be worked out again.
    stale: BTreeSet<String>,
    offers: BTreeMap<Ready, Offer>,
    /// No event is unread, so a new lane needs no read.
    known_empty: bool,
    open_waits: usize,
}

impl Lane {
    /// An error is the number of further events to read first.
    fn offer(&mut self) -> Result<Option<(Ready, Offer)>, usize> {
        // An answer to a wait that is over stays unread for good.
        self.front.retain(|event| event.wait.is_none_or(|wait| self.waits.contains(&wait)));
        let first_take = self.takes.first_key_value().map(|(&operation, _)| operation);
        let Some(first) = self.waits.first().copied().into_iter().chain(first_take).min() else { return Ok(None) };
        let Some(head) = self.front.front() else {
            let wanted = self.takes.get(&first).map_or(READ_AHEAD, |&(limit, _)| limit);
            let empty = self.takes.first_key_value().map(|(&operation, &(_, started))| {
                (Ready(started, Tie::Operation(operation)), Offer { operation, events: Vec::new(), wants_more: true })
            });
            return if self.complete { Ok(empty) } else { Err(wanted) };
        };
        let ready = Ready(head.accepted_at, Tie::Event(head.seq));
        let operation = head.wait.unwrap_or(first);
        let Some(&(limit, _)) = self.takes.get(&operation) else {
            return Ok(Some((ready, Offer { operation, events: vec![head.clone()], wants_more: false })));
        };
        let (mut events, mut bytes) = (Vec::new(), 0);
        for event in self.front.iter().filter(|event| event.wait.is_none()) {
            bytes += event.bytes;
            if events.len() == limit || (bytes > PAYLOAD_BYTES as u64 && !events.is_empty()) {
                return Ok(Some((ready, Offer { operation, events, wants_more: false })));
            }
            events.push(event.clone());
        }
        match limit - events.len() {
            missing if missing > 0 && !self.complete => Err(missing),
            missing => Ok(Some((ready, Offer { operation, events, wants_more: missing > 0 }))),
        }
    }
}

impl Mailbox {
    fn lane(&mut self, event_type: &str) -> &mut Lane {
        self.stale.insert(event_type.into());
        self.lanes.entry(event_type.into()).or_insert_with(|| Lane { complete: self.known_empty, ..Lane::default() })
    }

    pub fn leave(&mut self, event_type: &str, operation: Operation) {
        if let Some(lane) = self.lanes.get_mut(event_type) {
            self.open_waits -= usize::from(lane.waits.remove(&operation));
            lane.takes.remove(&operation);
            self.stale.insert(event_type.into());
        }
    }

    /// Forgets the events that an offer held, once they are delivered.
    pub fn consume(&mut self, operation: Operation, event_type: &str) {
        let Some(lane) = self.lanes.get_mut(event_type) else { return };
        if let Some(offer) = lane.offered.and_then(|ready| self.offers.get(&ready))
            && offer.operation == operation
        {
            lane.front.retain(|event| offer.events.binary_search_by_key(&event.seq, |taken| taken.seq).is_err());
        }
    }

    /// Whether an event of that type is unread, answers to waits aside. An error is the read that must come first.
    pub fn has_unread(&mut self, event_type: &str) -> Result<bool, MailRead> {
        let lane = self.lane(event_type);
        lane.is_watched = true;
        match lane.front.iter().any(|event| event.wait.is_none()) {
            false if !lane.complete => {
                Err(MailRead { event_type: event_type.into(), after: lane.read_to, limit: READ_AHEAD })
            }
            found => Ok(found),
        }
    }

    pub fn has_waits(&self) -> bool {
        self.open_waits > 0
    }

    /// An error is the read that must come first.
    pub fn first_offer(&mut self) -> Result<Option<(Ready, &Offer)>, MailRead> {
        while let Some(event_type) = self.stale.first() {
            let lane = self.lanes.get_mut(event_type).expect("a stale lane exists");
            lane.offered.take().map(|ready| self.offers.remove(&ready));
            match lane.offer() {
                Ok(Some((ready, offer))) => {
                    lane.offered = Some(ready);
                    self.offers.insert(ready, offer);
                }
                Ok(None) if lane.waits.is_empty() && lane.read_to == 0 && !lane.is_watched => {
                    drop(self.lanes.remove(event_type))
                }
                Ok(None) => {}
                Err(limit) => {
                    return Err(MailRead { event_type: event_type.clone(), after: lane.read_to, limit });
                }
            }
            self.stale.pop_first();
        }
        Ok(self.offers.first_key_value().map(|(&ready, offer)| (ready, offer)))
    }
}

impl Machine {
    /// Says that no event is unread, which saves reads until [`Self::notice_mail`].
    pub fn assume_no_mail(&mut self) {
        self.mailbox.known_empty = true;
    }

    /// Says that events of this type have arrived.
    pub fn notice_mail(&mut self, event_type: &str) {
        self.mailbox.known_empty = false;
        if self.mailbox.lanes.contains_key(event_type) {
            self.mailbox.lane(event_type).complete = false;
        }
    }

    /// Answers [`Next::NeedMail`]. `complete` says that the store has no more.
    pub fn supply_mail(&mut self, event_type: &str, events: Vec<EventRow>, complete: bool) {
        let lane = self.mailbox.lane(event_type);
        lane.complete = complete;
        for event in events {
            self.now = self.now.max(event.accepted_at);
            lane.read_to = event.seq;
            lane.front.push_back(event);
        }
    }

    /// Operations before `first_new` were started when the handler was idle earlier.
    pub(super) fn arm_wait(&mut self, operation: Operation, first_new: Operation) {
        let Pending { name, started, kind: Kind::Wait(wait) } = &self.pending[&operation] else { return };
        let lane = self.mailbox.lane(&wait.event_type);
        let ahead = lane.waits.first().copied();
        lane.waits.insert(operation);
        self.mailbox.open_waits += 1;
        let mut deadline = wait.deadline;
        if started.is_none() {
            deadline = wait.timeout_ms.map(|timeout_ms| self.now.plus_millis(timeout_ms));
            let (name, event_type, prompt) = (name.clone(), wait.event_type.clone(), wait.prompt.clone());
            let warning = ahead.filter(|&ahead| ahead < first_new).map(|ahead| {
                format!(
                    "the wait {name:?} is behind an earlier wait for {event_type:?} (operation {ahead}), which will get \
                     the next event; if that one lost a race, use the SDK's `race`, which abandons its losers"
                )
            });
            self.write(Entry::WaitStarted(WaitStarted { operation, name, event_type, deadline, prompt }));
            warning.into_iter().for_each(|warning| self.warn(warning));
        }
        self.timers.extend(deadline.map(|deadline| (deadline, operation)));
    }

    pub(super) fn arm_take(&mut self, operation: Operation) {
        let Pending { name, started, kind: Kind::Take(take) } = &self.pending[&operation] else { return };
        self.mailbox.lane(&take.event_type).takes.insert(operation, (take.limit, started.unwrap_or(self.now)));
        if started.is_none() {
            let entry = TakeStarted { operation, name: name.clone(), event_type: take.event_type.clone() };
            self.write(Entry::TakeStarted(entry));
        }
    }
}

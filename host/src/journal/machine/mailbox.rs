//! Waits and takes: which unread event goes to which operation.
//!
//! The machine loads only the first few unread events of each type that the handler asks for, so a decision costs the
//! same however many events are unread.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::arm::Arming;
use super::{Kind, Machine, MailRead, Pending};
use crate::journal::entry::{Entry, TakeStarted, WaitStarted};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::limits::{PAYLOAD_BYTES, TAKE_EVENTS, check_name};
use crate::model::options::{check_options_size, parse_options_of_any_size};
use crate::model::rows::EventRow;
use crate::model::time::Timestamp;
use crate::model::{Operation, Seq};

const DEFAULT_TAKE: u32 = 100;
/// A wait needs one event. Reading a few more saves a loop of waits most of its reads.
const READ_AHEAD: usize = 32;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct WaitOptions<'a> {
    #[serde(borrow)]
    prompt: Option<&'a RawValue>,
    answers: Option<bool>,
}

#[derive(Debug)]
pub(super) struct PendingWait {
    pub event_type: String,
    timeout_ms: Option<u64>,
    pub deadline: Option<Timestamp>,
    /// Held only until it is in the journal.
    pub prompt: Option<Json>,
    pub prompt_bytes: usize,
    /// Whether the handler will answer the event, if that is an ask.
    pub answers: bool,
}

impl PendingWait {
    pub fn new(event_type: String, timeout_ms: Option<u64>, options: Option<&str>) -> Result<Self, Error> {
        // The size of the options is checked last, so that a prompt which is too large is refused as such.
        let WaitOptions { prompt, answers } = parse_options_of_any_size(options)?;
        check_name("the event type", &event_type)?;
        let prompt = prompt.map(|prompt| Json::parse_named("the prompt", prompt.get())).transpose()?;
        check_options_size(options)?;
        let prompt_bytes = prompt.as_ref().map_or(0, |prompt| prompt.as_str().len());
        Ok(Self { event_type, timeout_ms, deadline: None, prompt, prompt_bytes, answers: answers.unwrap_or(false) })
    }
}

#[derive(Debug)]
pub(super) struct PendingTake {
    pub event_type: String,
    limit: usize,
}

impl PendingTake {
    pub fn new(event_type: String, limit: Option<u32>) -> Result<Self, Error> {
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

/// When an operation became ready, as a sort key. At equal times, events come first, in journal order, and the rest
/// follow by operation number. So an event that arrives at a deadline wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ready(pub Timestamp, pub TieBreak);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TieBreak {
    Event(Seq),
    Operation(Operation),
}

/// The next result that one event type can deliver.
#[derive(Clone, Debug)]
pub(super) struct Offer {
    pub operation: Operation,
    pub events: Vec<EventRow>,
    /// Whether one more event would have changed this result.
    pub wants_more: bool,
}

/// The waits and takes for one event type, and the first of its unread events.
#[derive(Debug, Default)]
struct EventQueue {
    waits: BTreeSet<Operation>,
    /// Each take, with its limit and the time of its start.
    takes: BTreeMap<Operation, (usize, Timestamp)>,
    front: VecDeque<EventRow>,
    /// The last event that was read. The next read starts after it, since the store may not know yet that earlier ones
    /// are consumed.
    read_to: Seq,
    /// Whether the store had no more events at the last read.
    complete: bool,
    offered: Option<Ready>,
    /// Whether an event of this type would interrupt a step.
    is_watched: bool,
}

#[derive(Debug, Default)]
pub(super) struct Mailbox {
    queues: HashMap<String, EventQueue>,
    /// The queues whose offer must be worked out again.
    stale: BTreeSet<String>,
    offers: BTreeMap<Ready, Offer>,
    /// No event is unread, so a new queue needs no read.
    known_empty: bool,
    open_waits: usize,
    /// For each event type, the hooks for one use that no wait has closed yet.
    once_hooks: BTreeMap<String, BTreeSet<Operation>>,
}

/// Whether any wait or take of its type may consume the event. `hooks` are the open hooks for one use of that type.
fn is_for_anyone(event: &EventRow, hooks: Option<&BTreeSet<Operation>>) -> bool {
    event.wait.is_none_or(|named| hooks.is_some_and(|hooks| hooks.contains(&named)))
}

impl EventQueue {
    /// Works out the next result. If that depends on events that are not loaded, the error says how many to read.
    fn offer(&mut self, hooks: Option<&BTreeSet<Operation>>) -> Result<Option<(Ready, Offer)>, usize> {
        // An event that names a wait which is over, or a hook which a wait has closed, stays unread for good.
        self.front
            .retain(|event| is_for_anyone(event, hooks) || event.wait.is_some_and(|wait| self.waits.contains(&wait)));
        let first_take = self.takes.first_key_value().map(|(&operation, _)| operation);
        let Some(first) = self.waits.first().copied().into_iter().chain(first_take).min() else { return Ok(None) };
        let Some(head) = self.front.front() else {
            let wanted = self.takes.get(&first).map_or(READ_AHEAD, |&(limit, _)| limit);
            let empty = self.takes.first_key_value().map(|(&operation, &(_, started))| {
                (
                    Ready(started, TieBreak::Operation(operation)),
                    Offer { operation, events: Vec::new(), wants_more: true },
                )
            });
            return if self.complete { Ok(empty) } else { Err(wanted) };
        };
        let ready = Ready(head.accepted_at, TieBreak::Event(head.seq));
        let operation = head.wait.filter(|_| !is_for_anyone(head, hooks)).unwrap_or(first);
        let Some(&(limit, _)) = self.takes.get(&operation) else {
            return Ok(Some((ready, Offer { operation, events: vec![head.clone()], wants_more: false })));
        };
        let mut events = Vec::new();
        let mut bytes = 0;
        for event in self.front.iter().filter(|event| is_for_anyone(event, hooks)) {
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
    pub fn new(once_hooks: BTreeMap<String, BTreeSet<Operation>>) -> Self {
        Self { once_hooks, ..Self::default() }
    }

    pub fn once_hooks(&self) -> &BTreeMap<String, BTreeSet<Operation>> {
        &self.once_hooks
    }

    pub fn add_once_hook(&mut self, event_type: &str, hook: Operation) {
        self.once_hooks.entry(event_type.into()).or_default().insert(hook);
    }

    /// Closes the hooks for one use of that type, and returns them. The wait that has ended makes its queue stale.
    pub fn take_once_hooks(&mut self, event_type: &str) -> BTreeSet<Operation> {
        self.once_hooks.remove(event_type).unwrap_or_default()
    }

    fn queue(&mut self, event_type: &str) -> &mut EventQueue {
        self.stale.insert(event_type.into());
        self.queues
            .entry(event_type.into())
            .or_insert_with(|| EventQueue { complete: self.known_empty, ..EventQueue::default() })
    }

    pub fn leave(&mut self, event_type: &str, operation: Operation) {
        if let Some(queue) = self.queues.get_mut(event_type) {
            self.open_waits -= usize::from(queue.waits.remove(&operation));
            queue.takes.remove(&operation);
            self.stale.insert(event_type.into());
        }
    }

    /// Forgets the events that an offer held, once they are delivered.
    pub fn consume(&mut self, operation: Operation, event_type: &str) {
        let Some(queue) = self.queues.get_mut(event_type) else { return };
        if let Some(offer) = queue.offered.and_then(|ready| self.offers.get(&ready))
            && offer.operation == operation
        {
            queue.front.retain(|event| offer.events.binary_search_by_key(&event.seq, |taken| taken.seq).is_err());
        }
    }

    /// Whether an event of that type is unread, not counting those that name a wait. If a read must come first, it is
    /// returned as the error.
    pub fn has_unread(&mut self, event_type: &str) -> Result<bool, MailRead> {
        self.queue(event_type).is_watched = true;
        let queue = &self.queues[event_type];
        match queue.front.iter().any(|event| is_for_anyone(event, self.once_hooks.get(event_type))) {
            false if !queue.complete => {
                Err(MailRead { event_type: event_type.into(), after: queue.read_to, limit: READ_AHEAD })
            }
            found => Ok(found),
        }
    }

    pub fn count_waits(&self, event_type: &str) -> usize {
        self.queues.get(event_type).map_or(0, |queue| queue.waits.len())
    }

    pub fn has_waits(&self) -> bool {
        self.open_waits > 0
    }

    /// Returns the offer that became ready first. If a read must come first, it is returned as the error.
    pub fn first_offer(&mut self) -> Result<Option<(Ready, &Offer)>, MailRead> {
        while let Some(event_type) = self.stale.first() {
            let queue = self.queues.get_mut(event_type).expect("a stale queue exists");
            if let Some(ready) = queue.offered.take() {
                self.offers.remove(&ready);
            }
            match queue.offer(self.once_hooks.get(event_type)) {
                Ok(Some((ready, offer))) => {
                    queue.offered = Some(ready);
                    self.offers.insert(ready, offer);
                }
                Ok(None) if queue.waits.is_empty() && queue.read_to == 0 && !queue.is_watched => {
                    self.queues.remove(event_type);
                }
                Ok(None) => {}
                Err(limit) => {
                    return Err(MailRead { event_type: event_type.clone(), after: queue.read_to, limit });
                }
            }
            self.stale.pop_first();
        }
        Ok(self.offers.first_key_value().map(|(&ready, offer)| (ready, offer)))
    }
}

impl Machine {
    /// Tells the machine that no event is unread, which saves reads until [`Self::notice_mail`].
    pub fn assume_no_mail(&mut self) {
        self.mailbox.known_empty = true;
    }

    /// Tells the machine that events of this type have arrived.
    pub fn notice_mail(&mut self, event_type: &str) {
        self.mailbox.known_empty = false;
        self.interruptible.notice_mail(event_type);
        self.turns.note_news();
        if self.mailbox.queues.contains_key(event_type) {
            self.mailbox.queue(event_type).complete = false;
        }
    }

    /// Answers [`Next::NeedMail`](super::Next::NeedMail). `complete` says that the store has no more.
    pub fn supply_mail(&mut self, event_type: &str, events: Vec<EventRow>, complete: bool) {
        let queue = self.mailbox.queue(event_type);
        queue.complete = complete;
        if !events.is_empty() {
            self.interruptible.notice_mail(event_type);
        }
        for event in events {
            assert!(event.seq > queue.read_to, "events must be supplied once each, in journal order");
            self.now = self.now.max(event.accepted_at);
            queue.read_to = event.seq;
            queue.front.push_back(event);
        }
    }

    /// Starts a wait. A wait that queues behind one from an earlier turn gets a warning.
    pub(super) fn arm_wait(&mut self, operation: Operation, Arming { at, first_new }: Arming) {
        if self.refuse_rival_waits(operation) {
            return;
        }
        let Pending { name, started, kind: Kind::Wait(wait), .. } = &self.pending[&operation] else { return };
        let queue = self.mailbox.queue(&wait.event_type);
        let ahead = queue.waits.first().copied();
        queue.waits.insert(operation);
        self.mailbox.open_waits += 1;
        let mut deadline = wait.deadline;
        if started.is_none() {
            deadline = wait.timeout_ms.map(|timeout_ms| at.plus_millis(timeout_ms));
            let name = name.clone();
            let event_type = wait.event_type.clone();
            let prompt = wait.prompt.clone();
            let answers = wait.answers;
            let warning = ahead.filter(|&ahead| ahead < first_new).map(|ahead| {
                format!(
                    "the wait {name:?} is behind an earlier wait for {event_type:?} (operation {ahead}), which will get \
                     the next event; if that one lost a race, use the SDK's `race`, which abandons its losers"
                )
            });
            self.write(Entry::WaitStarted(WaitStarted { operation, name, event_type, deadline, prompt, answers }));
            if let Some(warning) = warning {
                self.warn(warning);
            }
        }
        self.timers.extend(deadline.map(|deadline| (deadline, operation)));
    }

    pub(super) fn arm_take(&mut self, operation: Operation, at: Timestamp) {
        let Pending { name, started, kind: Kind::Take(take), .. } = &self.pending[&operation] else { return };
        self.mailbox.queue(&take.event_type).takes.insert(operation, (take.limit, started.unwrap_or(at)));
        if started.is_none() {
            let entry = TakeStarted { operation, name: name.clone(), event_type: take.event_type.clone() };
            self.write(Entry::TakeStarted(entry));
        }
    }
}

//! Asking another run. The engine sends the event, as for any action, and a chore later writes the outcome to this run's
//! journal. There it races with other results, as a child's outcome does.

use std::collections::BTreeSet;

use super::mailbox::{Ready, TieBreak};
use super::send::Outgoing;
use super::{Action, Kind, Machine, Next};
use crate::journal::entry::AskSent;
use crate::model::ask::ReplyRow;
use crate::model::time::Timestamp;
use crate::model::{Operation, Seq};

#[derive(Debug)]
pub(super) struct PendingAsk {
    /// It is kept until the result, since a fork or a retry sends it again.
    pub event: Outgoing,
    timeout_ms: Option<u64>,
    pub deadline: Option<Timestamp>,
    /// Whether the other run knows that this one waits.
    pub is_sent: bool,
    ready: Option<Ready>,
}

impl PendingAsk {
    pub fn new(event: Outgoing, timeout_ms: Option<u64>) -> Self {
        Self { event, timeout_ms, deadline: None, is_sent: false, ready: None }
    }
}

#[derive(Debug, Default)]
pub(super) struct Asks {
    /// The armed asks that are sent, and have no outcome.
    open: BTreeSet<Operation>,
    ready: BTreeSet<(Ready, Operation)>,
    /// The machine knows of every reply up to this entry.
    known_to: Seq,
    may_have_news: bool,
}

impl Asks {
    pub fn leave(&mut self, operation: Operation, ask: &PendingAsk) {
        self.open.remove(&operation);
        if let Some(ready) = ask.ready {
            self.ready.remove(&(ready, operation));
        }
    }

    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn first(&self) -> Option<(Ready, Operation)> {
        self.ready.first().copied()
    }

    pub fn ask_for_news(&self) -> Option<Next> {
        (self.may_have_news && self.has_open()).then_some(Next::NeedReplies(self.known_to))
    }
}

impl Machine {
    /// Says that an outsider has written to the run, and so may have brought a reply.
    pub fn expect_replies(&mut self) {
        self.asks.may_have_news |= self.asks.has_open();
    }

    /// Answers [`Next::NeedReplies`].
    pub fn supply_replies(&mut self, replies: &[ReplyRow]) {
        self.asks.may_have_news = false;
        for &ReplyRow { operation, seq, at } in replies {
            self.advance(at);
            self.asks.known_to = self.asks.known_to.max(seq);
            if self.asks.open.remove(&operation)
                && let Some(ask) = self.pending_ask(operation)
            {
                let ready = Ready(at, TieBreak::Event(seq));
                ask.ready = Some(ready);
                self.asks.ready.insert((ready, operation));
            }
        }
    }

    pub(super) fn arm_ask(&mut self, operation: Operation) {
        if self.pending_ask(operation).is_some_and(|ask| ask.is_sent) {
            // The reply may have come while the run had no owner.
            self.asks.known_to = 0;
            self.asks.may_have_news = true;
            self.await_reply(operation);
        } else {
            self.actions.insert(operation);
        }
    }

    /// Every ask has a key, so that a copy of this run gets the same outcome without a second event. The deadline
    /// counts from now, also when a copy sends the ask again.
    pub(super) fn action_of_ask(&self, operation: Operation, ask: &PendingAsk) -> Action {
        let mut event = ask.event.clone();
        event.idempotency_key.get_or_insert_with(|| self.key_of(operation));
        Action::Ask { event, deadline: ask.timeout_ms.map(|timeout_ms| self.now.plus_millis(timeout_ms)) }
    }

    pub(super) fn apply_ask_sent(&mut self, entry: &AskSent, at: Timestamp) {
        if let Some(Kind::Ask(ask)) = self.mark_started(entry.operation, at) {
            ask.event.idempotency_key = Some(entry.idempotency_key.clone());
            ask.deadline = entry.deadline;
            ask.is_sent = true;
        }
        if self.actions.remove(&entry.operation) {
            self.await_reply(entry.operation);
        }
    }

    /// The replies to a copy's source never reach the copy. An ask that is sent again gets a new deadline, whereas a
    /// copy's waits and sleeps keep theirs.
    pub(super) fn send_asks_again(&mut self) {
        for pending in self.pending.values_mut() {
            if let Kind::Ask(ask) = &mut pending.kind {
                ask.is_sent = false;
            }
        }
    }

    fn await_reply(&mut self, operation: Operation) {
        let deadline = self.pending_ask(operation).and_then(|ask| ask.deadline);
        self.timers.extend(deadline.map(|deadline| (deadline, operation)));
        self.asks.open.insert(operation);
    }

    pub(super) fn pending_ask(&mut self, operation: Operation) -> Option<&mut PendingAsk> {
        if let Kind::Ask(ask) = &mut self.pending.get_mut(&operation)?.kind { Some(ask) } else { None }
    }
}

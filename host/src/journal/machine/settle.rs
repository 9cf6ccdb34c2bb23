//! Picks the next result to deliver: that of the operation which was ready first, and among equals the lowest number.

use super::mailbox::{Ready, TieBreak};
use super::{Kind, Machine, Next, Pending};
use crate::journal::entry::{AskReturned, ChildEnded, Entry, ReplyReceived, Settled, SleepStarted, Stamped};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::rows::EventRow;
use crate::model::time::Timestamp;
use crate::model::work::{Delivery, Event, Outcome};
use crate::model::{Operation, Seq};

#[derive(Debug)]
pub(super) enum Sleep {
    For(u64),
    Until(Timestamp),
}

/// The result of a wait, take, sleep, await or ask, before it is written.
#[derive(Debug, PartialEq)]
pub struct Proposal {
    /// Whether an event or an answer that the machine has not seen could change the result. If so, the entry may be written only if
    /// no outside write came between.
    pub needs_check: bool,
    /// The events that it consumes.
    pub events: Vec<EventRow>,
    /// For an await: the entry with the child's outcome.
    pub outcome_at: Option<Seq>,
    /// For an ask that has not timed out: the entry with its reply.
    pub reply_at: Option<Seq>,
    at: Timestamp,
    settled: Settled,
    if_no_events: EmptyResult,
}

#[derive(Debug, PartialEq)]
enum EmptyResult {
    WaitElapsed,
    TakeEmpty,
    SleepElapsed,
    AskElapsed,
}

impl Proposal {
    /// `child` is the entry at [`Self::outcome_at`].
    pub fn into_outcome(self, ChildEnded { run, output, error, .. }: ChildEnded) -> Stamped {
        assert!(self.outcome_at.is_some(), "only an await has a child's outcome");
        Stamped { at: self.at, entry: Entry::ChildReturned(Settled { run: Some(run), output, error, ..self.settled }) }
    }

    /// `reply` is the entry at [`Self::reply_at`].
    pub fn into_reply(self, ReplyReceived { reply, error, .. }: ReplyReceived) -> Stamped {
        Stamped { at: self.at, entry: ask_returned(self.settled, reply, error) }
    }

    /// `payloads` belong to [`Self::events`], in order.
    pub fn into_entry(self, payloads: Vec<Json>) -> Stamped {
        assert!(self.outcome_at.is_none(), "an await needs its child's outcome");
        assert_eq!(payloads.len(), self.events.len(), "each event needs its payload");
        let events = self.events.into_iter().zip(payloads).map(|(row, payload)| Event {
            id: row.seq.to_string(),
            event_type: row.event_type,
            payload,
            accepted_at: row.accepted_at,
            ask: row.is_ask,
        });
        let settled = Settled { events: events.collect(), ..self.settled };
        let entry = match self.if_no_events {
            _ if !settled.events.is_empty() => Entry::EventConsumed(settled),
            EmptyResult::WaitElapsed => Entry::WaitElapsed(settled),
            EmptyResult::TakeEmpty => Entry::TakeEmpty(settled),
            EmptyResult::SleepElapsed => Entry::SleepElapsed(settled),
            EmptyResult::AskElapsed => {
                let message = "the other run has not answered in time, and may still; to get its answer, ask again with \
                               the same idempotency key";
                ask_returned(settled, None, Some(Failure::permanent(code::TIMEOUT, message)))
            }
        };
        Stamped { at: self.at, entry }
    }
}

fn ask_returned(
    Settled { operation, name, ahead_of, .. }: Settled,
    reply: Option<Json>,
    error: Option<Failure>,
) -> Entry {
    Entry::AskReturned(AskReturned { operation, name, reply, error, ahead_of })
}

pub(super) struct Timer {
    deadline: Timestamp,
    operation: Operation,
    pub fires_at: Timestamp,
}

impl Machine {
    pub(super) fn arm_sleep(&mut self, operation: Operation, at: Timestamp) {
        let Pending { name, started, kind: Kind::Sleep(sleep), .. } = &self.pending[&operation] else { return };
        let deadline = match *sleep {
            Sleep::For(duration_ms) => at.plus_millis(duration_ms),
            // This is the journal's deadline. It may be before the start's own time, if that was in a later slice.
            Sleep::Until(deadline) if started.is_some() => deadline,
            // A time in the past must not beat an operation that was ready before the sleep began.
            Sleep::Until(time) => time.max(at),
        };
        self.timers.insert((deadline, operation));
        if started.is_none() {
            self.write(Entry::SleepStarted(SleepStarted { operation, name: name.clone(), deadline }));
        }
    }

    pub(super) fn first_timer(&self) -> Option<Timer> {
        let &(deadline, operation) = self.timers.first()?;
        // An event or a reply may still be accepted during the last millisecond.
        let grace = u64::from(matches!(self.pending[&operation].kind, Kind::Wait(_) | Kind::Ask(_)));
        Some(Timer { deadline, operation, fires_at: deadline.plus_millis(grace) })
    }

    pub(super) fn settle(&mut self) -> Option<Next> {
        if let Some(next) = self.calls.ask_for_news().or_else(|| self.asks.ask_for_news()) {
            return Some(next);
        }
        let offer = match self.mailbox.first_offer() {
            Ok(offer) => offer.map(|(ready, offer)| (ready, offer.operation, offer.events.clone(), offer.wants_more)),
            Err(read) => return Some(Next::NeedMail(read)),
        };
        let timer = self.first_timer().filter(|timer| timer.fires_at <= self.now).map(|timer| {
            let ready = Ready(timer.deadline, TieBreak::Operation(timer.operation));
            (ready, timer.operation, Vec::new(), self.mailbox.has_waits() || self.asks.has_open())
        });
        let outcomes = [self.awaits.first(), self.calls.first_answer(), self.asks.first()];
        let outcomes = outcomes.into_iter().flatten().map(|(ready, operation)| (ready, operation, Vec::new(), false));
        let first = offer.into_iter().chain(timer).chain(outcomes).min_by_key(|&(ready, ..)| ready);
        let step = self.ended.first();
        // No entry records that a step's result was delivered. In turns, an earlier instance may have got it before it
        // heard of an older event, and may have logged or reported on it. So nothing overtakes a result that was replayed.
        let is_fixed = (self.takes_turns() && self.ended.is_first_replayed()) || self.ended.is_first_a_call();
        let Some((ready, operation, events, needs_check)) =
            first.filter(|(ready, ..)| !is_fixed && step.is_none_or(|(_, at)| ready.0 < at))
        else {
            return self.deliver_step();
        };
        let Pending { name, kind, .. } = &self.pending[&operation];
        if let (Kind::Step(_), TieBreak::Event(seq)) = (kind, ready.1) {
            return Some(Next::NeedCallAnswer(seq));
        }
        let ahead_of = step.map(|(operation, _)| operation);
        Some(Next::Propose(Proposal {
            needs_check: needs_check || self.calls.has_open(),
            events,
            outcome_at: if let (Kind::Await(_), TieBreak::Event(seq)) = (kind, ready.1) { Some(seq) } else { None },
            reply_at: if let (Kind::Ask(_), TieBreak::Event(seq)) = (kind, ready.1) { Some(seq) } else { None },
            at: self.now,
            settled: Settled { operation, name: name.clone(), ahead_of, ..Settled::default() },
            if_no_events: match kind {
                Kind::Take(_) => EmptyResult::TakeEmpty,
                Kind::Sleep(_) => EmptyResult::SleepElapsed,
                Kind::Ask(_) => EmptyResult::AskElapsed,
                Kind::Wait(_) | Kind::Await(_) => EmptyResult::WaitElapsed,
                Kind::Step(_) | Kind::Publish(_) | Kind::Action(_) => {
                    unreachable!("such an operation has no timer, event or child to wait for")
                }
            },
        }))
    }

    pub(super) fn start_turn(&mut self, delivery: Delivery) -> Delivery {
        self.mistakes.notice_delivery(&delivery);
        self.calls.release_input(delivery.operation);
        self.turns.note_result();
        self.turn_payload_bytes = 0;
        self.logs.next_turn();
        self.reports.next_turn();
        Delivery { seed: self.new_seed.take(), ..delivery }
    }

    /// Applies an entry that is in the journal. If it ends a wait, take, sleep, await or ask that the handler has not
    /// abandoned, this returns the result.
    pub fn deliver(&mut self, stamped: Stamped) -> Option<Delivery> {
        self.apply(&stamped);
        let (operation, outcome) = match stamped.entry {
            Entry::ChildReturned(Settled { operation, output, error, .. })
            | Entry::AskReturned(AskReturned { operation, reply: output, error, .. }) => {
                (operation, error.map_or_else(|| Outcome::Value(output.unwrap_or_default()), Outcome::Failed))
            }
            Entry::SleepElapsed(settled) => (settled.operation, Outcome::Value(Json::default())),
            Entry::WaitElapsed(settled) | Entry::TakeEmpty(settled) | Entry::EventConsumed(settled) => {
                if let Some(event) = settled.events.first() {
                    self.mailbox.consume(settled.operation, &event.event_type);
                }
                (settled.operation, Outcome::Events(settled.events))
            }
            Entry::RunCreated(_)
            | Entry::RunAdmitted(_)
            | Entry::RunContinued(_)
            | Entry::RunCompleted(_)
            | Entry::RunFailed(_)
            | Entry::RunCancelling(_)
            | Entry::RunCancelled(_)
            | Entry::RunPaused(_)
            | Entry::RunBlocked(_)
            | Entry::RunResumed(_)
            | Entry::RunUpgraded(_)
            | Entry::RunForked(_)
            | Entry::RunRetried(_)
            | Entry::EntryWithdrawn(_)
            | Entry::ThrottleAwaited(_)
            | Entry::ThrottleLeft(_)
            | Entry::ControlRequested(_)
            | Entry::ControlObserved(_)
            | Entry::StepStarted(_)
            | Entry::StepRetrying(_)
            | Entry::StepCompleted(_)
            | Entry::StepFailed(_)
            | Entry::StepExhausted(_)
            | Entry::WaitStarted(_)
            | Entry::TakeStarted(_)
            | Entry::SleepStarted(_)
            | Entry::EventReceived(_)
            | Entry::OperationAbandoned(_)
            | Entry::PatchMarked(_)
            | Entry::OperationReopened(_)
            | Entry::OperationRefused(_)
            | Entry::ChildStarted(_)
            | Entry::ChildAwaited(_)
            | Entry::ChildEnded(_)
            | Entry::CallStarted(_)
            | Entry::CallAnswered(_)
            | Entry::CancelSent(_)
            | Entry::EventSent(_)
            | Entry::HookCreated(_)
            | Entry::MessagePublished(_)
            | Entry::StatusReported(_)
            | Entry::ProgressReported(_)
            | Entry::UsageReported(_)
            | Entry::LabelSet(_)
            | Entry::HookClosed(_)
            | Entry::AskAnswered(_)
            | Entry::AskSent(_)
            | Entry::ReplyReceived(_)
            | Entry::StateRead(_)
            | Entry::LinkCreated(_)
            | Entry::StateSet(_)
            | Entry::Log(_) => return None,
        };
        self.abandoned.remove(&operation);
        self.remove(operation)?;
        Some(self.start_turn(Delivery::new(operation, outcome, stamped.at)))
    }
}

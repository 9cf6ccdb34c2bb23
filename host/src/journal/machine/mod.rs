//! A run's state machine. It receives the guest's calls, and decides what happens next.
//!
//! It first replays the journal, asking for it a page at a time, and then goes live: from there on
//! it makes decisions, and writes each as an entry.

mod action;
mod answer;
mod apply;
mod arm;
mod ask;
mod begin;
mod call;
mod child;
mod control;
mod cut_short;
mod end;
mod interrupt;
mod labels;
mod log;
mod mailbox;
mod once;
mod open;
mod patch;
mod repair;
mod replay;
mod report;
mod results;
mod retry;
mod send;
mod settle;
mod shape;
mod state;
mod step;
mod step_options;
mod stream;
#[cfg(test)]
mod tests;
mod throttle;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::action::{Action, NewChild, PendingAction};
use self::answer::Answers;
use self::arm::{Arming, SLICE_BYTES, Unarmed};
use self::ask::{Asks, PendingAsk};
use self::call::Calls;
use self::child::{Awaits, PendingAwait};
use self::control::Controls;
pub use self::cut_short::LostAttempts;
pub use self::end::{Continuation, Ending};
use self::interrupt::Interruptible;
pub use self::interrupt::{Holders, Interruption};
use self::labels::Labels;
use self::log::Logs;
use self::mailbox::{Mailbox, PendingTake, PendingWait};
use self::once::OnceHooks;
use self::open::OpenAttempts;
pub use self::patch::Patched;
use self::repair::Mistakes;
use self::replay::ReplayPage;
use self::report::Reports;
pub use self::results::ResultRead;
use self::results::Results;
pub use self::retry::Unfinished;
pub use self::send::{Outgoing, Start};
pub use self::settle::Proposal;
use self::settle::Sleep;
pub use self::shape::describe_start;
use self::state::State;
use self::step_options::PendingStep;
pub use self::stream::StreamNews;
use self::stream::Streams;
pub use self::throttle::ThrottledStart;
use self::throttle::Tickets;
use self::turns::Turns;
use super::entry::{Entry, OperationAbandoned, Stamped};
use super::replay_start::ReplayStart;
use super::rules::Rules;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::{RUN_BYTES, RUN_OPERATIONS};
use crate::model::options::parse_options;
use crate::model::time::Timestamp;
use crate::model::work::{Outcome, Work};
use crate::model::writes::Changes;
use crate::model::{Operation, Seq};

/// The answer to the guest's `next` or `next-turn`, or what the machine needs before it can answer.
#[derive(Debug, PartialEq)]
pub enum Next {
    Work(Work),
    /// The call was a mistake. The guest gets this failure, and nothing is written.
    Refuse(Failure),
    /// Call [`Machine::supply_page`] with the journal's next entries.
    NeedPage,
    /// Call [`Machine::supply_mail`] with that type's next unread events.
    NeedMail(MailRead),
    /// Call [`Machine::supply_result`] with that entry, which may be among those that the machine has just written.
    NeedResult(ResultRead),
    /// Call [`Machine::supply_call_answers`] with the answers to calls that follow this entry, as far as the machine has
    /// been told of events.
    NeedCallAnswers(Seq),
    /// Call [`Machine::supply_call_answer`] with this entry.
    NeedCallAnswer(Seq),
    /// Call [`Machine::supply_replies`] with the replies to asks that follow this entry.
    NeedReplies(Seq),
    /// Call [`Machine::supply_tickets`] with the run's tickets that are granted or set aside.
    NeedTickets,
    /// Commit these starts if their tickets are still granted. Then call [`Machine::open_throttled`], or else
    /// [`Machine::expect_tickets`].
    StartThrottled(ThrottledStart),
    /// The machine has written much, and has more to write. Let the disk catch up, and ask again.
    AskAgain,
    /// Write the proposal's entry, then pass that to [`Machine::deliver`].
    Propose(Proposal),
    /// Perform these actions, which are all of one kind, and tell the machine the outcome of each.
    Perform(Vec<PendingAction>),
    /// No attempt is open, and nothing can happen before an event arrives or that time comes.
    Idle(Option<Timestamp>),
    /// Commit these changes if no outside write came between, and release the run.
    Pause(Box<Changes>),
    Block(Failure),
}

#[derive(Debug, PartialEq)]
pub struct MailRead {
    pub event_type: String,
    pub after: Seq,
    pub limit: usize,
}

/// An operation that was begun, and has no result yet.
#[derive(Debug)]
struct Pending {
    name: String,
    /// When its first entry was written.
    started: Option<Timestamp>,
    /// Set if its options are too large. It is then refused in place of its start, unless the journal already has that
    /// start: release 1 had no such limit.
    oversize: Option<Box<Failure>>,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    /// A step, or a call.
    Step(PendingStep),
    Wait(PendingWait),
    Take(PendingTake),
    Sleep(Sleep),
    Publish(Json),
    Action(Box<Action>),
    Await(PendingAwait),
    Ask(Box<PendingAsk>),
}

#[derive(Debug)]
pub struct Machine {
    /// The run's rules as of the last entry that was applied. Behaviour that differs between editions branches on this.
    rules: Rules,
    identity: [u8; 16],
    /// A fork's own seed, kept until a result has carried it to the guest.
    new_seed: Option<[u8; 32]>,
    /// The latest time seen, in the journal or from the caller.
    now: Timestamp,
    /// The entries left to replay. It is `None` once the machine is live.
    replaying: Option<ReplayPage>,
    out: Vec<Stamped>,

    /// How many operations came before the start of replay. They count towards no limit.
    earlier_operations: Operation,
    begun: Operation,
    pending: BTreeMap<Operation, Pending>,
    /// Pending operations up to this number are armed: the machine watches for their results.
    armed: Operation,
    unarmed: Unarmed,
    /// Set between two slices of arming.
    arming: Option<Arming>,
    /// The size of a slice of starts. Tests lower it, so that a small turn takes several.
    slice_bytes: usize,
    /// Started operations whose abandonment is not in the journal yet, with their names.
    abandoned: BTreeMap<Operation, String>,
    /// Those of them that had an open attempt, each with whether that attempt may have reached outside.
    dropped_attempts: Vec<(Operation, Pending, bool)>,
    ended: Results,
    mistakes: Mistakes,

    timers: BTreeSet<(Timestamp, Operation)>,
    due_steps: BTreeSet<(Timestamp, Operation)>,
    /// The steps that block the run until a resume, each with its last failure.
    exhausted: BTreeMap<Operation, Failure>,
    open: OpenAttempts,
    turns: Turns,
    mailbox: Mailbox,
    /// The armed operations that need the engine before they can go on.
    actions: BTreeSet<Operation>,
    /// How many hooks the run has, those from before the start of replay included.
    hooks: u64,
    once: OnceHooks,
    awaits: Awaits,
    asks: Asks,
    answers: Answers,
    calls: Calls,
    tickets: Tickets,
    logs: Logs,
    reports: Reports,
    labels: Labels,
    state: State,
    streams: Streams,
    controls: Controls,
    interruptible: Interruptible,
    /// The answer to each `patched` so far, and the markers that are in the journal.
    patches: BTreeMap<String, bool>,

    /// The bytes of the pending operations' prompts and payloads, of their prompts alone, and of the payloads that this
    /// turn has given.
    held_bytes: usize,
    prompt_bytes: usize,
    turn_payload_bytes: usize,
    weight: u64,
    warned_of_size: bool,
    has_advanced: bool,
    lost_attempts: LostAttempts,
    is_unsaved: bool,
}

impl Machine {
    /// Creates a machine that replays the entries after the given start.
    pub fn new(
        &ReplayStart { seq, identity, at, operations, hooks, rules, ref labels, ref state, ref once_hooks, .. }: &ReplayStart,
        lost_attempts: LostAttempts,
    ) -> Self {
        Self {
            rules,
            identity,
            new_seed: None,
            now: at,
            replaying: Some(ReplayPage::default()),
            out: Vec::new(),
            earlier_operations: operations,
            begun: operations,
            pending: BTreeMap::new(),
            armed: operations,
            unarmed: Unarmed::default(),
            arming: None,
            slice_bytes: SLICE_BYTES,
            abandoned: BTreeMap::new(),
            dropped_attempts: Vec::new(),
            ended: Results::after(seq),
            mistakes: Mistakes::default(),
            timers: BTreeSet::new(),
            due_steps: BTreeSet::new(),
            exhausted: BTreeMap::new(),
            open: OpenAttempts::default(),
            turns: Turns::default(),
            mailbox: Mailbox::new(once_hooks.clone()),
            actions: BTreeSet::new(),
            hooks,
            once: OnceHooks::default(),
            awaits: Awaits::default(),
            asks: Asks::default(),
            answers: Answers::default(),
            calls: Calls::default(),
            tickets: Tickets::default(),
            logs: Logs::default(),
            reports: Reports::default(),
            labels: Labels::new(labels),
            state: State::new(state),
            streams: Streams::default(),
            controls: Controls::default(),
            interruptible: Interruptible::default(),
            patches: BTreeMap::new(),
            held_bytes: 0,
            prompt_bytes: 0,
            turn_payload_bytes: 0,
            weight: 0,
            warned_of_size: false,
            has_advanced: false,
            lost_attempts,
            is_unsaved: false,
        }
    }

    /// Says whether the run serves a webhook's request, and has had no effect yet. Its steps then get one attempt, since
    /// a forged request must not make the host retry anything.
    pub fn set_unsaved(&mut self, is_unsaved: bool) {
        self.is_unsaved = is_unsaved;
    }

    /// Tells the machine the time, and returns the machine's own, which never goes back.
    pub fn advance(&mut self, now: Timestamp) -> Timestamp {
        self.now = self.now.max(now);
        self.now
    }

    /// Whether the run has advanced beyond the journal that it replayed. See [`crash_loop`](super::crash_loop).
    pub fn has_advanced(&self) -> bool {
        self.has_advanced
    }

    /// Takes the entries that were written since the last call.
    pub fn drain(&mut self) -> std::vec::Drain<'_, Stamped> {
        self.out.drain(..)
    }

    fn decide(&mut self) -> Next {
        if self.arming.is_none()
            && let Some(next) = self.replay().or_else(|| self.urgent_turn()).or_else(|| self.end_turn())
        {
            return next;
        }
        self.arm()
            .or_else(|| self.start_due_calls())
            .or_else(|| self.tickets.ask_for_news())
            .or_else(|| self.next_actions())
            .or_else(|| self.settle())
            .or_else(|| self.interrupt_idle_steps())
            .or_else(|| self.open_due_attempts())
            .unwrap_or_else(|| self.idle(self.wake_time()))
    }

    /// Writes what the handler's turn has left. Returns `None` if the operations that it began may start.
    fn end_turn(&mut self) -> Option<Next> {
        if self.pending.is_empty() && self.ended.is_empty() {
            let message = "the handler waits, but no operation is pending, so nothing could ever wake it";
            return Some(Next::Refuse(self.refuse_call(Failure::permanent(code::NOTHING_PENDING, message), Rules::V2)));
        }
        self.count_dropped_lines();
        self.write_reports();
        self.write_state_and_answers();
        self.write_abandoned();
        if let Some(next) = self.obey_controls() {
            return Some(next);
        }
        if let Err(failure) = self.check_size() {
            // The handler still gets the results of what it has started, so that fixed code can continue as new there.
            if let Some(next) = self.deliver_step() {
                return Some(next);
            }
            if self.pending.values().any(|pending| pending.started.is_none() || matches!(pending.kind, Kind::Step(_))) {
                return Some(self.block(failure));
            }
        }
        self.check_exhausted().and_then(|()| self.check_throttles()).err().map(|failure| self.block(failure))
    }

    /// Blocks the run, once the open attempts have ended.
    fn block(&mut self, failure: Failure) -> Next {
        if self.takes_turns() { self.drain_attempts() } else { None }.unwrap_or(Next::Block(failure))
    }

    /// Returns the earliest time at which a timer fires, a retry is due, or a hold or the time for clean-up ends.
    fn wake_time(&self) -> Option<Timestamp> {
        let timer = self.first_timer().map(|timer| timer.fires_at);
        // A step that is due already is waiting for an open attempt to end.
        let retry = self.due_steps.first().map(|&(at, _)| at).filter(|&at| at > self.now);
        // Only dropping the instance ends its bodies at that time. A guest that was woken for it would ask in a loop.
        let cancel_by = self.cancel_by().filter(|_| !self.has_open_attempts());
        [timer, retry, self.calls.next_due(self.now), cancel_by, self.held_until()].into_iter().flatten().min()
    }

    fn remove(&mut self, operation: Operation) -> Option<Pending> {
        let pending = self.pending.remove(&operation)?;
        self.held_bytes -= pending.kind.held_bytes();
        self.prompt_bytes -= pending.kind.prompt_bytes();
        self.exhausted.remove(&operation);
        if let Some(event_type) = pending.kind.interrupt_on() {
            self.interruptible.remove(event_type, operation);
        }
        self.actions.remove(&operation);
        match &pending.kind {
            Kind::Step(step) => {
                self.due_steps.remove(&(step.due, operation));
                self.calls.leave(operation, step.due);
            }
            Kind::Wait(PendingWait { event_type, deadline, .. }) => {
                self.mailbox.leave(event_type, operation);
                if let Some(deadline) = *deadline {
                    self.timers.remove(&(deadline, operation));
                }
            }
            Kind::Take(take) => self.mailbox.leave(&take.event_type, operation),
            Kind::Sleep(Sleep::Until(deadline)) => {
                self.timers.remove(&(*deadline, operation));
            }
            Kind::Await(wait) => self.awaits.leave(operation, wait),
            Kind::Ask(ask) => {
                self.asks.leave(operation, ask);
                if let Some(deadline) = ask.deadline {
                    self.timers.remove(&(deadline, operation));
                }
            }
            Kind::Sleep(Sleep::For(_)) | Kind::Publish(_) | Kind::Action(_) => {}
        }
        Some(pending)
    }

    /// Queues a result that is in the journal, unless the handler has abandoned its operation. Returns the
    /// operation if it was pending.
    fn finish(&mut self, operation: Operation, outcome: impl Into<Arc<Outcome>>, at: Timestamp) -> Option<Pending> {
        self.abandoned.remove(&operation);
        let pending = self.remove(operation)?;
        self.ended.push(operation, outcome.into(), at);
        if pending.kind.is_call() {
            self.ended.mark_call(operation);
        }
        Some(pending)
    }

    fn write_abandoned(&mut self) {
        self.dropped_attempts.clear();
        for (operation, name) in std::mem::take(&mut self.abandoned) {
            self.write(Entry::OperationAbandoned(OperationAbandoned { operation, name }));
        }
        self.write_closed_hooks();
    }

    fn is_past_half(&self) -> bool {
        self.begun - self.earlier_operations > RUN_OPERATIONS / 2 || self.weight > RUN_BYTES / 2
    }

    fn check_size(&mut self) -> Result<(), Failure> {
        let over = self.begun - self.earlier_operations > RUN_OPERATIONS || self.weight > RUN_BYTES;
        if over || (self.is_past_half() && !self.warned_of_size) {
            let message = format!(
                "the run has begun {} operations and journaled {} bytes, and the limits are {RUN_OPERATIONS} and \
                 {RUN_BYTES}; continue as new, or split the work over children",
                self.begun - self.earlier_operations,
                self.weight
            );
            if over {
                return Err(Failure::permanent(code::RUN_LIMIT, message));
            }
            self.warned_of_size = true;
            self.warn(message);
        }
        Ok(())
    }
}

impl Kind {
    fn is_call(&self) -> bool {
        matches!(self, Self::Step(step) if step.call.is_some())
    }

    fn interrupt_on(&self) -> Option<&str> {
        if let Self::Step(step) = self { step.interrupt_on() } else { None }
    }

    /// The bytes that count for as long as the operation is pending.
    fn prompt_bytes(&self) -> usize {
        if let Self::Wait(_) | Self::Ask(_) = self { self.held_bytes() } else { 0 }
    }

    fn held_bytes(&self) -> usize {
        match self {
            Self::Wait(wait) => wait.prompt_bytes,
            Self::Publish(payload) => payload.as_str().len(),
            Self::Action(action) => action.bytes(),
            Self::Ask(ask) => ask.event.bytes,
            Self::Step(_) | Self::Take(_) | Self::Sleep(_) | Self::Await(_) => 0,
        }
    }
}

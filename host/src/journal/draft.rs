//! Turns entries into a store's [`Changes`]. This is the only place that derives changes to the indexes from entries.

use super::entry::{CallAnswered, Control, Entry, Stamped, Verb};
use super::segment;
use crate::model::Operation;
use crate::model::ask::ReplyRow;
use crate::model::blob;
use crate::model::facts::{self, CancelRequest};
use crate::model::json::Json;
use crate::model::rows::{ChildChange, Due, EventRow, HookRow, RunRow, Status, Wait, WaitKind};
use crate::model::task::{AnswerRow, NewTask, TaskChange, TaskState, Terms};
use crate::model::throttle::{Taker, Throttling, TicketChange};
use crate::model::time::Timestamp;
use crate::model::token;
use crate::model::writes::{Changes, Segment};

/// The facts about a pause.
pub(super) const PAUSE: &[&str] = &["pausing", "pause_reason"];

impl Changes {
    /// Changes a run's state with no entry. Claims and parking are not part of its history.
    pub fn state(status: Status, due: Due, at: Timestamp) -> Self {
        Self { state: Some((status, due)), at, ..Self::default() }
    }

    /// Makes a waiting run due. A running one needs no wake-up: it cannot park without seeing this write's revision.
    pub fn wake(&mut self, run: &RunRow, now: Timestamp) {
        if run.status == Status::Waiting {
            let due = if let Due::At(earlier) = run.due { earlier.min(now) } else { now };
            self.state = Some((Status::Waiting, Due::At(due)));
        }
    }

    pub fn of(stamped: &Stamped) -> Self {
        let mut changes = Self::default();
        changes.push(stamped);
        changes
    }

    /// Appends one encoded entry of any kind, with a hold on each blob that it names.
    pub(super) fn push_encoded(&mut self, entry: Segment) {
        let ids = blob::ids_in(&entry.bytes);
        segment::append(&mut self.segments, entry);
        if !ids.is_empty() {
            self.holds.push((self.entries(), ids));
        }
    }

    pub fn push(&mut self, stamped: &Stamped) {
        self.push_encoded(segment::encode(stamped));
        self.index(stamped);
    }

    /// Adds what the entry that was appended last changes in the run's row and the indexes.
    pub(super) fn index(&mut self, stamped: &Stamped) {
        self.at = self.at.max(stamped.at);
        match &stamped.entry {
            Entry::RunCompleted(_) => self.end(Status::Completed),
            Entry::RunFailed(failed) => {
                self.end(Status::Failed);
                self.error = Some(failed.error.clone());
            }
            Entry::RunBlocked(blocked) => {
                self.state = Some((Status::Blocked, Due::Never));
                self.error = Some(blocked.error.clone());
                self.tickets.push(TicketChange::SetAside);
            }
            Entry::RunCreated(created) if !created.budget.is_empty() => self.set("budget", &created.budget),
            Entry::ControlRequested(Control { verb: Verb::Pause, reason, .. }) => {
                self.set("pausing", &true);
                self.set("pause_reason", reason);
            }
            Entry::RunPaused(paused) => {
                self.state = Some((Status::Paused, Due::Never));
                self.tasks.push(TaskChange::Hold);
                self.tickets.push(TicketChange::SetAside);
                self.unset(&["pausing"]);
                self.set("pause_reason", &paused.reason);
            }
            Entry::RunResumed(resumed) => {
                self.make_due(stamped.at);
                self.unset(PAUSE);
                self.count_deaths(0);
                self.tasks.push(TaskChange::Release);
                if let Some(budget) = &resumed.budget {
                    self.set("budget", budget);
                }
            }
            Entry::ControlRequested(Control { verb: Verb::Cancel, reason, grace_ms, .. }) => {
                self.unset(PAUSE);
                self.set("cancel", &CancelRequest { reason: reason.clone(), grace_ms: *grace_ms });
            }
            Entry::ControlObserved(Control { verb: Verb::Cancel, .. }) => self.set("cancel_observed", &true),
            Entry::RunCancelling(cancelling) => {
                self.close_every_wait();
                self.children.push(ChildChange::CancelAll);
                self.tasks.push(TaskChange::CloseAll);
                self.tickets.push(TicketChange::LeaveAll);
                self.set("cancel_by", &cancelling.deadline);
            }
            Entry::RunCancelled(cancelled) => {
                self.end(Status::Cancelled);
                // Before any other end, the run's owner has left each throttle.
                self.tickets.push(TicketChange::LeaveAll);
                self.error = Some(cancelled.error.clone());
                self.set("cleaned_up", &cancelled.cleaned_up);
            }
            Entry::StatusReported(status) => self.set("message", &status.message),
            Entry::ProgressReported(report) => self.set("progress", &report.progress),
            Entry::UsageReported(usage) => facts::add(&mut self.usage, &usage.metric, usage.amount),
            Entry::LabelSet(label) => drop(self.labels.insert(label.name.clone(), label.value.clone())),
            Entry::StateSet(set) => drop(self.state_values.insert(set.key.clone(), set.value.clone())),
            Entry::AskAnswered(answer) => self.answers.extend(answer.event.parse().ok().zip(Some(self.entries()))),
            Entry::AskSent(ask) => self.open_wait(Wait {
                event_type: Some(ask.event_type.clone()),
                ..timer(ask.operation, WaitKind::Reply, &ask.name, ask.deadline)
            }),
            Entry::ReplyReceived(reply) => {
                let row = ReplyRow { operation: reply.operation, seq: self.entries(), at: stamped.at };
                self.replies.entry(reply.operation).or_insert(row);
            }
            Entry::HookClosed(closed) => self.close_hook(closed.hook),
            Entry::MessagePublished(_) => self.publishes = true,
            Entry::RunAdmitted(admitted) => self.slot = Some(admitted.slot),
            Entry::RunContinued(continued) => {
                self.version = Some(continued.version);
                self.replay_from = Some(self.entries());
            }
            Entry::ChildStarted(child) => {
                self.children.push(ChildChange::Started {
                    id: child.run.clone(),
                    key: child.key,
                    detached: child.detached,
                });
            }
            Entry::ChildAwaited(wait) => {
                self.open_wait(Wait {
                    child: Some(wait.run.clone()),
                    ..timer(wait.operation, WaitKind::Child, &wait.name, None)
                });
            }
            Entry::ChildEnded(child) => {
                self.children.push(ChildChange::Ended { id: child.run.clone(), seq: self.entries(), at: stamped.at });
                facts::add_all(&mut self.usage, &child.usage);
            }
            Entry::ChildReturned(settled) => self.close_wait(settled.operation),
            Entry::AskReturned(returned) => self.close_wait(returned.operation),
            Entry::OperationRefused(refused) => self.close_wait(refused.operation),
            Entry::CancelSent(cancel) => self.children.push(ChildChange::Cancel { id: cancel.run.clone() }),
            Entry::HookCreated(hook) => self.hooks.push(HookRow {
                digest: token::digest_of(hook.url.rsplit('/').next().unwrap_or_default()),
                operation: hook.operation,
                event_type: hook.event_type.clone(),
                key_header: hook.key_header.clone(),
                once: hook.once,
                is_closed: false,
            }),
            Entry::RunUpgraded(upgraded) => self.version = Some(upgraded.to),
            Entry::RunForked(forked) => {
                self.hooks = Vec::new();
                self.end_copy(forked.version, stamped.at);
            }
            Entry::RunRetried(retried) => {
                self.end_copy(retried.version, stamped.at);
                self.children.extend(retried.children.iter().map(|child| ChildChange::Started {
                    id: child.run.clone(),
                    key: child.key,
                    detached: child.detached,
                }));
            }
            Entry::StepStarted(step) if step.attempt > 1 || step.throttle.is_some() => self.close_wait(step.operation),
            Entry::ThrottleAwaited(step) => {
                let wait = timer(step.operation, WaitKind::Throttle, &step.name, None);
                self.open_wait(Wait { event_type: step.interrupt_on.clone(), ..wait });
                let throttling = Throttling { throttle: step.throttle.clone(), key: step.throttle_key.clone() };
                let (operation, at) = (step.operation, stamped.at);
                self.tickets.push(TicketChange::Join { operation, throttling, taker: Taker::OWNER, at });
            }
            Entry::ThrottleLeft(left) => {
                self.close_wait(left.operation);
                self.tickets.push(TicketChange::Leave(left.operation));
            }
            Entry::StepRetrying(step) if step.retry_at.is_some() => {
                let retry = timer(step.operation, WaitKind::Retry, &step.name, step.retry_at);
                self.open_wait(Wait { event_type: step.interrupt_on.clone(), ..retry });
            }
            // An event may interrupt a call, or a step in its back-off.
            Entry::StepFailed(step) => self.give_up(step.operation),
            Entry::CallStarted(call) => {
                let wait = timer(call.operation, WaitKind::Call, &call.name, None);
                self.open_wait(Wait { event_type: call.interrupt_on.clone(), ..wait });
                self.tasks.push(TaskChange::Queue(Box::new(NewTask {
                    operation: call.operation,
                    attempt: call.attempt,
                    queue: call.queue.clone(),
                    name: call.name.clone(),
                    key: call.key.clone(),
                    input: call.input.clone(),
                    terms: Terms { heartbeat_ms: call.heartbeat_ms, timeout_ms: call.timeout_ms },
                    queued_at: stamped.at,
                    is_throttled: call.throttle.is_some(),
                })));
                self.tickets.extend(call.throttle.clone().map(|throttle| TicketChange::Join {
                    operation: call.operation,
                    throttling: Throttling { throttle, key: call.throttle_key.clone() },
                    taker: Taker::of_task(&call.queue, &call.name),
                    at: stamped.at,
                }));
            }
            &Entry::CallAnswered(CallAnswered { operation, attempt, lapsed, throttled, .. }) => {
                self.tickets.extend(throttled.then_some(TicketChange::Leave(operation)));
                self.close_wait(operation);
                let answer = AnswerRow { operation, attempt, seq: self.entries(), at: stamped.at };
                let state = if lapsed { TaskState::Closed } else { TaskState::Answered };
                self.tasks.push(TaskChange::Answer { answer, state });
            }
            Entry::WaitStarted(wait) => {
                let kind = if wait.answers { WaitKind::Ask } else { WaitKind::Event };
                self.open_wait(Wait {
                    event_type: Some(wait.event_type.clone()),
                    prompt: wait.prompt.clone(),
                    ..timer(wait.operation, kind, &wait.name, wait.deadline)
                });
            }
            Entry::SleepStarted(sleep) => {
                self.open_wait(timer(sleep.operation, WaitKind::Sleep, &sleep.name, Some(sleep.deadline)));
            }
            Entry::WaitElapsed(settled) | Entry::SleepElapsed(settled) | Entry::EventConsumed(settled) => {
                self.close_wait(settled.operation);
                for event in &settled.events {
                    self.consumed.push(event.id.parse().expect("an event's id is its sequence number"));
                    self.consumed_bytes += event.payload.as_str().len() as u64;
                }
            }
            Entry::OperationAbandoned(abandoned) => self.give_up(abandoned.operation),
            Entry::EventReceived(event) => {
                self.received.push(EventRow {
                    seq: self.entries(),
                    event_type: event.event_type.clone(),
                    bytes: event.payload.as_str().len() as u64,
                    accepted_at: stamped.at,
                    key: event.idempotency_key.clone(),
                    wait: event.wait.or(event.hook),
                    consumed: false,
                    is_ask: event.ask,
                    answer: None,
                });
                if let Some(hook) = event.hook {
                    self.close_hook(hook);
                }
            }
            Entry::RunCreated(_)
            | Entry::EntryWithdrawn(_)
            | Entry::StepStarted(_)
            | Entry::StepRetrying(_)
            | Entry::StepCompleted(_)
            | Entry::StepExhausted(_)
            | Entry::ControlRequested(_)
            | Entry::ControlObserved(_)
            | Entry::PatchMarked(_)
            | Entry::OperationReopened(_)
            | Entry::TakeStarted(_)
            | Entry::EventSent(_)
            | Entry::TakeEmpty(_)
            | Entry::StateRead(_)
            | Entry::LinkCreated(_)
            | Entry::Log(_) => {}
        }
    }

    pub fn count_deaths(&mut self, deaths: u32) {
        self.facts.insert("deaths", (deaths > 0).then(|| Json::of(&deaths)));
    }

    pub(super) fn make_due(&mut self, at: Timestamp) {
        self.state = Some((Status::Pending, Due::At(at)));
        self.error = None;
    }

    fn end(&mut self, status: Status) {
        // Without a new generation, a claim that was decided before the end could still commit.
        self.claim = true;
        self.state = Some((status, Due::Never));
        self.children.push(ChildChange::CancelAll);
        self.tasks.push(TaskChange::CloseAll);
        self.follow_up = true;
        self.close_every_wait();
    }

    fn set(&mut self, fact: &'static str, value: &impl serde::Serialize) {
        self.facts.insert(fact, Some(Json::of(value)));
    }

    pub(super) fn unset(&mut self, facts: &[&'static str]) {
        self.facts.extend(facts.iter().map(|&fact| (fact, None)));
    }

    pub(super) fn close_every_wait(&mut self) {
        self.waits.clear();
        self.close_waits = true;
    }

    fn give_up(&mut self, operation: Operation) {
        self.close_wait(operation);
        self.tasks.push(TaskChange::Close(operation));
    }

    /// A copy adds its hooks only with its last write, so a hook that is not stored yet is closed in place.
    fn close_hook(&mut self, operation: Operation) {
        match self.hooks.iter_mut().rfind(|hook| hook.operation == operation) {
            Some(hook) => hook.is_closed = true,
            None => self.closed_hooks.push(operation),
        }
    }

    fn open_wait(&mut self, wait: Wait) {
        self.replies.remove(&wait.operation);
        self.waits.insert(wait.operation, Some(wait));
    }

    fn close_wait(&mut self, operation: Operation) {
        self.waits.insert(operation, None);
    }
}

fn timer(operation: Operation, kind: WaitKind, name: &str, deadline: Option<Timestamp>) -> Wait {
    Wait {
        operation,
        kind,
        name: name.into(),
        event_type: None,
        child: None,
        prompt: None,
        deadline,
        task: None,
        throttle: None,
    }
}

//! Turns the entries of one run into counts and spans.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::metrics::Counters;
use super::tracer::{Span, Tracer};
use crate::journal::entry::{CallStarted, Entry, Stamped, StepStarted};
use crate::model::Operation;
use crate::model::failure::Failure;
use crate::model::rows::{RunHeader, Status};
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;

pub struct RunTelemetry {
    header: Arc<RunHeader>,
    span: Option<SpanId>,
    caller: Option<SpanId>,
    counters: Arc<Counters>,
    tracer: Option<Arc<Tracer>>,
    /// The number of each open attempt, and when it started.
    open_attempts: Mutex<HashMap<Operation, (u32, Timestamp)>>,
}

impl RunTelemetry {
    pub(super) fn new(
        header: Arc<RunHeader>,
        caller: Option<SpanId>,
        counters: Arc<Counters>,
        tracer: Option<Arc<Tracer>>,
    ) -> Self {
        let span = match &tracer {
            Some(tracer) => Some(tracer.sample(SpanId::of_run(&header, caller.as_ref()), caller.as_ref())),
            None => caller.as_ref().map(|caller| SpanId::of_run(&header, Some(caller))),
        };
        Self { header, span, caller, counters, tracer, open_attempts: Mutex::default() }
    }

    /// The run's own span. A run has one if a caller passed a trace in, or if this host exports spans.
    pub fn span(&self) -> Option<&SpanId> {
        self.span.as_ref()
    }

    /// Records an entry that the run's owner has written.
    pub fn record(&self, &Stamped { at, ref entry }: &Stamped) {
        match entry {
            Entry::StepStarted(StepStarted { operation, attempt, .. })
            | Entry::CallStarted(CallStarted { operation, attempt, .. }) => {
                self.open_attempts.lock().insert(*operation, (*attempt, at));
            }
            Entry::StepCompleted(step) => self.attempt_ended(step.operation, &step.name, step.attempt, at, None),
            Entry::StepRetrying(step) => {
                self.attempt_ended(step.operation, &step.name, step.attempt, at, Some(&step.error));
            }
            Entry::StepFailed(step) | Entry::StepExhausted(step) => {
                self.attempt_ended(step.operation, &step.name, step.attempt, at, Some(&step.error));
            }
            Entry::OperationAbandoned(loser) => self.abandoned(loser.operation, &loser.name, at),
            Entry::RunCompleted(_) => self.run_ended(Status::Completed, at, None),
            Entry::RunFailed(run) => self.run_ended(Status::Failed, at, Some(&run.error)),
            Entry::RunCancelled(run) => self.run_ended(Status::Cancelled, at, Some(&run.error)),
            Entry::RunBlocked(_) => {
                self.counters.blocked.inc();
            }
            Entry::RunCreated(_)
            | Entry::RunAdmitted(_)
            | Entry::RunContinued(_)
            | Entry::RunCancelling(_)
            | Entry::RunPaused(_)
            | Entry::RunResumed(_)
            | Entry::RunUpgraded(_)
            | Entry::RunForked(_)
            | Entry::RunRetried(_)
            | Entry::EntryWithdrawn(_)
            | Entry::ThrottleAwaited(_)
            | Entry::ThrottleLeft(_)
            | Entry::ControlRequested(_)
            | Entry::ControlObserved(_)
            | Entry::WaitStarted(_)
            | Entry::WaitElapsed(_)
            | Entry::TakeStarted(_)
            | Entry::TakeEmpty(_)
            | Entry::SleepStarted(_)
            | Entry::SleepElapsed(_)
            | Entry::EventReceived(_)
            | Entry::EventConsumed(_)
            | Entry::OperationReopened(_)
            | Entry::PatchMarked(_)
            | Entry::OperationRefused(_)
            | Entry::ChildStarted(_)
            | Entry::ChildAwaited(_)
            | Entry::ChildEnded(_)
            | Entry::CallAnswered(_)
            | Entry::ChildReturned(_)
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
            | Entry::AskReturned(_)
            | Entry::StateRead(_)
            | Entry::LinkCreated(_)
            | Entry::StateSet(_)
            | Entry::Log(_) => {}
        }
    }

    pub fn run_ended(&self, status: Status, to: Timestamp, error: Option<&Failure>) {
        self.counters.ended(status).inc();
        if let Some((tracer, id)) = self.exported_span() {
            let header = &*self.header;
            let from = header.created_at;
            tracer.add(Span {
                id,
                parent: self.caller.as_ref(),
                header,
                name: &header.handler,
                attempt: None,
                from,
                to,
                error,
            });
        }
    }

    fn attempt_ended(&self, operation: Operation, name: &str, attempt: u32, to: Timestamp, error: Option<&Failure>) {
        let counter = if error.is_some() { &self.counters.attempts_failed } else { &self.counters.attempts_completed };
        counter.inc();
        // This host did not see the start of an attempt that another host's death cut short.
        let from = self.open_attempts.lock().remove(&operation).map_or(to, |(_, from)| from);
        self.add_attempt_span(operation, name, attempt, from..to, error);
    }

    /// Ends the operation's open attempt, if it has one. Losing a race is no error, so the span has none.
    fn abandoned(&self, operation: Operation, name: &str, to: Timestamp) {
        let Some((attempt, from)) = self.open_attempts.lock().remove(&operation) else { return };
        self.counters.attempts_cancelled.inc();
        self.add_attempt_span(operation, name, attempt, from..to, None);
    }

    fn add_attempt_span(
        &self,
        operation: Operation,
        name: &str,
        attempt: u32,
        time: Range<Timestamp>,
        error: Option<&Failure>,
    ) {
        if let Some((tracer, run)) = self.exported_span() {
            let id = &run.of_attempt(operation, attempt);
            let header = &*self.header;
            let Range { start: from, end: to } = time;
            tracer.add(Span { id, parent: Some(run), header, name, attempt: Some(attempt), from, to, error });
        }
    }

    fn exported_span(&self) -> Option<(&Tracer, &SpanId)> {
        self.tracer.as_deref().zip(self.span().filter(|span| span.is_sampled()))
    }
}

//! The calls by which handler code begins an operation, or abandons one.

use super::action::Action;
use super::ask::PendingAsk;
use super::child::PendingAwait;
use super::mailbox::{PendingTake, PendingWait};
use super::send::Outgoing;
use super::settle::Sleep;
use super::step_options::PendingStep;
use super::{Kind, Machine, Pending};
use crate::journal::rules::Rules;
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::{self, PENDING_BYTES, PENDING_OPERATIONS};
use crate::model::options::{check_options_size, refuse_options};
use crate::model::work::Request;

impl Machine {
    /// Begins an operation, and returns its number. The following `next` compares it with the journal, or writes its
    /// start.
    ///
    /// A refusal leaves no entry, so it must depend on nothing but the guest's own calls.
    pub fn begin(&mut self, name: String, request: Request) -> Result<Operation, Failure> {
        // Release 1 had no calls to workers and no asks, so no run has seen another wording of their refusals.
        let is_new = matches!(request, Request::Call { .. } | Request::Ask { .. });
        self.add_pending(name, request).map_err(|refusal| {
            let refusal = if is_new { refusal } else { self.worded_for_edition(refusal) };
            self.refuse_call(refusal, Rules::V2)
        })
    }

    fn add_pending(&mut self, name: String, request: Request) -> Result<Operation, Failure> {
        self.check_outside_bodies()?;
        limits::check_name("the operation's name", &name)?;
        let oversize = if let Request::Step { options } | Request::StartChild { options, .. } = &request {
            check_options_size(options.as_deref()).err().map(|error| Box::new(error.into()))
        } else {
            None
        };
        let kind = match request {
            Request::Step { options } => Kind::Step(PendingStep::new(options.as_deref())?),
            Request::Call { input, options } => Kind::Step(PendingStep::of_call(&input, options)?),
            Request::Wait { event_type, timeout_ms, options } => {
                Kind::Wait(PendingWait::new(event_type, timeout_ms, options.as_deref())?)
            }
            Request::Take { event_type, limit, options } => {
                refuse_options(options)?;
                Kind::Take(PendingTake::new(event_type, limit)?)
            }
            Request::Sleep { duration_ms } => Kind::Sleep(Sleep::For(duration_ms)),
            Request::SleepUntil { time } => Kind::Sleep(Sleep::Until(time)),
            Request::Publish { payload } => Kind::Publish(Json::parse_named("the message", &payload)?),
            Request::AwaitChild { run } => Kind::Await(PendingAwait::new(run)?),
            Request::StartChild { handler, input, options } => {
                Kind::Action(Action::start_child(handler, &input, options)?.into())
            }
            Request::CancelChild { run } => Kind::Action(Action::cancel_child(run)?.into()),
            Request::Send { run, event_type, payload, options } => {
                Kind::Action(Action::Send(Outgoing::of_send(run, event_type, &payload, options)?).into())
            }
            Request::Ask { run, event_type, payload, options } => {
                let (event, timeout_ms) = Outgoing::of_ask(run, event_type, &payload, options)?;
                Kind::Ask(PendingAsk::new(event, timeout_ms).into())
            }
            Request::GetState { run } => Kind::Action(Action::get_state(run)?.into()),
            Request::CreateLink { run, options } => Kind::Action(Action::create_link(run, options)?.into()),
            Request::CreateHook { event_type, options } => {
                Kind::Action(Action::create_hook(event_type, options)?.into())
            }
        };
        let bytes = kind.held_bytes();
        if self.pending.len() + self.ended.len() >= PENDING_OPERATIONS || !self.has_room_for(bytes) {
            let message = format!(
                "a run may have {PENDING_OPERATIONS} pending operations, with {PENDING_BYTES} bytes of prompts \
                 and payloads; await some before beginning more"
            );
            return Err(Failure::permanent(code::TOO_MANY_PENDING, message));
        }
        if let Kind::Step(PendingStep { call: Some(call), .. }) = &kind {
            self.calls.admit(self.begun + 1, call)?;
        }
        self.held_bytes += bytes;
        self.prompt_bytes += kind.prompt_bytes();
        self.turn_payload_bytes += bytes - kind.prompt_bytes();
        self.unarmed.bytes += bytes;
        self.unarmed.writes |= oversize.is_some() || kind.is_call() || !matches!(kind, Kind::Step(_));
        self.begun += 1;
        self.pending.insert(self.begun, Pending { name, started: None, oversize, kind });
        Ok(self.begun)
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        if self.rules < Rules::V2 {
            return self.held_bytes + bytes <= PENDING_BYTES;
        }
        // The payloads of earlier turns may still wait to be written, where replay would have none. So they count only
        // towards a wider limit, which only a run that is coming to a pause or a cancel can reach.
        self.prompt_bytes + self.turn_payload_bytes + bytes <= PENDING_BYTES
            && self.held_bytes + bytes <= PENDING_BYTES + PENDING_BYTES / 2
    }

    pub(super) fn check_outside_bodies(&self) -> Result<(), Failure> {
        if self.in_body() {
            let message = "an operation cannot begin inside a step body; begin it in handler code, around the step";
            return Err(Failure::permanent(code::IN_BODY, message));
        }
        Ok(())
    }

    pub fn abandon(&mut self, operation: Operation) {
        // Replay skips bodies, so it would not repeat this call.
        if !self.in_body() {
            self.drop_operation(operation);
        }
    }

    pub(super) fn drop_operation(&mut self, operation: Operation) {
        self.calls.release_input(operation);
        let has_reached_outside = self.open.contains(operation).then(|| self.stop_abandoned(operation));
        match self.remove(operation) {
            Some(pending @ Pending { started: Some(_), .. }) => {
                self.abandoned.insert(operation, pending.name.clone());
                self.dropped_attempts.extend(has_reached_outside.map(|has_reached| (operation, pending, has_reached)));
            }
            Some(Pending { kind: Kind::Wait(wait), .. }) => self.close_once_hooks(&wait.event_type),
            Some(_) => {}
            None => {
                self.ended.remove(operation);
                self.mistakes.forget(operation);
            }
        }
    }
}

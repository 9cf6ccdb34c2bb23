//! `stepwell:task/turns`, and the two functions of `operations` that go with it. They track whose code the guest runs,
//! which decides what its clock, its random numbers and its requests do.

use std::collections::BTreeMap;
use std::time::Duration;

use super::bindings::stepwell::task::{operations, turns, types};
use super::guest::Guest;
use super::leaks::Spent;
use crate::model::Operation;
use crate::model::failure::Failure;
use crate::model::work::{Attempt, AttemptId, Completion, Side, Stopped, Work};

/// The guest's view of its bodies.
#[derive(Default)]
pub struct Bodies {
    side: Side,
    /// The number of each open attempt.
    open: BTreeMap<Operation, u32>,
    /// Set by the first turn that bodies get. Until then the guest cannot leave the handler's side by itself, so it cannot
    /// during replay.
    take_turns: bool,
    /// Whether the host has stopped an attempt of this instance.
    has_stopped_one: bool,
    /// Whether the next poll also waits for the host to have a turn for the guest.
    pub is_idle: bool,
    /// How long code that belongs to no attempt has blocked since the last result or start.
    pub stray_wait: Duration,
}

impl Bodies {
    /// The attempt whose code is running. In a wave that is not known.
    pub fn running(&self) -> Option<AttemptId> {
        let Side::Body(step) = self.side else { return None };
        Some((step, *self.open.get(&step)?))
    }

    /// The step that the guest has entered, or 0.
    pub fn entered(&self) -> Operation {
        if let Side::Body(step) = self.side { step } else { 0 }
    }

    /// Whether the running code has outlived its attempt, and serves no other.
    pub fn is_stray(&self) -> bool {
        self.take_turns && self.side != Side::Handler && (self.side == Side::NOBODY || self.open.is_empty())
    }
}

impl Guest {
    pub fn in_body(&self) -> bool {
        self.bodies.side != Side::Handler
    }

    fn set_side(&mut self, side: Side) {
        self.bodies.side = side;
        self.time.set_real(self.in_body());
    }

    /// Changes sides at the guest's own wish.
    fn move_to(&mut self, side: Side) {
        if self.bodies.take_turns && self.bodies.side != side {
            self.output.flush();
            self.output.forget_error_text();
            self.set_side(side);
            self.launch.session.enter(side);
        }
    }

    pub(super) async fn ask_for_work(&mut self, in_turns: bool) -> wasmtime::Result<Result<turns::Turn, Failure>> {
        self.output.flush();
        if self.is_spent {
            return Err(Spent.into());
        }
        self.bodies.is_idle = false;
        let session = &self.launch.session;
        let work = match if in_turns { session.next_turn() } else { session.next() }.await? {
            Ok(work) => work,
            Err(refusal) => {
                if self.bodies.open.is_empty() {
                    self.set_side(Side::Handler);
                }
                return Ok(Err(refusal));
            }
        };
        Ok(Ok(match work {
            Work::Finished(delivery) => {
                self.renew_limits();
                self.set_side(Side::Handler);
                self.time.move_to(delivery.at);
                self.random.rekey(delivery.operation, delivery.seed);
                turns::Turn::Finished((delivery.operation, delivery.outcome.into()))
            }
            Work::Execute(attempts) => {
                self.bodies.take_turns = false;
                self.launch.body_random.open_wave(&attempts);
                turns::Turn::Wave(self.open_attempts(attempts))
            }
            Work::Bodies { stop, start } => {
                self.bodies.take_turns = true;
                let stop = stop.into_iter().map(|Stopped { operation, reason }| {
                    self.end_attempt(operation, Completion::Failed, reason.retryable);
                    self.bodies.has_stopped_one = true;
                    turns::Stopped { operation, reason: reason.into() }
                });
                turns::Turn::Bodies(turns::BodiesTurn { stop: stop.collect(), start: self.open_attempts(start) })
            }
        }))
    }

    fn renew_limits(&mut self) {
        self.cpu.reset();
        self.bodies.stray_wait = Duration::ZERO;
        self.output.forget_error_text();
    }

    fn open_attempts(&mut self, attempts: Vec<Attempt>) -> Vec<types::Attempt> {
        if !attempts.is_empty() {
            self.renew_limits();
        }
        self.set_side(Side::NOBODY);
        self.bodies.open.extend(attempts.iter().map(|attempt| (attempt.operation, attempt.number)));
        let edition = self.launch.version.deployment.edition;
        attempts.into_iter().map(|attempt| for_guest(attempt, edition)).collect()
    }

    pub(super) async fn complete_attempt(
        &mut self,
        step: Operation,
        outcome: Result<String, Failure>,
    ) -> wasmtime::Result<()> {
        self.output.flush();
        let is_retryable = outcome.as_ref().is_err_and(|failure| failure.retryable);
        match self.launch.session.complete(step, outcome) {
            Completion::NotOpen if self.bodies.take_turns => {}
            Completion::NotOpen => {
                wasmtime::bail!("`complete` was called for operation {step}, which is not an open body")
            }
            completion @ (Completion::Succeeded | Completion::Failed) => {
                self.cpu.reset();
                self.end_attempt(step, completion, is_retryable);
                if completion == Completion::Failed && self.bodies.side == Side::Body(step) {
                    self.move_to(Side::NOBODY);
                }
            }
        }
        Ok(self.launch.session.keep_pace().await?)
    }

    pub(super) fn abandon_operation(&mut self, loser: Operation) {
        if !self.in_body() {
            self.close_attempt(loser, Completion::Failed);
        }
        self.launch.session.abandon(loser);
    }

    fn end_attempt(&mut self, step: Operation, completion: Completion, is_retryable: bool) {
        let is_retry = self.bodies.open.get(&step).is_some_and(|&number| number > 1);
        self.close_attempt(step, completion);
        // A stopped body may have left a shared lock held, or a shared batch without its timer. Only a fresh instance mends
        // that, so a step that keeps failing gets one.
        self.is_spent |= is_retry && is_retryable && self.bodies.has_stopped_one && self.bodies.open.is_empty();
    }

    fn close_attempt(&mut self, step: Operation, completion: Completion) {
        if self.bodies.open.remove(&step).is_none() {
            return;
        }
        if let Some(traffic) = self.traffic() {
            if completion == Completion::Failed { traffic.cut(step) } else { traffic.let_linger(step) }
        }
        if self.bodies.open.is_empty() {
            self.cut_all_requests();
            if !self.bodies.take_turns {
                self.set_side(Side::Handler);
            }
        }
    }
}

impl turns::Host for Guest {
    async fn next_turn(&mut self) -> wasmtime::Result<Result<turns::Turn, types::Failure>> {
        Ok(self.ask_for_work(true).await?.map_err(Into::into))
    }

    fn enter(&mut self, step: Operation) {
        self.move_to(Side::Body(step));
    }

    fn leave(&mut self) {
        self.move_to(Side::Handler);
    }

    fn idle(&mut self) {
        self.move_to(Side::NOBODY);
        self.bodies.is_idle = self.bodies.take_turns;
    }
}

impl From<turns::Turn> for operations::Progress {
    fn from(turn: turns::Turn) -> Self {
        match turn {
            turns::Turn::Finished(result) => Self::Finished(result),
            turns::Turn::Wave(attempts) => Self::Execute(attempts),
            turns::Turn::Bodies(_) => unreachable!("bodies take turns only if the guest asks for that"),
        }
    }
}

/// Only bodies learn the edition. Handler code that depended on it would replay differently after an upgrade.
fn for_guest(Attempt { operation, number, key }: Attempt, edition: u32) -> types::Attempt {
    let extra = (edition > 1).then(|| format!(r#"{{"edition":{edition}}}"#));
    types::Attempt { operation, number, idempotency_key: key, extra }
}

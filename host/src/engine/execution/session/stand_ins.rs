//! Makes the attempts whose bodies a test has replaced. The guest never hears of such an attempt, and gets only its
//! step's result, as it does in a replay. So this works for every language.

use std::future::poll_fn;
use std::task::Poll;

use futures::FutureExt;
use parking_lot::Mutex;

use super::Session;
use crate::engine::environment::{StandIn, StepStart};
use crate::model::Operation;
use crate::model::failure::Failure;
use crate::model::work::{Attempt, Work};
use crate::sandbox::{Halted, Session as _};

/// The open attempts that have a stand-in, oldest first.
#[derive(Default)]
pub(super) struct StandIns(Mutex<Vec<(Operation, StandIn)>>);

impl StandIns {
    /// Asks for work until there is some for the guest.
    pub async fn filter<Asked: Future<Output = Result<Result<Work, Failure>, Halted>>>(
        &self,
        session: &Session,
        ask: impl Fn() -> Asked,
    ) -> Result<Result<Work, Failure>, Halted> {
        loop {
            match ask().await? {
                Ok(Work::Execute(attempts)) => {
                    let attempts = self.take_over(session, attempts);
                    // The guest cannot ask again while any attempt of a wave is open.
                    while !self.0.lock().is_empty() {
                        self.complete_one(session).await;
                    }
                    if !attempts.is_empty() {
                        return Ok(Ok(Work::Execute(attempts)));
                    }
                }
                Ok(Work::Bodies { mut stop, start }) => {
                    stop.retain(|stopped| !self.remove(stopped.operation));
                    let start = self.take_over(session, start);
                    let open = session.machine.lock().open_attempts().len();
                    if !stop.is_empty() || open > self.0.lock().len() {
                        return Ok(Ok(Work::Bodies { stop, start }));
                    }
                    self.news(session).await;
                }
                other => return Ok(other),
            }
        }
    }

    /// Returns when the machine may have something new, which includes the outcome of a stand-in.
    pub async fn news(&self, session: &Session) {
        tokio::select! {
            biased;
            () = self.complete_one(session) => {}
            () = session.news_for_guest() => {}
        }
    }

    /// Returns the attempts that are left for the guest.
    fn take_over(&self, session: &Session, mut attempts: Vec<Attempt>) -> Vec<Attempt> {
        attempts.retain(|attempt| {
            let name = session.machine.lock().name_of(attempt.operation).to_owned();
            let start = StepStart { run: &session.header.id, name: &name, attempt };
            let Some(stand_in) = session.deps().environment.stand_in(start) else { return true };
            self.0.lock().push((attempt.operation, stand_in));
            false
        });
        attempts
    }

    /// Returns whether the step had a stand-in.
    fn remove(&self, step: Operation) -> bool {
        self.0.lock().extract_if(.., |(other, _)| *other == step).count() > 0
    }

    async fn complete_one(&self, session: &Session) {
        let ended = poll_fn(|context| {
            let mut open = self.0.lock();
            let mut outcomes =
                open.iter_mut().map(|(step, stand_in)| stand_in.poll_unpin(context).map(|end| (*step, end)));
            outcomes.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        let (step, outcome) = ended.await;
        self.remove(step);
        session.complete(step, outcome.map(|result| result.as_str().into()));
    }
}

//! Waits for the answer to an ask.

use std::time::Duration;

use tokio::time::Instant;

use super::Queries;
use crate::engine::types::AskAnswer;
use crate::model::Seq;
use crate::model::ask::AskOutcome;
use crate::model::error::Error;
use crate::model::failure::Failure;
use crate::model::rows::RunKey;

impl Queries {
    /// Returns once the ask at that event has an outcome, or else after `wait`.
    pub async fn await_answer(&self, run: RunKey, event: Seq, wait: Duration) -> Result<AskAnswer, Error> {
        let began = Instant::now();
        let mut answers = self.signals.watch_answers(run);
        let mut settled = self.signals.watch_until_settled(run);
        let outcome = loop {
            let left = wait.saturating_sub(began.elapsed());
            match self.storage.outcome_of_ask(run, event).await? {
                Some(AskOutcome::Replied(reply)) => break Some(Ok(reply)),
                // The stack is for the run's operators, who have the journal.
                Some(AskOutcome::Refused(refusal)) => break Some(Err(Failure { stack: None, ..refusal })),
                Some(AskOutcome::Unanswered(error)) => return Err(error),
                None if left.is_zero() || self.tasks.is_stopping() => break None,
                None => {}
            }
            // Another host may answer, and its notice may be lost.
            let pause = if self.cluster.is_shared() { left.min(self.environment.poll_period()) } else { left };
            tokio::select! {
                biased;
                () = answers.wait_for(event) => {}
                _ = settled.wait() => {}
                () = self.tasks.stopping() => {}
                () = tokio::time::sleep(pause) => {}
            }
        };
        Ok(AskAnswer { id: event.to_string(), outcome })
    }
}

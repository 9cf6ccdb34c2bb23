//! Reads what has become of an ask.

use super::Storage;
use crate::model::Seq;
use crate::model::ask::AskOutcome;
use crate::model::error::{Code, Error};
use crate::model::rows::RunKey;

impl Storage {
    /// Returns `None` while the ask at that event is open.
    pub async fn outcome_of_ask(&self, run: RunKey, event: Seq) -> Result<Option<AskOutcome>, Error> {
        if let Some(outcome) = self.recorded_outcome(run, event).await? {
            return Ok(Some(outcome));
        }
        let status = self.reader.run(run).await?.map(|row| row.status);
        if status.is_some_and(|status| !status.has_ended()) {
            return Ok(None);
        }
        // The answer may have come between the two reads, together with the end.
        Ok(self.recorded_outcome(run, event).await?.or_else(|| {
            let how = status.map_or("deleted", |status| status.as_str());
            let message = format!("the run has ended ({how}) without answering the ask; read the run to see why");
            Some(AskOutcome::Unanswered(Error::new(Code::RunEnded, message)))
        }))
    }

    async fn recorded_outcome(&self, run: RunKey, event: Seq) -> Result<Option<AskOutcome>, Error> {
        let Some(row) = self.reader.events(run, event - 1, 1).await?.pop().filter(|row| row.seq == event) else {
            let message = "the ask and any answer to it have expired, or the run was deleted";
            return Ok(Some(AskOutcome::Unanswered(Error::new(Code::Expired, message))));
        };
        let Some(answer) = row.answer else { return Ok(None) };
        Ok(Some(self.answer_to_ask(run, answer).await??.into()))
    }
}

//! How much each entry counts towards the limit on a run's size.

use super::Entry;
use crate::model::failure::Failure;
use crate::model::json::Json;

impl Entry {
    /// What the entry adds to its run's size limit: the text that the handler chose or received.
    pub fn weight(&self) -> u64 {
        let json = |value: &Option<Json>| value.as_ref().map_or(0, |value| value.as_str().len());
        // Every attempt has a weight, so that endless retries reach the limit.
        const ATTEMPT: usize = 128;
        let bytes = match self {
            Self::StepStarted(step) => ATTEMPT + step.name.len(),
            Self::ThrottleAwaited(step) => ATTEMPT + step.name.len(),
            Self::CallStarted(call) => ATTEMPT + call.name.len() + call.input.as_str().len(),
            Self::StepCompleted(step) => step.result.as_str().len(),
            Self::StepRetrying(step) => step.error.text_bytes(),
            Self::StepFailed(step) | Self::StepExhausted(step) => step.error.text_bytes(),
            Self::WaitStarted(wait) => json(&wait.prompt),
            Self::EventConsumed(settled) => settled.events.iter().map(|event| event.payload.as_str().len()).sum(),
            Self::MessagePublished(message) => message.payload.as_str().len(),
            Self::UsageReported(usage) => ATTEMPT + usage.metric.len(),
            Self::LabelSet(label) => ATTEMPT + label.name.len() + label.value.as_ref().map_or(0, String::len),
            Self::StateSet(set) => ATTEMPT + set.key.len() + json(&set.value),
            Self::StateRead(read) => read.state.as_str().len(),
            Self::AskAnswered(answer) => json(&answer.reply) + answer.error.as_ref().map_or(0, Failure::text_bytes),
            Self::AskReturned(result) => json(&result.reply) + result.error.as_ref().map_or(0, Failure::text_bytes),
            Self::ChildReturned(result) => json(&result.output) + result.error.as_ref().map_or(0, Failure::text_bytes),
            Self::RunCreated(_)
            | Self::RunAdmitted(_)
            | Self::RunContinued(_)
            | Self::RunCompleted(_)
            | Self::RunFailed(_)
            | Self::RunCancelling(_)
            | Self::RunCancelled(_)
            | Self::RunPaused(_)
            | Self::RunBlocked(_)
            | Self::RunResumed(_)
            | Self::RunUpgraded(_)
            | Self::RunForked(_)
            | Self::RunRetried(_)
            | Self::EntryWithdrawn(_)
            | Self::ThrottleLeft(_)
            | Self::ControlRequested(_)
            | Self::ControlObserved(_)
            | Self::WaitElapsed(_)
            | Self::TakeStarted(_)
            | Self::TakeEmpty(_)
            | Self::SleepStarted(_)
            | Self::SleepElapsed(_)
            | Self::EventReceived(_)
            | Self::OperationAbandoned(_)
            | Self::PatchMarked(_)
            | Self::OperationRefused(_)
            | Self::OperationReopened(_)
            | Self::ChildStarted(_)
            | Self::ChildAwaited(_)
            | Self::ChildEnded(_)
            | Self::CallAnswered(_)
            | Self::CancelSent(_)
            | Self::EventSent(_)
            | Self::HookCreated(_)
            | Self::HookClosed(_)
            | Self::AskSent(_)
            | Self::ReplyReceived(_)
            | Self::LinkCreated(_)
            | Self::StatusReported(_)
            | Self::ProgressReported(_)
            | Self::Log(_) => 0,
        };
        bytes as u64
    }
}

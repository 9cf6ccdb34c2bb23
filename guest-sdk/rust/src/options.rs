//! The options that steps and calls share.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Failure, Result, json};

/// What becomes of a step or a call that is out of attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnExhausted {
    /// The handler gets the last failure.
    Fail,
    /// The run is blocked, and a resume gives it as many attempts again.
    Block,
}

/// The options as the WIT names them.
#[derive(Default, Serialize)]
pub struct Options {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_exhausted: Option<OnExhausted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupt_on: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttle: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttle_key: Option<String>,
    /// Only a call has this option and the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat_ms: Option<u64>,
    /// Why the fingerprint could not be encoded. A builder cannot fail, so the operation does.
    #[serde(skip)]
    refusal: Option<Failure>,
}

impl Options {
    pub fn set_fingerprint(&mut self, arguments: &(impl Serialize + ?Sized)) {
        let encoded = json::encode("the fingerprint", arguments).and_then(|text| Ok(RawValue::from_string(text)?));
        self.refusal = encoded.as_ref().err().cloned();
        self.fingerprint = encoded.ok();
    }

    pub fn encode(&self) -> Result<Option<String>> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        Ok(Some(json::encode("the options", self)?).filter(|options| options != "{}"))
    }
}

/// Defines the builders of the shared options, for a type that has the field `options`. A trait would do the same, but
/// every handler would have to import it.
macro_rules! option_builders {
    () => {
        /// How many attempts there may be. By default 5. With 1 the work is done at most once, even across a crash.
        pub fn attempts(mut self, attempts: u32) -> Self {
            self.options.attempts = Some(attempts);
            self
        }

        /// The wait after the first failed attempt. By default a second.
        pub fn delay(mut self, delay: std::time::Duration) -> Self {
            self.options.delay_ms = Some($crate::context::millis(delay));
            self
        }

        /// How many times longer each later wait is, up to a day. By default 2.
        pub fn backoff(mut self, factor: f64) -> Self {
            self.options.backoff = Some(factor);
            self
        }

        /// The limit for one attempt. By default five minutes.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.timeout_ms = Some($crate::context::millis(timeout));
            self
        }

        /// By default [`OnExhausted::Fail`](crate::OnExhausted::Fail).
        pub fn on_exhausted(mut self, choice: $crate::OnExhausted) -> Self {
            self.options.on_exhausted = Some(choice);
            self
        }

        /// An unread event of this type fails the operation with `interrupted`, and stays in the mailbox.
        pub fn interrupt_on(mut self, event_type: impl Into<String>) -> Self {
            self.options.interrupt_on = Some(event_type.into());
            self
        }

        /// Each attempt waits for its turn at the throttle of this name. The wait uses no attempt and no timeout.
        pub fn throttle(mut self, name: impl Into<String>) -> Self {
            self.options.throttle = Some(name.into());
            self
        }

        /// The throttle's limit applies to each key separately, such as to each customer's id.
        pub fn throttle_key(mut self, key: impl ToString) -> Self {
            self.options.throttle_key = Some(key.to_string());
            self
        }

        /// What tells this operation from others of its name, such as its arguments. Replay compares it.
        pub fn fingerprint(mut self, arguments: &(impl serde::Serialize + ?Sized)) -> Self {
            self.options.set_fingerprint(arguments);
            self
        }
    };
}

pub(crate) use option_builders;

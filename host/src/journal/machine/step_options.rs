//! A step's options, and what follows from them: how many attempts it has, and the delay between two.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::call::Call;
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::limits::{OPTIONS_BYTES, check_name, check_throttle_name};
use crate::model::options::parse_options_of_any_size;
use crate::model::throttle::Throttling;
use crate::model::time::Timestamp;

const LONGEST_DELAY_MS: u64 = 24 * 60 * 60 * 1000;
/// The longest delay after a failure that asks for a retry at once.
const RETRY_AT_ONCE_MS: u64 = 1000;
/// A delay grows by up to this share, so that runs which failed together do not retry together.
const JITTER: f64 = 0.2;
/// A longer fingerprint is kept as its digest.
const FINGERPRINT_BYTES: usize = 256;

/// A step's options. `Fingerprint` is the type that the fingerprint is read into.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Policy<Fingerprint = ()> {
    attempts: u32,
    delay_ms: u64,
    backoff: f64,
    timeout_ms: u64,
    on_exhausted: OnExhausted,
    fingerprint: Option<Fingerprint>,
    interrupt_on: Option<String>,
    throttle: Option<String>,
    throttle_key: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnExhausted {
    Fail,
    Block,
}

impl<Fingerprint> Default for Policy<Fingerprint> {
    fn default() -> Self {
        Self {
            attempts: 5,
            delay_ms: 1000,
            backoff: 2.0,
            timeout_ms: 5 * 60 * 1000,
            on_exhausted: OnExhausted::Fail,
            fingerprint: None,
            interrupt_on: None,
            throttle: None,
            throttle_key: None,
        }
    }
}

impl<Fingerprint> Policy<Fingerprint> {
    fn split(self) -> (Policy, Option<Fingerprint>) {
        let Self {
            attempts,
            delay_ms,
            backoff,
            timeout_ms,
            on_exhausted,
            fingerprint,
            interrupt_on,
            throttle,
            throttle_key,
        } = self;
        (
            Policy {
                attempts,
                delay_ms,
                backoff,
                timeout_ms,
                on_exhausted,
                fingerprint: None,
                interrupt_on,
                throttle,
                throttle_key,
            },
            fingerprint,
        )
    }
}

#[derive(Debug)]
pub(super) struct PendingStep {
    policy: Policy,
    /// The attempts that count, an open one included.
    pub attempts: u32,
    /// How many of `attempts` came before the last resume, which renews the step's allowance.
    attempts_before_resume: u32,
    pub fingerprint: Option<String>,
    /// Whether the journal has the start of an attempt, and not its end.
    pub open: bool,
    /// Whether its attempts must run with no other open.
    pub alone: bool,
    pub due: Timestamp,
    /// Set if a worker makes the attempts. Those are never `open`, since no instance holds them.
    pub call: Option<Box<Call>>,
    throttling: Option<Box<Throttling>>,
    /// What its key derives from, if it made an attempt in the source of a retry.
    pub identity: Option<[u8; 16]>,
}

impl PendingStep {
    pub fn new(options: Option<&str>) -> Result<Self, Error> {
        // A step with options past the limit goes on only if release 1 has started it. Its fingerprint is then not
        // compared, since parsing it would take many times its size.
        let (mut policy, fingerprint) = if options.is_some_and(|text| text.len() > OPTIONS_BYTES) {
            (parse_options_of_any_size::<Policy<&RawValue>>(options)?.split().0, None)
        } else {
            parse_options_of_any_size::<Policy<serde_json::Value>>(options)?.split()
        };
        if policy.attempts == 0 || policy.timeout_ms == 0 || policy.backoff < 1.0 {
            let message = "invalid options: `attempts`, `timeout_ms` and `backoff` must each be at least 1";
            return Err(Error::new(Code::InvalidOption, message));
        }
        if let Some(event_type) = &policy.interrupt_on {
            check_name("the type in `interrupt_on`", event_type)?;
        }
        let throttling = match (policy.throttle.take(), policy.throttle_key.take()) {
            (Some(throttle), key) => {
                check_throttle_name(&throttle)?;
                key.iter().try_for_each(|key| check_name("the throttle's key", key))?;
                Some(Throttling { throttle, key }.into())
            }
            (None, Some(_)) => {
                return Err(Error::new(Code::InvalidOption, "invalid options: `throttle_key` needs a `throttle`"));
            }
            (None, None) => None,
        };
        let fingerprint = fingerprint.map(|mut value| {
            value.sort_all_objects();
            match value.to_string() {
                text if text.len() > FINGERPRINT_BYTES => format!("sha256:{}", hex::encode(Sha256::digest(text))),
                text => text,
            }
        });
        Ok(Self {
            policy,
            attempts: 0,
            attempts_before_resume: 0,
            fingerprint,
            open: false,
            alone: false,
            due: Timestamp::default(),
            call: None,
            throttling,
            identity: None,
        })
    }

    /// Makes a step that has failed due at once, with as many attempts as it had at first.
    pub fn reopen(&mut self) {
        self.renew_attempts();
        self.open = false;
        self.due = Timestamp::default();
    }

    pub fn interrupt_on(&self) -> Option<&str> {
        self.policy.interrupt_on.as_deref()
    }

    pub fn timeout_ms(&self) -> u64 {
        self.policy.timeout_ms
    }

    pub fn throttling(&self) -> Option<&Throttling> {
        self.throttling.as_deref()
    }

    pub fn is_at_most_once(&self) -> bool {
        self.policy.attempts == 1
    }

    pub fn is_out_of_attempts(&self) -> bool {
        self.attempts >= self.policy.attempts.saturating_add(self.attempts_before_resume)
    }

    pub fn blocks_when_exhausted(&self) -> bool {
        self.policy.on_exhausted == OnExhausted::Block
    }

    /// Gives the step as many more attempts as it had at first.
    pub fn renew_attempts(&mut self) {
        self.attempts_before_resume = self.attempts;
    }

    /// Returns the delay before the next attempt. `jitter` is a number from 0 to 1.
    pub fn delay_ms(&self, failure: &Failure, jitter: f64) -> u64 {
        let grown = self.policy.delay_ms as f64
            * self.policy.backoff.powf(f64::from(self.attempts.saturating_sub(self.attempts_before_resume + 1)));
        let backoff_ms = (grown * (1.0 + JITTER * jitter)) as u64;
        // A wait of zero, or a date that has passed, would use up all attempts at once.
        let delay_ms = match failure.retry_after_ms {
            None => backoff_ms,
            Some(0) => backoff_ms.min(RETRY_AT_ONCE_MS),
            Some(asked_ms) => asked_ms,
        };
        delay_ms.min(LONGEST_DELAY_MS)
    }
}

/// A number from 0 to 1 that differs between runs, steps and attempts.
pub(super) fn jitter(identity: [u8; 16], operation: Operation, attempt: u32) -> f64 {
    let run = u128::from_be_bytes(identity) as u64;
    SmallRng::seed_from_u64(run ^ (operation << 32) ^ u64::from(attempt)).random()
}

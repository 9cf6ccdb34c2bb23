//! The event that a send or an ask has for another run, and its options.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::parse_options;
use crate::model::error::{Code, Error};
use crate::model::facts::Usage;
use crate::model::json::Json;
use crate::model::limits::check_name;

#[derive(Clone, Debug, PartialEq)]
pub struct Outgoing {
    pub run: String,
    pub event_type: String,
    pub payload: Json,
    pub idempotency_key: Option<String>,
    pub start: Option<Box<Start>>,
    /// The size of the payload, and of the options if they start a run.
    pub(super) bytes: usize,
}

/// The run to create if there is none with the id.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub handler: String,
    #[serde(default)]
    pub input: Json,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub budget: Usage,
    pub concurrency_key: Option<String>,
    pub concurrency_limit: Option<u32>,
    pub priority: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    idempotency_key: Option<String>,
    start: Option<Box<Start>>,
    timeout_ms: Option<u64>,
}

impl Outgoing {
    /// Reads the arguments of an ask, and also returns its timeout.
    pub(super) fn of_ask(
        run: String,
        event_type: String,
        payload: &str,
        options: Option<String>,
    ) -> Result<(Self, Option<u64>), Error> {
        let options_bytes = options.as_ref().map_or(0, String::len);
        let Options { idempotency_key, start, timeout_ms } = parse_options(options)?;
        check_name("the run's id", &run)?;
        check_name("the event type", &event_type)?;
        idempotency_key.iter().try_for_each(|key| check_name("the idempotency key", key))?;
        let payload = Json::parse(payload)?;
        let bytes = payload.as_str().len() + start.as_ref().map_or(0, |_| options_bytes);
        Ok((Self { run, event_type, payload, idempotency_key, start, bytes }, timeout_ms))
    }

    pub(super) fn of_send(
        run: String,
        event_type: String,
        payload: &str,
        options: Option<String>,
    ) -> Result<Self, Error> {
        match Self::of_ask(run, event_type, payload, options)? {
            (event, None) => Ok(event),
            (_, Some(_)) => Err(Error::new(
                Code::InvalidOption,
                "invalid options: a send waits for nothing, so it takes no `timeout_ms`; use an ask",
            )),
        }
    }
}

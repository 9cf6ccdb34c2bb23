//! Actions: the operations that reach other runs or create a hook. The engine performs each, and a single entry is both
//! its start and its result.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::send::Outgoing;
use super::shape::{kind_of, operation_started_by};
use super::{Kind, Machine, Next, parse_options};
use crate::journal::entry::{Entry, OperationRefused};
use crate::journal::rules::Rules;
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::facts::Usage;
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::{MIB, OPTIONS_BYTES, RUN_HOOKS, check_name};
use crate::model::link;
use crate::model::time::Timestamp;

/// The most children that start in one commit.
const BATCH_CHILDREN: usize = 256;
const BATCH_BYTES: usize = 4 * MIB;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    StartChild(NewChild),
    /// Find out whether `run` is a child of this run, and whether it has ended. This is the first half of an await.
    FindChild {
        run: String,
    },
    CancelChild {
        run: String,
    },
    Send(Outgoing),
    /// Send the event, which has a key, and have its outcome brought to this run. This is the first half of an ask.
    Ask {
        event: Outgoing,
        deadline: Option<Timestamp>,
    },
    GetState {
        run: String,
    },
    CreateLink {
        run: String,
        ttl_ms: u64,
    },
    CreateHook {
        event_type: String,
        key_header: Option<String>,
        once: bool,
    },
}

/// An action, with the operation that asked for it.
#[derive(Debug, PartialEq)]
pub struct PendingAction {
    pub operation: Operation,
    pub name: String,
    pub action: Action,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewChild {
    #[serde(skip)]
    pub handler: String,
    #[serde(skip)]
    pub input: Json,
    #[serde(skip)]
    options_bytes: usize,
    pub id: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub detached: bool,
    pub budget: Usage,
    pub concurrency_key: Option<String>,
    pub concurrency_limit: Option<u32>,
    pub priority: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct HookOptions {
    key_header: Option<String>,
    once: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkOptions {
    ttl_ms: Option<u64>,
}

impl Action {
    pub(super) fn start_child(handler: String, input: &str, options: Option<String>) -> Result<Self, Error> {
        check_name("the handler's name", &handler)?;
        let input = Json::parse_named("the child's input", input)?;
        let options_bytes = options.as_ref().map_or(0, String::len);
        // The machine refuses a child whose options are too large, so those are never needed.
        let options = parse_options(options.filter(|_| options_bytes <= OPTIONS_BYTES))?;
        Ok(Self::StartChild(NewChild { handler, input, options_bytes, ..options }))
    }

    pub(super) fn cancel_child(run: String) -> Result<Self, Error> {
        check_name("the child's id", &run).map(|()| Self::CancelChild { run })
    }

    pub(super) fn get_state(run: String) -> Result<Self, Error> {
        check_name("the run's id", &run).map(|()| Self::GetState { run })
    }

    pub(super) fn create_link(run: String, options: Option<String>) -> Result<Self, Error> {
        check_name("the run's id", &run)?;
        let LinkOptions { ttl_ms } = parse_options(options)?;
        Ok(Self::CreateLink { run, ttl_ms: link::check_ttl(ttl_ms)? })
    }

    pub(super) fn create_hook(event_type: String, options: Option<String>) -> Result<Self, Error> {
        check_name("the event type", &event_type)?;
        let HookOptions { key_header, once } = parse_options(options)?;
        if let Some(name) = &key_header {
            check_name("`key_header`", name)?;
            http::HeaderName::try_from(name).map_err(|_| {
                Error::new(Code::InvalidOption, format!("`key_header` is {name:?}; give a header's name"))
            })?;
        }
        let key_header = key_header.map(|name| name.to_lowercase());
        Ok(Self::CreateHook { event_type, key_header, once: once.unwrap_or(false) })
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::StartChild(child) => child.input.as_str().len() + child.options_bytes,
            Self::Send(event) | Self::Ask { event, .. } => event.bytes,
            Self::GetState { .. }
            | Self::CreateLink { .. }
            | Self::FindChild { .. }
            | Self::CancelChild { .. }
            | Self::CreateHook { .. } => 0,
        }
    }
}

impl Machine {
    /// Asks for the first action. If that starts a child, the starts that directly follow it are included.
    pub(super) fn next_actions(&mut self) -> Option<Next> {
        self.refuse_hooks_past_limit();
        while self.actions.first().copied().is_some_and(|operation| self.refuse_rival_waits(operation)) {}
        let starts_child = |pending: &PendingAction| matches!(pending.action, Action::StartChild(_));
        let mut actions = self.actions.iter().map(|&operation| self.pending_action(operation));
        let mut batch = vec![actions.next()?];
        if starts_child(&batch[0]) {
            let mut bytes = 0;
            batch.extend(actions.take(BATCH_CHILDREN - 1).take_while(|pending| {
                bytes += pending.action.bytes();
                starts_child(pending) && bytes < BATCH_BYTES
            }));
        }
        Some(Next::Perform(batch))
    }

    fn refuse_hooks_past_limit(&mut self) {
        while self.hooks >= RUN_HOOKS
            && let Some(&operation) = self.actions.first()
            && let Kind::Action(action) = &self.pending[&operation].kind
            && let Action::CreateHook { once, .. } = **action
            && (once || self.rules >= Rules::V2)
        {
            let message = format!(
                "a run may have {RUN_HOOKS} hooks, and each lasts until the run ends; use one hook for many calls, \
                 and pass its URL on when continuing as new"
            );
            self.write_refusal(operation, Failure::permanent(code::RESOURCE_LIMIT, message));
        }
    }

    fn pending_action(&self, operation: Operation) -> PendingAction {
        let pending = &self.pending[&operation];
        let action = match &pending.kind {
            Kind::Action(action) => Action::clone(action),
            Kind::Await(wait) => Action::FindChild { run: wait.run.clone() },
            Kind::Ask(ask) => self.action_of_ask(operation, ask),
            Kind::Step(_) | Kind::Wait(_) | Kind::Take(_) | Kind::Sleep(_) | Kind::Publish(_) => {
                unreachable!("no other operation needs an action")
            }
        };
        PendingAction { operation, name: pending.name.clone(), action }
    }

    /// Returns the id for a child that was given none. It has the form of a step's key, and no step has the same
    /// operation number.
    pub fn child_id(&self, operation: Operation) -> String {
        self.key_of(operation)
    }

    /// Records the entry of an action that writes to no other run. An action that does is committed with those writes,
    /// and its entry is then passed to [`Self::deliver`].
    pub fn record(&mut self, entry: Entry) {
        let operation = operation_started_by(&entry).expect("the entry must be that of an action");
        self.assert_needs_action(operation);
        self.write(entry);
    }

    pub fn refuse(&mut self, operation: Operation, error: Failure) {
        self.assert_needs_action(operation);
        self.write_refusal(operation, error);
    }

    pub(super) fn write_refusal(&mut self, operation: Operation, error: Failure) {
        let pending = &self.pending[&operation];
        let name = pending.name.clone();
        let of = kind_of(&pending.kind).0;
        self.write(Entry::OperationRefused(OperationRefused { operation, name, of, error }));
    }

    pub(super) fn assert_needs_action(&self, operation: Operation) {
        assert!(self.actions.contains(&operation), "the machine is not waiting for an action of operation {operation}");
    }
}

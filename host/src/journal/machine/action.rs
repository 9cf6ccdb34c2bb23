//! Operations that reach other runs, or make a hook. The engine does each, and one entry is its start and its result.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::replay::kind_of;
use super::{Kind, Machine, Next, parse_options};
use crate::journal::entry::{Entry, OperationRefused};
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::facts::Usage;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::limits::{MIB, check_name};

/// How many children start in one commit.
const TOGETHER: usize = 256;
const TOGETHER_BYTES: usize = 4 * MIB;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    StartChild(NewChild),
    /// Find out whether that is a child, and whether it has ended.
    FindChild {
        run: String,
    },
    CancelChild {
        run: String,
    },
    Send {
        run: String,
        event_type: String,
        payload: Json,
    },
    CreateHook {
        event_type: String,
        key_header: Option<String>,
    },
}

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
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct HookOptions {
    key_header: Option<String>,
}

impl Action {
    pub(super) fn start_child(handler: String, input: &str, options: Option<String>) -> Result<Self, Error> {
        check_name("the handler's name", &handler)?;
        let (input, options_bytes) =
            (Json::parse_named("the child's input", input)?, options.as_ref().map_or(0, String::len));
        Ok(Self::StartChild(NewChild { handler, input, options_bytes, ..parse_options(options)? }))
    }

    pub(super) fn cancel_child(run: String) -> Result<Self, Error> {
        check_name("the child's id", &run).map(|()| Self::CancelChild { run })
    }

    pub(super) fn send(run: String, event_type: String, payload: &str) -> Result<Self, Error> {
        check_name("the run's id", &run)?;
        check_name("the event type", &event_type)?;
        Ok(Self::Send { run, event_type, payload: Json::parse(payload)? })
    }

    pub(super) fn create_hook(event_type: String, options: Option<String>) -> Result<Self, Error> {
        check_name("the event type", &event_type)?;
        let HookOptions { key_header } = parse_options(options)?;
        if let Some(name) = &key_header {
            check_name("`key_header`", name)?;
            http::HeaderName::try_from(name).map_err(|_| {
                Error::new(Code::InvalidOption, format!("`key_header` is {name:?}; give a header's name"))
            })?;
        }
        Ok(Self::CreateHook { event_type, key_header: key_header.map(|name| name.to_lowercase()) })
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::StartChild(child) => child.input.as_str().len() + child.options_bytes,
            Self::Send { payload, .. } => payload.as_str().len(),
            _ => 0,
        }
    }
}

impl Machine {
    /// The first action, and if that starts a child, those after it that do too.
    pub(super) fn next_actions(&self) -> Option<Next> {
        let mut tasks = self.actions.iter().map(|&operation| self.task(operation));
        let mut together = vec![tasks.next()?];
        let (starts, mut bytes) = (|task: &PendingAction| matches!(task.action, Action::StartChild(_)), 0);
        if starts(&together[0]) {
            together.extend(tasks.take(TOGETHER - 1).take_while(|task| {
                bytes += task.action.bytes();
                starts(task) && bytes < TOGETHER_BYTES
            }));
        }
        Some(Next::Perform(together))
    }

    fn task(&self, operation: Operation) -> PendingAction {
        let pending = &self.pending[&operation];
        let action = match &pending.kind {
            Kind::Action(action) => Action::clone(action),
            Kind::Await(wait) => Action::FindChild { run: wait.run.clone() },
            _ => unreachable!("no other operation has an action"),
        };
        PendingAction { operation, name: pending.name.clone(), action }
    }

    /// The id of a child that was given none. No step has this key, since none has this number.
    pub fn child_id(&self, operation: Operation) -> String {
        self.key_of(operation)
    }

    /// Ends an action that changes no other run. One that does is committed with that, and passed to [`Self::deliver`].
    pub fn record(&mut self, entry: Entry) {
        self.write(entry);
    }

    pub fn refuse(&mut self, operation: Operation, error: Failure) {
        let pending = &self.pending[&operation];
        let (name, of) = (pending.name.clone(), kind_of(&pending.kind).0);
        self.write(Entry::OperationRefused(OperationRefused { operation, name, of, error }));
    }
}

//! Hooks for one use. The first wait for such a hook's type to end closes it, and no later wait gets its event.
//!
//! This follows the entries, since replay may make the handler's calls at other points between them. Only a wait that is
//! abandoned before it has started has no entry.

use std::collections::BTreeMap;

use super::{Action, Kind, Machine};
use crate::journal::entry::{Entry, HookClosed, OperationAbandoned, Settled};
use crate::model::Operation;
use crate::model::error::{Code, Error};

#[derive(Debug, Default)]
pub(super) struct OnceHooks {
    /// The type of each wait that has started and not ended.
    waits: BTreeMap<Operation, String>,
    /// The hooks that are closed, and lack their entry, each with its type.
    closing: BTreeMap<Operation, String>,
}

impl Machine {
    pub(super) fn follow_once_hooks(&mut self, entry: &Entry) {
        if let Entry::WaitStarted(wait) = entry {
            self.once.waits.insert(wait.operation, wait.event_type.clone());
        } else if let Entry::WaitElapsed(Settled { operation, .. })
        | Entry::EventConsumed(Settled { operation, .. })
        | Entry::OperationAbandoned(OperationAbandoned { operation, .. }) = entry
        {
            if let Some(event_type) = self.once.waits.remove(operation) {
                self.close_once_hooks(&event_type);
            }
        } else if let Entry::RunCancelling(_) = entry {
            for event_type in std::mem::take(&mut self.once.waits).into_values() {
                self.close_once_hooks(&event_type);
            }
        } else if let Entry::HookCreated(hook) = entry
            && hook.once
        {
            self.mailbox.add_once_hook(&hook.event_type, hook.operation);
        } else if let Entry::HookClosed(closed) = entry {
            // A retry may have withdrawn the end of the wait.
            self.close_once_hooks(&closed.event_type);
            self.once.closing.remove(&closed.hook);
        }
    }

    /// Refuses a wait or a hook that would leave two waits open beside a hook for one use, and returns whether it has.
    /// An event goes to the first wait of its type, so the link for one approval could grant the other.
    pub(super) fn refuse_rival_waits(&mut self, operation: Operation) -> bool {
        let pending = &self.pending[&operation];
        let event_type = if let Kind::Wait(wait) = &pending.kind
            && pending.started.is_none()
            && self.mailbox.once_hooks().contains_key(&wait.event_type)
            && self.mailbox.count_waits(&wait.event_type) > 0
        {
            &wait.event_type
        } else if let Kind::Action(action) = &pending.kind
            && let Action::CreateHook { event_type, once: true, .. } = &**action
            && self.mailbox.count_waits(event_type) > 1
        {
            event_type
        } else {
            return false;
        };
        let message = format!(
            "two waits for {event_type:?} would be open beside a hook for one use, and either could get its event; give each \
             approval an event type of its own, and abandon the loser of a race with the SDK's `race`"
        );
        self.write_refusal(operation, Error::new(Code::InvalidOption, message).into());
        true
    }

    pub(super) fn close_once_hooks(&mut self, event_type: &str) {
        let hooks = self.mailbox.take_once_hooks(event_type);
        self.once.closing.extend(hooks.into_iter().map(|hook| (hook, event_type.to_owned())));
    }

    /// Call this before any further wait starts, so that the store never shows that wait beside a hook that is open.
    pub(super) fn write_closed_hooks(&mut self) {
        while let Some((hook, event_type)) = self.once.closing.pop_first() {
            self.write(Entry::HookClosed(HookClosed { hook, event_type }));
        }
    }
}

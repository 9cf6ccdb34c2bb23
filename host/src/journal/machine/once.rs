//! Hooks for one use. The first wait for such a hook's type to end closes it, and no later wait gets its event.
//!
//! This follows the entries and not the handler's calls, since replay may make those calls at other points between them.

use std::collections::BTreeMap;

use super::Machine;
use crate::journal::entry::{Entry, HookClosed, OperationAbandoned, Settled};
use crate::model::Operation;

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

    fn close_once_hooks(&mut self, event_type: &str) {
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

//! Awaiting children. A child's outcome races with other results by its position in the journal, as an event does.
//! Unlike an event, it can be awaited more than once.

use std::collections::BTreeSet;

use super::mailbox::{Ready, TieBreak};
use super::{Kind, Machine};
use crate::journal::entry::{Addressed, Entry};
use crate::model::Operation;
use crate::model::error::Error;
use crate::model::limits::check_name;
use crate::model::rows::ChildRow;

#[derive(Debug)]
pub(super) struct PendingAwait {
    pub run: String,
    ready: Option<Ready>,
}

impl PendingAwait {
    pub fn new(run: String) -> Result<Self, Error> {
        check_name("the child's id", &run).map(|()| Self { run, ready: None })
    }
}

#[derive(Debug, Default)]
pub(super) struct Awaits {
    /// The awaits whose child has not ended, by the child's id.
    open: BTreeSet<(String, Operation)>,
    ready: BTreeSet<(Ready, Operation)>,
}

impl Awaits {
    pub fn leave(&mut self, operation: Operation, wait: &PendingAwait) {
        self.open.remove(&(wait.run.clone(), operation));
        if let Some(ready) = wait.ready {
            self.ready.remove(&(ready, operation));
        }
    }

    pub fn first(&self) -> Option<(Ready, Operation)> {
        self.ready.first().copied()
    }
}

impl Machine {
    /// Answers [`super::Action::FindChild`].
    pub fn await_child(&mut self, operation: Operation, child: &ChildRow) {
        self.assert_needs_action(operation);
        self.actions.remove(&operation);
        self.awaits.open.insert((child.id.clone(), operation));
        let pending = &self.pending[&operation];
        if pending.started.is_none() {
            self.write(Entry::ChildAwaited(Addressed { operation, name: pending.name.clone(), run: child.id.clone() }));
        }
        self.notice_child(child);
    }

    pub fn awaits_a_child(&self) -> bool {
        !self.awaits.open.is_empty()
    }

    /// Tells the machine the current state of a child. If the child has ended, its awaits become ready.
    pub fn notice_child(&mut self, ChildRow { id, ended, .. }: &ChildRow) {
        let Some((seq, at)) = *ended else { return };
        self.advance(at);
        let ready = Ready(at, TieBreak::Event(seq));
        for (_, operation) in self.awaits.open.extract_if((id.clone(), 0)..(id.clone(), Operation::MAX), |_| true) {
            if let Some(Kind::Await(wait)) = self.pending.get_mut(&operation).map(|pending| &mut pending.kind) {
                wait.ready = Some(ready);
                self.awaits.ready.insert((ready, operation));
            }
        }
    }
}

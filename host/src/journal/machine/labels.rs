//! The labels that handler code sets.
//!
//! A call changes only the machine's memory. When a turn ends, the machine writes the difference between the labels that
//! the handler has asked for and those in the store. So replay finds nothing to write, and no number of calls can
//! exceed two entries for each label that a run may have. After an upgrade, the labels become those of the new code.

use std::collections::BTreeMap;

use super::Machine;
use crate::journal::entry::{Entry, LabelSet};
use crate::journal::rules::Rules;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::limits::{LABELS, check_label_name, check_name};

#[derive(Debug)]
pub(super) struct Labels {
    /// The labels at the start of replay, as the handler's calls have changed them. A refusal depends on nothing else, so
    /// replay repeats it.
    wanted: BTreeMap<String, String>,
    stored: BTreeMap<String, String>,
    /// Stored labels that the journal does not explain, since release 1 left them out of `run.continued`. They stay until
    /// the handler names them.
    unexplained: BTreeMap<String, String>,
    /// The turn of the latest `label.set`. Replay may use up the journal before the handler has reached that turn.
    written_turn: u64,
    may_differ: bool,
}

impl Labels {
    pub fn new(at_start: &BTreeMap<String, String>) -> Self {
        Self {
            wanted: at_start.clone(),
            stored: at_start.clone(),
            unexplained: BTreeMap::new(),
            written_turn: 0,
            may_differ: false,
        }
    }

    pub fn stored(&self) -> &BTreeMap<String, String> {
        &self.stored
    }

    pub fn apply(&mut self, entry: &LabelSet) {
        entry.apply_to(&mut self.stored);
        self.unexplained.remove(&entry.name);
        self.written_turn = entry.turn;
        self.may_differ = true;
    }

    pub fn forget_turns_after(&mut self, turn: u64) {
        self.written_turn = self.written_turn.min(turn);
    }

    fn set(&mut self, name: String, value: Option<String>) -> Result<(), Error> {
        check_label_name(&name)?;
        if let Some(value) = &value {
            check_name("a label's value", value)?;
            if self.wanted.len() >= LABELS && !self.wanted.contains_key(&name) {
                let message = format!("the label {name:?} would exceed the limit of {LABELS} labels; remove one first");
                let count = self.wanted.len() as u64 + 1;
                return Err(Error::new(Code::InvalidOption, message).with_sizes(LABELS as u64, count));
            }
        }
        self.unexplained.remove(&name);
        match value {
            Some(value) => self.wanted.insert(name, value),
            None => self.wanted.remove(&name),
        };
        self.may_differ = true;
        Ok(())
    }

    /// Removals come first, so that a fork from between two of these entries is within the limit too.
    fn differences(&self, turn: u64) -> Vec<LabelSet> {
        let is_kept = |name: &String| self.wanted.contains_key(name) || self.unexplained.contains_key(name);
        let removed = self.stored.keys().filter(|name| !is_kept(name)).map(|name| (name, None));
        let changed = self.wanted.iter().filter(|&(name, value)| self.stored.get(name) != Some(value));
        removed
            .chain(changed.map(|(name, value)| (name, Some(value.clone()))))
            .map(|(name, value)| LabelSet { name: name.clone(), value, turn })
            .collect()
    }
}

impl Machine {
    /// Tells the machine the labels that are in the store. Call it before replay begins.
    pub fn learn_labels(&mut self, stored: &BTreeMap<String, String>) {
        let labels = &mut self.labels;
        labels.stored = stored.clone();
        labels.unexplained = stored.clone();
        labels.unexplained.retain(|name, _| !labels.wanted.contains_key(name));
    }

    /// Sets a label, or with no value removes it.
    pub fn set_label(&mut self, name: String, value: Option<String>) -> Result<(), Failure> {
        // Replay skips bodies, so it could not count their labels towards the limit.
        if self.in_body() {
            let message = "a label cannot be set inside a step body; return its value, and set it in handler code";
            return Err(Failure::permanent(code::IN_BODY, message));
        }
        self.labels.set(name, value).map_err(|refusal| self.refuse_call(refusal.into(), Rules::V2))
    }

    /// Writes the labels of the handler's turn, unless the journal has those of a later turn.
    pub(super) fn write_labels(&mut self) {
        if self.replaying.is_none() && self.logs.turn >= self.labels.written_turn {
            self.write_last_labels();
        }
    }

    /// Writes the labels of a handler that has no further turn.
    pub(super) fn write_last_labels(&mut self) {
        if self.labels.may_differ {
            for entry in self.labels.differences(self.logs.turn) {
                self.write(Entry::LabelSet(entry));
            }
            self.labels.may_differ = false;
        }
    }
}

//! The state that handler code publishes. As with [labels](super::labels), a call changes only the machine's memory, and
//! the end of a turn writes what differs from the store.

use std::collections::{BTreeMap, BTreeSet};

use super::Machine;
use crate::journal::entry::{Entry, StateSet};
use crate::journal::rules::Rules;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::json::{Json, USE_A_BLOB};
use crate::model::limits::{PAYLOAD_BYTES, STATE_KEYS, STATE_VALUE_BYTES, check_name};

#[derive(Debug)]
pub(super) struct State {
    /// The state at the start of replay, as the handler's calls have changed it. A refusal depends on nothing else.
    wanted: BTreeMap<String, Json>,
    /// The size of `wanted` as a JSON object, which a reader gets as one payload.
    bytes: usize,
    stored: BTreeMap<String, Json>,
    /// The keys at which the two may differ.
    touched: BTreeSet<String>,
    /// The turn of the latest `state.set`. Replay may use up the journal before the handler has reached that turn.
    written_turn: u64,
}

/// What a key and its value add to a JSON object, with their colon and comma.
fn size(key: &str, value: &Json) -> usize {
    Json::of(&key).as_str().len() + value.as_str().len() + 2
}

impl State {
    pub fn new(at_start: &BTreeMap<String, Json>) -> Self {
        Self {
            wanted: at_start.clone(),
            bytes: 1 + at_start.iter().map(|(key, value)| size(key, value)).sum::<usize>(),
            stored: at_start.clone(),
            touched: BTreeSet::new(),
            written_turn: 0,
        }
    }

    pub fn stored(&self) -> &BTreeMap<String, Json> {
        &self.stored
    }

    pub fn apply(&mut self, entry: &StateSet) {
        entry.apply_to(&mut self.stored);
        self.touch(entry.key.clone());
        self.written_turn = entry.turn;
    }

    pub fn forget_turns_after(&mut self, turn: u64) {
        self.written_turn = self.written_turn.min(turn);
    }

    /// A key that is set and removed again leaves nothing behind, so no number of calls makes `touched` grow.
    fn touch(&mut self, key: String) {
        if self.wanted.contains_key(&key) || self.stored.contains_key(&key) {
            self.touched.insert(key);
        } else {
            self.touched.remove(&key);
        }
    }

    fn set(&mut self, key: String, text: Option<&str>) -> Result<(), Error> {
        check_name("a key of the state", &key)?;
        let value = text.map(|text| parse_value(&key, text)).transpose()?.filter(|value| value.as_str() != "null");
        let size_of = |value: Option<&Json>| value.map_or(0, |value| size(&key, value));
        let bytes = self.bytes + size_of(value.as_ref()) - size_of(self.wanted.get(&key));
        if bytes > PAYLOAD_BYTES {
            let what = format!("with {key:?}, the run's state");
            return Err(Error::too_large(&what, PAYLOAD_BYTES, bytes, "remove other keys, or use blobs"));
        }
        if value.is_some() && self.wanted.len() >= STATE_KEYS && !self.wanted.contains_key(&key) {
            let message = format!("the key {key:?} would exceed the limit of {STATE_KEYS} keys; remove one first");
            return Err(Error::new(Code::InvalidOption, message).with_sizes(STATE_KEYS as u64, STATE_KEYS as u64 + 1));
        }
        self.bytes = bytes;
        match value {
            Some(value) => self.wanted.insert(key.clone(), value),
            None => self.wanted.remove(&key),
        };
        self.touch(key);
        Ok(())
    }

    /// Values that shrink come first, so that a fork from between two of these entries is within the limits too.
    fn take_differences(&mut self, turn: u64) -> Vec<StateSet> {
        let length = |value: Option<&Json>| value.map(|value| value.as_str().len());
        let mut keys = Vec::from_iter(std::mem::take(&mut self.touched));
        keys.retain(|key| self.wanted.get(key) != self.stored.get(key));
        keys.sort_by_key(|key| length(self.wanted.get(key)) > length(self.stored.get(key)));
        keys.into_iter().map(|key| StateSet { value: self.wanted.get(&key).cloned(), key, turn }).collect()
    }
}

fn parse_value(key: &str, text: &str) -> Result<Json, Error> {
    let what = format!("the state's value for {key:?}");
    if text.len() > STATE_VALUE_BYTES {
        return Err(Error::too_large(&what, STATE_VALUE_BYTES, text.len(), USE_A_BLOB));
    }
    let value = Json::parse_named(&what, text)?;
    // A reader gets it one level deeper, inside the object.
    Json::of(&[&value]).check(&what).map(|()| value)
}

impl Machine {
    /// Sets a key of the state, or with no value removes it.
    pub fn set_state(&mut self, key: String, value: Option<&str>) -> Result<(), Failure> {
        // Replay skips bodies, so it would undo their changes.
        if self.in_body() {
            let message = "state cannot be set inside a step body; return the value, and set it in handler code";
            return Err(Failure::permanent(code::IN_BODY, message));
        }
        self.state.set(key, value).map_err(|refusal| self.refuse_call(refusal.into(), Rules::V1))
    }

    /// Writes what the handler has published so far: its state, and then its answers, so that whoever has an answer can
    /// read the state behind it. It does nothing in replay.
    pub fn write_state_and_answers(&mut self) {
        if self.is_replay_over() && !self.in_body() {
            if self.logs.turn >= self.state.written_turn {
                self.write_state();
            }
            self.write_answers();
        }
    }

    pub(super) fn write_state(&mut self) {
        for entry in self.state.take_differences(self.logs.turn) {
            self.write(Entry::StateSet(entry));
        }
        self.state.touched.clear();
    }
}

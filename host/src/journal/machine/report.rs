//! Status, progress, usage and chunks: silent on replay, and bounded.
//!
//! The reports of one turn are written together, when the handler next calls `next`. So replay need only know the last
//! turn whose reports were written. A body's reports are written at once.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Machine, parse_options};
use crate::journal::entry::{Entry, ProgressReported, StatusReported, UsageReported};
use crate::journal::rules::Rules;
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::facts::{self, Progress, Usage, check_amount};
use crate::model::json::Json;
use crate::model::limits::{CHUNK_BYTES, METRICS, check_name, cut};
use crate::model::time::Timestamp;
use crate::model::work::{Chunk, Report};

/// After this many reports in a turn or a wave, only the latest status and progress are kept.
const BURST: usize = 100;
/// How often a wave that is past its burst writes its latest status and progress, and the sums of its usage.
const INTERVAL_MS: u64 = 250;

#[derive(Debug, Default)]
pub(super) struct Reports {
    /// The run's total usage, without `held_usage`.
    usage: Usage,
    held: Vec<Entry>,
    held_usage: BTreeMap<(String, Option<Operation>), f64>,
    count: usize,
    dropped: u64,
    written_at: Timestamp,
    /// The last turn whose reports replay has found.
    replayed_turn: Option<u64>,
    /// How many chunks each open body has emitted.
    chunks: BTreeMap<Operation, u64>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct BodyOptions {
    operation: Option<Operation>,
}

impl Reports {
    /// Drops whatever is still held, since an earlier execution has already written it.
    pub fn next_turn(&mut self) {
        self.held.clear();
        self.held_usage.clear();
        self.count = 0;
        self.dropped = 0;
    }

    pub fn next_wave(&mut self) {
        self.chunks.clear();
        self.count = 0;
    }

    fn hold(&mut self, entry: Entry) {
        let is_alike = |held: &Entry| held.kind() == entry.kind();
        if self.count > BURST
            && let Some(stale) = self.held.iter().rposition(is_alike)
        {
            self.held.remove(stale);
            self.dropped += 1;
        }
        self.held.push(entry);
    }
}

impl Machine {
    /// Tells the machine the usage that is in the store. Replay does not sum usage, and children add to it from
    /// outside.
    pub fn learn_usage(&mut self, stored: &Usage) {
        for (metric, &amount) in stored {
            let sum = self.reports.usage.entry(metric.clone()).or_default();
            *sum = sum.max(amount);
        }
    }

    pub(super) fn usage(&self) -> &Usage {
        &self.reports.usage
    }

    /// Takes a status, progress or usage report. A refusal depends on nothing but the call, so replay repeats it.
    pub fn report(&mut self, report: Report) -> Result<(), Error> {
        self.hold_report(report).inspect_err(|refusal| drop(self.refuse_call(refusal.clone().into(), Rules::V2)))
    }

    fn hold_report(&mut self, report: Report) -> Result<(), Error> {
        let turn = (!self.in_wave()).then_some(self.logs.turn);
        self.reports.count += 1;
        match report {
            Report::Status(message) => {
                self.reports.hold(Entry::StatusReported(StatusReported { message: cut(message), turn }))
            }
            Report::Progress(progress) => {
                check_progress(&progress)?;
                self.reports.hold(Entry::ProgressReported(ProgressReported { progress, turn }));
            }
            Report::Usage { metric, amount, options } => {
                check_amount(&metric, amount)?;
                let operation = self.body(options)?;
                let held = &mut self.reports.held_usage;
                let mut key = (metric, operation);
                if held.len() >= METRICS && !held.contains_key(&key) && !self.reports.usage.contains_key(&key.0) {
                    key.0 = facts::OTHER_METRICS.into();
                }
                *held.entry(key).or_default() += amount;
            }
        }
        let is_due = self.reports.count <= BURST || self.reports.written_at.plus_millis(INTERVAL_MS) <= self.now;
        if self.in_wave() && is_due {
            self.write_held_reports();
        }
        Ok(())
    }

    pub fn chunk(&mut self, text: &str, options: Option<String>) -> Result<Chunk, Error> {
        if text.len() > CHUNK_BYTES {
            return Err(Error::too_large("the chunk", CHUNK_BYTES, text.len(), "emit it in pieces"));
        }
        let chunk = Json::parse_named("the chunk", text)?;
        let operation = self.body(options)?.ok_or_else(|| {
            Error::new(Code::InvalidOption, "only a step's body can emit; if several are open, give its `operation`")
        })?;
        let position = *self.reports.chunks.entry(operation).and_modify(|position| *position += 1).or_default();
        let name = self.pending[&operation].name.clone();
        let attempt = self.step(operation).attempts;
        Ok(Chunk { operation, name, attempt, position, chunk })
    }

    /// Returns the open body that the options name. If they name none, it returns the only open body.
    fn body(&self, options: Option<String>) -> Result<Option<Operation>, Error> {
        Ok(match parse_options::<BodyOptions>(options)?.operation {
            Some(named) => Some(named).filter(|named| self.wave.contains_key(named)),
            None => self.wave.keys().next().copied().filter(|_| self.wave.len() == 1),
        })
    }

    /// Returns when to call [`Self::write_held_reports`], if a body has reports that are held back.
    pub fn reports_due(&self) -> Option<Timestamp> {
        let is_holding = !self.reports.held.is_empty() || !self.reports.held_usage.is_empty();
        (is_holding && self.in_wave()).then(|| self.reports.written_at.plus_millis(INTERVAL_MS))
    }

    pub(super) fn write_reports(&mut self) {
        if self.replaying.is_some() || (!self.in_wave() && self.reports.replayed_turn >= Some(self.logs.turn)) {
            return self.reports.next_turn();
        }
        self.write_held_reports();
        if let dropped @ 1.. = std::mem::take(&mut self.reports.dropped) {
            self.warn(format!("{dropped} reports were dropped for later ones, since there were more than {BURST}"));
        }
    }

    pub fn write_held_reports(&mut self) {
        self.reports.written_at = self.now;
        for entry in std::mem::take(&mut self.reports.held) {
            if !self.logs.is_full() {
                self.write(entry);
            }
        }
        let turn = (!self.in_wave()).then_some(self.logs.turn);
        for ((metric, operation), amount) in std::mem::take(&mut self.reports.held_usage) {
            let sums = &mut self.reports.usage;
            let metric = facts::within_limit(sums, metric);
            facts::add(sums, &metric, amount);
            self.write(Entry::UsageReported(UsageReported { metric, amount, operation, turn }));
        }
    }

    /// `text` is the part of the report that counts towards the run's limit on logs.
    pub(super) fn apply_report(&mut self, text: Option<&str>, turn: Option<u64>) {
        if let Some(text) = text {
            self.logs.charge(text);
        }
        if self.replaying.is_some() {
            self.reports.replayed_turn = self.reports.replayed_turn.max(turn);
        }
    }
}

fn check_progress(Progress { stage, current, total }: &Progress) -> Result<(), Error> {
    check_name("the stage", stage)?;
    match current.zip(*total) {
        Some((current, total)) if current > total => {
            let message = format!("progress is {current} of {total}; `current` must not be above `total`");
            Err(Error::new(Code::InvalidOption, message))
        }
        _ => Ok(()),
    }
}

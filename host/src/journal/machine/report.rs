//! Status, progress and usage: silent on replay, and bounded.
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
use crate::model::limits::{METRICS, check_name, cut};
use crate::model::time::Timestamp;
use crate::model::work::Report;

/// After this many reports in a turn, or from bodies between two results, only the latest status and progress are kept.
const BURST: usize = 100;
/// How often bodies that are past their burst write their latest status and progress, and the sums of their usage.
const INTERVAL_MS: u64 = 250;

#[derive(Debug, Default)]
pub(super) struct Reports {
    /// The run's total usage, without what is held.
    usage: Usage,
    handler: Held,
    bodies: Held,
    /// When the reports of bodies were last written.
    written_at: Timestamp,
    /// The last turn whose reports replay has found.
    replayed_turn: Option<u64>,
}

/// One side's reports that are not written yet.
#[derive(Debug, Default)]
struct Held {
    entries: Vec<Entry>,
    usage: BTreeMap<(String, Option<Operation>), f64>,
    count: usize,
    dropped: u64,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct BodyOptions {
    operation: Option<Operation>,
}

impl Reports {
    /// Drops whatever is still held, since an earlier execution has already written it.
    pub fn next_turn(&mut self) {
        self.handler = Held::default();
    }

    pub fn forget_turns_after(&mut self, turn: u64) {
        self.replayed_turn = self.replayed_turn.min(Some(turn));
    }

    pub fn renew_burst_of_bodies(&mut self) {
        self.bodies.count = 0;
    }

    /// `turn` is that of handler code, or `None` for bodies.
    fn held(&mut self, turn: Option<u64>) -> &mut Held {
        if turn.is_some() { &mut self.handler } else { &mut self.bodies }
    }
}

impl Held {
    fn hold(&mut self, entry: Entry) {
        let is_alike = |held: &Entry| held.kind() == entry.kind();
        if self.count > BURST
            && let Some(stale) = self.entries.iter().rposition(is_alike)
        {
            self.entries.remove(stale);
            self.dropped += 1;
        }
        self.entries.push(entry);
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
        let turn = (!self.in_body()).then_some(self.logs.turn);
        self.reports.held(turn).count += 1;
        match report {
            Report::Status(message) => {
                self.reports.held(turn).hold(Entry::StatusReported(StatusReported { message: cut(message), turn }))
            }
            Report::Progress(progress) => {
                check_progress(&progress)?;
                self.reports.held(turn).hold(Entry::ProgressReported(ProgressReported { progress, turn }));
            }
            Report::Usage { metric, amount, options } => {
                check_amount(&metric, amount)?;
                let operation = self.body(options)?;
                let is_known = self.reports.usage.contains_key(&metric);
                let held = &mut self.reports.held(turn).usage;
                let mut key = (metric, operation);
                if held.len() >= METRICS && !held.contains_key(&key) && !is_known {
                    key.0 = facts::OTHER_METRICS.into();
                }
                *held.entry(key).or_default() += amount;
            }
        }
        let is_due = self.reports.bodies.count <= BURST || self.reports.written_at.plus_millis(INTERVAL_MS) <= self.now;
        if self.in_body() && is_due {
            self.write_held_reports();
        }
        Ok(())
    }

    /// Returns the open body that the options name. If they name none, it returns the one that is running.
    pub(super) fn body(&self, options: Option<String>) -> Result<Option<Operation>, Error> {
        Ok(match parse_options::<BodyOptions>(options)?.operation {
            Some(named) => Some(named).filter(|&named| self.in_body() && self.open.contains(named)),
            None => self.running_step(),
        })
    }

    /// Returns when to call [`Self::write_held_reports`], if a body has reports that are held back.
    pub fn reports_due(&self) -> Option<Timestamp> {
        let Held { entries, usage, .. } = &self.reports.bodies;
        let is_holding = !entries.is_empty() || !usage.is_empty();
        (is_holding && self.has_open_attempts() && !self.is_deciding())
            .then(|| self.reports.written_at.plus_millis(INTERVAL_MS))
    }

    /// Writes the reports of the handler's turn.
    pub(super) fn write_reports(&mut self) {
        // Clean-up may go on after the last attempt has ended.
        if !self.has_open_attempts() {
            self.write_reports_of_bodies();
        }
        self.write_labels();
        if self.replaying.is_some() || self.reports.replayed_turn >= Some(self.logs.turn) {
            return self.reports.next_turn();
        }
        self.write_held(Some(self.logs.turn));
        self.warn_of_dropped_reports(Some(self.logs.turn));
    }

    pub(super) fn write_reports_of_bodies(&mut self) {
        self.write_held_reports();
        self.warn_of_dropped_reports(None);
    }

    /// Writes the reports that bodies have made.
    pub fn write_held_reports(&mut self) {
        self.reports.written_at = self.now;
        self.write_held(None);
    }

    fn write_held(&mut self, turn: Option<u64>) {
        for entry in std::mem::take(&mut self.reports.held(turn).entries) {
            if !self.logs.is_full() {
                self.write(entry);
            }
        }
        for ((metric, operation), amount) in std::mem::take(&mut self.reports.held(turn).usage) {
            let sums = &mut self.reports.usage;
            let metric = facts::within_limit(sums, metric);
            facts::add(sums, &metric, amount);
            self.write(Entry::UsageReported(UsageReported { metric, amount, operation, turn }));
        }
    }

    fn warn_of_dropped_reports(&mut self, turn: Option<u64>) {
        if let dropped @ 1.. = std::mem::take(&mut self.reports.held(turn).dropped) {
            self.warn(format!("{dropped} reports were dropped for later ones, since there were more than {BURST}"));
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

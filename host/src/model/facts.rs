//! The latest values that a run's entries have set. They are stored beside its row, so that no reader needs the
//! journal.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Operation;
use super::error::{Code, Error};
use super::limits::{METRICS, check_name};
use super::time::Timestamp;

/// An amount for each metric.
pub type Usage = BTreeMap<String, f64>;

/// Each field is stored by itself, under its name, so that two writers never undo each other.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// A pause is requested, and not yet observed.
    pub pausing: bool,
    /// Why the run is paused, or about to be.
    pub pause_reason: Option<String>,
    pub cancel: Option<CancelRequest>,
    pub cancel_observed: bool,
    /// When clean-up must be over. It is set when the handler learns of the cancel.
    pub cancel_by: Option<Timestamp>,
    pub cleaned_up: Option<bool>,
    pub budget: Usage,
    pub message: Option<String>,
    pub progress: Option<Progress>,
    /// How many hosts have died while executing the run, since it last advanced. No entry sets this fact.
    pub deaths: u32,
    /// It is set once the run has stored a chunk, and includes each unfinished step that has. So a new owner knows whose
    /// text a crash has cut short, and reads no chunk. No entry sets this fact.
    pub streamed: Option<BTreeSet<Operation>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CancelRequest {
    pub reason: Option<String>,
    pub grace_ms: Option<u64>,
}

/// How far a run has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Progress {
    pub stage: String,
    #[schema(required)]
    pub current: Option<u64>,
    #[schema(required)]
    pub total: Option<u64>,
}

pub const OTHER_METRICS: &str = "other";
/// The largest amount in one report. The bound keeps every sum finite.
const MAX_AMOUNT: f64 = 1e18;

pub fn check_amount(metric: &str, amount: f64) -> Result<(), Error> {
    check_name("a metric's name", metric)?;
    if !(0.0..=MAX_AMOUNT).contains(&amount) {
        let message = format!("the amount of {metric:?} is {amount}; give a number from 0 to {MAX_AMOUNT:e}");
        return Err(Error::new(Code::InvalidOption, message));
    }
    Ok(())
}

pub fn check_budget(budget: &Usage) -> Result<(), Error> {
    if budget.len() > METRICS {
        let message = format!("the budget has {} metrics, and the limit is {METRICS}; give fewer", budget.len());
        return Err(Error::new(Code::InvalidOption, message).with_sizes(METRICS as u64, budget.len() as u64));
    }
    budget.iter().try_for_each(|(metric, &amount)| check_amount(metric, amount))
}

pub fn add(sums: &mut Usage, metric: &str, amount: f64) {
    *sums.entry(metric.into()).or_default() += amount;
}

pub fn add_all(sums: &mut Usage, more: &Usage) {
    for (metric, &amount) in more {
        add(sums, metric, amount);
    }
}

/// Returns the name under which to add a metric to `sums`. Usage is never dropped, so the metrics past the limit share
/// one name.
pub fn within_limit(sums: &Usage, metric: String) -> String {
    if sums.len() < METRICS || sums.contains_key(&metric) { metric } else { OTHER_METRICS.into() }
}

/// Returns each metric that is over its budget, with its usage and that budget.
pub fn over_budget<'a>(usage: &'a Usage, budget: &'a Usage) -> impl Iterator<Item = (&'a String, f64, f64)> {
    budget.iter().filter_map(|(metric, &most)| Some((metric, *usage.get(metric).filter(|&&used| used > most)?, most)))
}

/// Describes the first metric that is over its budget, if any is.
pub fn overspent(usage: &Usage, budget: &Usage) -> Option<String> {
    let (metric, used, most) = over_budget(usage, budget).next()?;
    Some(format!("it has used {used} of {metric:?}, and its budget is {most}"))
}

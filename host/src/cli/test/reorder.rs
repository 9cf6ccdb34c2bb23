//! Runs a scenario with its replies in other orders, and describes an order that breaks its expectations.

use std::sync::Arc;

use super::judge::{MOST_ENTRIES, Verdict, problems_of};
use super::network::{Exchange, Kind, ScriptedNetwork};
use super::order::{Order, OrderSearch, Release, choices};
use super::runner::{Execution, ScenarioRunner};
use super::stage::Cast;
use crate::cli::terminal::count;
use crate::journal::entry::Entry;

const REPLIES_SHOWN: usize = 20;
/// How many other seeds are tried, to learn whether the expectations hold only for certain random numbers.
const OTHER_SEEDS: u64 = 8;
const ADVICE: &str = "Concurrent steps may end in any order. Have the handler give the same result in each, or, if the \
                      scenario tests one order, fix that order with `after` on the later replies. Every `stepwell test` \
                      tries the same orders, so running this scenario again shows this one again.";

struct Trial {
    network: Arc<ScriptedNetwork>,
    execution: Execution,
    problems: Vec<String>,
}

impl Trial {
    fn run(runner: &ScenarioRunner, network: ScriptedNetwork) -> anyhow::Result<Self> {
        let network = Arc::new(network);
        let execution = runner.execute(&network, None, MOST_ENTRIES)?;
        Ok(Self { problems: problems_of(&runner.scenario, &network, &execution), network, execution })
    }

    fn has_failed(&self) -> bool {
        !self.problems.is_empty() && !self.network.has_guessed()
    }
}

/// `first` is the network of the first execution, which has passed.
pub fn try_other_orders(runner: &ScenarioRunner, first: &ScriptedNetwork, verdict: &mut Verdict) -> anyhow::Result<()> {
    let mut search = OrderSearch::default();
    let mut releases = first.releases();
    let mut left_out = 0;
    while let Some(order) = search.after(&releases) {
        let trial = Trial::run(runner, first.for_order(order))?;
        releases = trial.network.releases();
        if trial.problems.is_empty() {
            verdict.orders += 1;
        } else if !trial.has_failed() {
            left_out += 1;
        } else if depends_on_random_numbers(runner)? {
            let note =
                "other orders are left out, because they give other random numbers, and `expect` depends on those";
            verdict.notes.push(note.into());
            return Ok(());
        } else {
            verdict.orders += 1;
            verdict.problems = describe(simplest(runner, first, trial)?);
            return Ok(());
        }
    }
    if left_out > 0 {
        verdict.notes.push(format!(
            "it leaves out {}, because equal requests get different replies, and nothing shows which is meant for which",
            count(left_out, "order")
        ));
    }
    Ok(())
}

/// Random numbers, keys and generated ids follow from the order of results, so such a scenario holds in one order only.
fn depends_on_random_numbers(runner: &ScenarioRunner) -> anyhow::Result<bool> {
    for seed in 1..=OTHER_SEEDS {
        let runner = ScenarioRunner { cast: Cast { seed, ..runner.cast.clone() }, ..runner.clone() };
        if Trial::run(&runner, runner.network())?.has_failed() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns the failure that needs the shortest part of the failed trial's order.
fn simplest(runner: &ScenarioRunner, first: &ScriptedNetwork, failed: Trial) -> anyhow::Result<Trial> {
    let choices = choices(&failed.network.releases());
    for last in (0..choices.len()).filter(|&place| choices[place] > 0) {
        let trial = Trial::run(runner, first.for_order(Order::starting_with(choices[..=last].into())))?;
        if trial.has_failed() {
            return Ok(trial);
        }
    }
    Ok(failed)
}

fn describe(Trial { network, execution, problems }: Trial) -> Vec<String> {
    let requests = network.requests();
    let releases = network.releases();
    let overtakes = |release: &Release| release.choice > 0;
    let from = releases.iter().position(overtakes).unwrap_or(0);
    // The reply after the last that overtakes shows what was overtaken.
    let to = releases.iter().rposition(overtakes).map_or(0, |last| last + 2).min(from + REPLIES_SHOWN);
    let shown = releases.iter().zip(1..).take(to).skip(from);
    let mut lines = vec!["it passes when replies come in the order of their requests, but not in this order:".into()];
    lines.extend(shown.map(|(release, place)| format!("  {place}. {}", name(&requests[release.request], &execution))));
    if releases.len() > to {
        lines.push(format!("  and {} more", releases.len() - to));
    }
    lines.extend(problems);
    lines.push(ADVICE.into());
    lines
}

fn name(request: &Exchange, execution: &Execution) -> String {
    let step = execution.entries.iter().find_map(|(id, stamped)| {
        let Entry::StepStarted(step) = &stamped.entry else { return None };
        (*id == request.run && request.attempts == [(step.operation, step.attempt)]).then_some(step)
    });
    let step = step
        .filter(|_| request.kind == Kind::Request)
        .map(|step| format!(", in the step {:?} (operation {})", step.name, step.operation));
    let call = request
        .attempts
        .first()
        .filter(|_| request.kind != Kind::Request)
        .map(|(operation, _)| format!(" (operation {operation})"));
    let run = execution.other_run(&request.run).map(|run| format!(", in {run}"));
    format!("{}{}{}", request.line, step.or(call).unwrap_or_default(), run.unwrap_or_default())
}

//! `stepwell show`, which prints one run with its steps and its latest entries.

use super::client::{Client, escape};
use super::entry_line::Line;
use super::settings::Settings;
use super::terminal::{self, brief, print};
use super::{describe, tree};
use crate::engine::types::{List, RequestedVerb, Run};
use crate::journal::step_summary::Step;
use crate::model::json::Json;
use crate::model::rows::Status;

/// How many of a journal's latest entries `show` prints.
const ENTRIES_SHOWN: usize = 50;
const STEPS_SHOWN: usize = 100;

#[derive(serde::Serialize)]
struct Shown {
    #[serde(flatten)]
    run: Run,
    steps: Vec<Step>,
}

pub async fn execute(settings: &Settings, id: &str) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    let path = format!("/v1/runs/{}", escape(id));
    let run: Run = client.get(&path).await?;
    let steps: List<Step> =
        client.list(&format!("{path}/steps?"), if settings.json { usize::MAX } else { STEPS_SHOWN }).await?;
    if settings.json {
        terminal::print_json(&Shown { run, steps: steps.items });
        client.close().await;
        return Ok(());
    }
    let after = run.last_seq.saturating_sub(ENTRIES_SHOWN as u64);
    let lines = client.list::<Json>(&format!("{path}/journal?after={after}&"), ENTRIES_SHOWN).await?.items;
    let lines = lines.iter().map(|entry| Line::read(entry.as_str())).collect::<Result<Vec<_>, _>>()?;
    let tree = tree::of(&mut client, &run).await?;
    // A host of release 1 has no such route.
    let state = client.get::<Json>(&format!("{path}/state")).await.ok().filter(|state| state.as_str() != "{}");
    let is_hosted_here = client.is_alone();
    client.close().await;

    print(format_args!("Run      {}\nHandler  {}, version {}", run.id, run.handler, run.version));
    let requested = run.requested.map_or("", |verb| match verb {
        RequestedVerb::Pause => ", with a pause requested",
        RequestedVerb::Cancel => ", with a cancel requested",
    });
    print(format_args!("Status   {}{requested}\nInput    {}", run.status.as_str(), brief(run.input.as_str())));
    if let Some(parent) = &run.parent {
        print(format_args!("Parent   {parent}"));
    }
    if let Some(key) = &run.concurrency_key {
        print(format_args!("Key      {key}"));
    }
    if run.priority != 0 {
        print(format_args!("Priority {}", run.priority));
    }
    if let Some(source) = &run.retry_of {
        print(format_args!("Retry of {source}"));
    }
    for (name, value) in &run.labels {
        print(format_args!("Label    {name}={value}"));
    }
    if let Some(state) = state {
        print(format_args!("State    {}", brief(state.as_str())));
    }
    if run.status == Status::Completed {
        print(format_args!("Output   {}", brief(run.output.as_str())));
    }
    if let Some(message) = &run.message {
        print(format_args!("Message  {}", brief(message)));
    }
    if let Some(progress) = &run.progress {
        print(format_args!("Progress {}", describe::progress(progress)));
    }
    for (label, amounts) in [("Usage", &run.usage), ("Budget", &run.budget)] {
        if !amounts.is_empty() {
            print(format_args!("{label:<8} {}", describe::amounts(amounts)));
        }
    }
    if let Some(tree) = tree {
        print(format_args!("\n{tree}"));
    }
    if !steps.items.is_empty() {
        let header = ["STEP", "STARTED", "ENDED", "ATTEMPTS", "USAGE", "RESULT"];
        print(format_args!("\n{}", terminal::table(&header, steps.items.iter().map(describe::step))));
        if steps.next.is_some() {
            print("There are more steps, which --json has.");
        }
    }
    print(format_args!(
        "\n{}",
        terminal::table(&["SEQ", "AT", "ENTRY", "NAME", "DETAIL"], lines.iter().map(Line::as_row))
    ));
    for wait in run.waiting_on.iter().filter(|wait| wait.child.is_none()) {
        print(format_args!("\n{}", describe::wait(settings, &run, wait)));
    }
    if let Some(error) = &run.error {
        print(format_args!("\n{}", describe::failure(settings, &run, error)));
    }
    if let Some(start) = describe::later_start(&run) {
        print(format_args!("\n{start}"));
    } else if let Some(key) = run.concurrency_key.as_ref().filter(|_| run.status == Status::Pending) {
        print(format_args!(
            "\nIt starts when the earlier runs with the key {key:?} leave room. Paused and blocked ones hold it too."
        ));
    }
    if run.status == Status::Paused {
        print(format_args!("\n{}", describe::paused(settings, &run)));
    } else if is_hosted_here && !run.status.is_ended_or_blocked() {
        print(format_args!("\n{}", describe::no_host(settings, &run)));
    }
    Ok(())
}

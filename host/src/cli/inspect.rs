//! `stepwell runs`, `show`, `state` and `handlers`, and the helpers with which other commands list and delete.

use http::Method;

use super::client::{Client, escape};
use super::describe::{self, Line};
use super::select::Filters;
use super::settings::Settings;
use super::terminal::{self, brief, print};
use super::{tree, upgrade};
use crate::engine::types::{List, Requested, Run, VersionUse};
use crate::journal::step_summary::Step;
use crate::model::json::Json;
use crate::model::rows::{Status, Wait, WaitKind};
use crate::model::version::Version;

/// How many of a journal's latest entries `show` prints.
const ENTRIES_SHOWN: usize = 50;
const STEPS_SHOWN: usize = 100;

#[derive(serde::Serialize)]
struct Shown {
    #[serde(flatten)]
    run: Run,
    steps: Vec<Step>,
}

#[derive(clap::Args)]
pub struct Runs {
    #[command(flatten)]
    filters: Filters,
    /// The most runs to list
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

impl Runs {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let query = self.filters.query()?;
        let runs: List<Run> = list(settings, &format!("/v1/runs?{query}"), self.limit as usize).await?;
        if settings.json {
            terminal::print_json(&runs);
        } else if runs.items.is_empty() {
            terminal::note(if query.is_empty() { "No runs. Start one with `stepwell run`." } else { "No runs match." });
        } else {
            let row = |run: &Run| {
                let detail = match (&run.error, describe::main_wait(run)) {
                    (Some(error), _) if run.retried_as.is_some() => format!("{}, retried", error.code),
                    (Some(error), _) => error.code.clone(),
                    _ if let Some(start) = run.start_at.filter(|_| describe::is_delayed(run)) => {
                        format!("starts at {start}")
                    }
                    (None, Some(Wait { throttle: Some(throttle), .. })) => {
                        brief(&format!("throttle {}", throttle.name))
                    }
                    (None, Some(Wait { name, task: Some(task), .. })) if task.has_no_worker() => {
                        brief(&format!("no worker for {name}"))
                    }
                    (None, Some(Wait { kind: WaitKind::Ask, .. })) => "ready for asks".into(),
                    (None, wait) => wait.map(|wait| brief(&wait.name)).unwrap_or_default(),
                };
                let version = run.version.to_string();
                let status = run.status.as_str().into();
                vec![run.id.clone(), run.handler.clone(), version, status, run.created_at.to_string(), detail]
            };
            print(terminal::table(
                &["RUN", "HANDLER", "VERSION", "STATUS", "CREATED", "DETAIL"],
                runs.items.iter().map(row),
            ));
            if runs.next.is_some() {
                terminal::note("There are older runs. Raise --limit to list them.");
            }
        }
        Ok(())
    }
}

pub async fn handlers(settings: &Settings) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    let mut versions = List { items: Vec::new(), next: None };
    for Version { handler, .. } in client.list("/v1/handlers?", usize::MAX).await?.items {
        versions.items.extend(upgrade::versions(&mut client, &handler).await?);
    }
    client.close().await;
    if settings.json {
        terminal::print_json(&versions);
    } else if versions.items.is_empty() {
        terminal::note("No handlers. Add one with `stepwell deploy`.");
    } else {
        let rows = versions.items.into_iter().map(|VersionUse { version, current, open_runs }| {
            let Version { handler, version, created_at, deployment, .. } = version;
            let version = format!("{version}{}", if current { " (current)" } else { "" });
            let component = deployment.component.chars().take(12).collect();
            vec![
                handler,
                version,
                deployment.edition.to_string(),
                open_runs.to_string(),
                created_at.to_string(),
                component,
                if deployment.webhook { "yes" } else { "" }.into(),
            ]
        });
        let header = ["HANDLER", "VERSION", "EDITION", "OPEN RUNS", "DEPLOYED", "COMPONENT", "WEBHOOK"];
        print(terminal::table(&header, rows));
    }
    Ok(())
}

pub async fn list<T: serde::de::DeserializeOwned>(
    settings: &Settings,
    path: &str,
    most: usize,
) -> anyhow::Result<List<T>> {
    let mut client = Client::connect(settings, None).await?;
    let list = client.list(path, most).await?;
    client.close().await;
    Ok(list)
}

pub async fn state(settings: &Settings, id: &str) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    let state: Json = client.get(&format!("/v1/runs/{}/state", escape(id))).await?;
    client.close().await;
    terminal::print_json(&state);
    Ok(())
}

pub async fn show(settings: &Settings, id: &str) -> anyhow::Result<()> {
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
        Requested::Pause => ", with a pause requested",
        Requested::Cancel => ", with a cancel requested",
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

pub async fn delete(settings: &Settings, path: &str, id: &str) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    client.call::<()>(Method::DELETE, path, bytes::Bytes::new()).await?;
    client.close().await;
    if settings.json {
        terminal::print_json(&serde_json::json!({ "deleted": id }))
    } else {
        print(format_args!("Deleted {id}."))
    }
    Ok(())
}

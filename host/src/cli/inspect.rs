//! `stepwell runs`, `state` and `handlers`.

use super::client::{self, Client, escape};
use super::select::Filters;
use super::settings::Settings;
use super::terminal::{self, brief, print};
use super::{describe, upgrade};
use crate::engine::types::{List, Run, VersionUse};
use crate::model::json::Json;
use crate::model::rows::{Wait, WaitKind};
use crate::model::version::Version;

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
        let runs: List<Run> = client::list(settings, &format!("/v1/runs?{query}"), self.limit as usize).await?;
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

pub async fn state(settings: &Settings, id: &str) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    let path = format!("/v1/runs/{}", escape(id));
    let state: Json = client.get(&format!("{path}/state")).await?;
    let run: Run = client.get(&path).await?;
    client.close().await;
    terminal::print_json(&state);
    if let Some(retry) = &run.retried_as {
        terminal::note(format_args!(
            "This is the state in which {id} failed. Read that of its retry with:\n  {}",
            settings.command("state", &[], &[retry])
        ));
    }
    Ok(())
}

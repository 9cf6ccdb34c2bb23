//! `stepwell count`.

use std::cmp::Reverse;

use super::client::Client;
use super::select::Filters;
use super::settings::Settings;
use super::terminal::{self, brief};
use crate::engine::types::RunCounts;

pub async fn execute(settings: &Settings, filters: Filters) -> anyhow::Result<()> {
    let query = filters.query()?;
    let mut client = Client::connect(settings, None).await?;
    let counts: RunCounts = client.get(&format!("/v1/run-counts?{query}")).await?;
    client.close().await;
    if settings.json {
        terminal::print_json(&counts);
        return Ok(());
    }
    let mut statuses = Vec::from_iter(counts.statuses);
    statuses.sort_by_key(|&(_, runs)| Reverse(runs));
    statuses.push(("total".into(), counts.total));
    let rows = statuses.into_iter().map(|(status, runs)| vec![status, runs.to_string()]);
    terminal::print(terminal::table(&["STATUS", "RUNS"], rows));
    if !counts.errors.is_empty() {
        let rows = counts
            .errors
            .iter()
            .map(|error| vec![brief(&error.code), error.status.as_str().into(), error.count.to_string()]);
        terminal::print(format_args!("\n{}", terminal::table(&["ERROR", "STATUS", "RUNS"], rows)));
    }
    if counts.other_errors > 0 {
        let runs = terminal::count(counts.other_errors, "more run");
        terminal::note(format_args!(
            "There are too many codes to list those of {runs}. Narrow the filters to see them."
        ));
    }
    Ok(())
}

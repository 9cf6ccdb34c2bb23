//! `stepwell schedule`, which adds, lists, pauses, resumes and deletes schedules.

use http::Method;

use super::client::{self, Client, escape};
use super::settings::Settings;
use super::{input, terminal};
use crate::engine::types::{List, Schedule};
use crate::model::schedule::{CatchUp, NewSchedule, Overlap};
use crate::model::time::Timestamp;

#[derive(clap::Subcommand)]
pub enum ScheduleCommand {
    /// Add a schedule, or replace the one of that name, and print its next three times
    #[command(after_help = "Example: stepwell schedule add sync import --every 15m --overlap queue")]
    Add(Add),
    /// List the schedules
    #[command(after_help = "Example: stepwell schedule list --json")]
    List,
    /// Stop a schedule's ticks
    #[command(after_help = "Example: stepwell schedule pause sync")]
    Pause { name: String },
    /// Let a schedule tick again, from now on
    #[command(after_help = "Example: stepwell schedule resume sync")]
    Resume { name: String },
    /// Delete a schedule; runs that it has already started continue
    #[command(after_help = "Example: stepwell schedule delete sync")]
    Delete { name: String },
}

#[derive(clap::Args)]
pub struct Add {
    /// The schedule's name, which its runs' ids start with
    name: String,
    /// The handler to run
    handler: String,
    /// Five fields, or six with the seconds first; TZ=ZONE may precede them
    #[arg(long, value_name = "LINE", required_unless_present = "every", conflicts_with = "every")]
    cron: Option<String>,
    /// An interval, such as 15m
    #[arg(long, value_name = "TIME", value_parser = input::millis)]
    every: Option<u64>,
    /// The IANA zone of --cron [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Each run's input; - is standard input
    #[arg(long, value_name = "JSON|@FILE|-", default_value = "null", allow_hyphen_values = true)]
    input: String,
    /// What a tick does while the last run is open
    #[arg(long, value_name = "skip|queue|allow", default_value = "skip", value_parser = input::word::<Overlap>)]
    overlap: Overlap,
    /// Which missed ticks start a run
    #[arg(long, value_name = "one|none|all", default_value = "one", value_parser = input::word::<CatchUp>)]
    catch_up: CatchUp,
    /// A label for each run; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = input::pair)]
    label: Vec<(String, String)>,
}

impl ScheduleCommand {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let path = |name: &str, end: &str| format!("/v1/schedules/{}{end}", escape(name));
        let (method, path, body) = match self {
            Self::List => return list(settings).await,
            Self::Delete { name } => return client::delete(settings, &path(&name, ""), &name).await,
            Self::Pause { name } => (Method::POST, path(&name, "/pause"), Vec::new()),
            Self::Resume { name } => (Method::POST, path(&name, "/resume"), Vec::new()),
            Self::Add(Add { name, handler, cron, every: every_ms, time_zone, input, overlap, catch_up, label }) => {
                let input = input::json("the input", &input)?;
                let labels = label.into_iter().collect();
                let new = NewSchedule { handler, input, cron, every_ms, time_zone, overlap, catch_up, labels };
                (Method::PUT, path(&name, ""), serde_json::to_vec(&new)?)
            }
        };
        let mut client = Client::connect(settings, None).await?;
        let (_, schedule): (_, Schedule) = client.call(method, &path, body.into()).await?;
        if settings.json {
            terminal::print_json(&schedule);
        } else if schedule.paused {
            terminal::print(format_args!("The schedule {} is paused.", schedule.name));
        } else {
            terminal::print(format_args!("The schedule {} runs {} next at:", schedule.name, schedule.settings.handler));
            for &tick in &schedule.next_ticks {
                terminal::print(format_args!("  {}", local(&schedule, tick)));
            }
        }
        warn(&schedule);
        if client.is_alone() && !schedule.paused {
            terminal::note("No host is running. It ticks while `stepwell serve` does.");
        }
        client.close().await;
        Ok(())
    }
}

fn warn(schedule: &Schedule) {
    if let Some(warning) = &schedule.warning {
        terminal::note(format_args!("warning: the schedule {}: {warning}", schedule.name));
    }
}

/// Formats a tick in the schedule's own time zone.
fn local(schedule: &Schedule, tick: Timestamp) -> String {
    let zone = schedule.settings.zone_name();
    let local = jiff::Timestamp::from_millisecond(tick.millis() as i64).and_then(|time| time.in_tz(zone));
    local.map_or(tick.to_string(), |local| local.strftime("%a %Y-%m-%d %H:%M:%S %Z").to_string())
}

async fn list(settings: &Settings) -> anyhow::Result<()> {
    let schedules: List<Schedule> = client::list(settings, "/v1/schedules?", usize::MAX).await?;
    if settings.json {
        terminal::print_json(&schedules);
    } else if schedules.items.is_empty() {
        terminal::note("No schedules. Add one with `stepwell schedule add`.");
    } else {
        let rows = schedules.items.iter().map(|schedule| {
            let interval = schedule.settings.every_ms.map(std::time::Duration::from_millis);
            let every = interval.map(|interval| format!("every {}", humantime::format_duration(interval)));
            let when = schedule.settings.cron.clone().or(every).unwrap_or_default();
            let none = if schedule.paused { "paused" } else { "never" };
            let next = schedule.next_ticks.first().map_or(none.into(), |&tick| local(schedule, tick));
            vec![
                schedule.name.clone(),
                schedule.settings.handler.clone(),
                when,
                if schedule.skipping { format!("{next} (skipping)") } else { next },
                schedule.last_run.clone().unwrap_or_default(),
            ]
        });
        terminal::print(terminal::table(&["SCHEDULE", "HANDLER", "WHEN", "NEXT", "LAST RUN"], rows));
        schedules.items.iter().for_each(warn);
    }
    Ok(())
}

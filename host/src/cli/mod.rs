//! The command line. A command that acts on a host's runs is a client of the HTTP API, even within one process.

mod ask;
mod blob;
mod client;
mod control;
mod count;
mod deploy;
mod describe;
mod dev;
mod download;
mod entry_line;
mod export;
#[cfg(test)]
pub mod fuzz;
mod inbox;
mod input;
mod inspect;
mod link;
mod local_time;
mod prepare;
mod project;
mod queues;
mod redeploy;
mod relays;
mod retry;
mod run;
mod schedule;
mod secret;
mod select;
mod send;
mod serve;
mod server;
mod settings;
mod show;
mod systemd;
mod terminal;
mod test;
mod throttle;
mod token;
mod tree;
mod upgrade;
mod upkeep;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use self::settings::{Common, LogFormat, Settings};

/// Runs WebAssembly handlers that must finish.
///
/// A command uses the host that holds the data folder. If none does, it starts one for as long as it lasts.
#[derive(Parser)]
#[command(name = "stepwell", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Options for every command")]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Execute runs, and serve the web console and the HTTP API
    #[command(after_help = "Example: stepwell serve --listen 127.0.0.1:7230 --data /var/lib/stepwell")]
    Serve(serve::Serve),
    /// Make a project for a new handler
    #[command(after_help = "Example: stepwell new hello --lang typescript")]
    New(project::New),
    /// Build a project, and print the path of its component
    #[command(after_help = "Example: stepwell build hello")]
    Build(project::Build),
    /// Serve, and deploy a project and run its scenarios whenever it is saved; every wake-up is a replay
    #[command(after_help = "Example: stepwell dev hello")]
    Dev(dev::Dev),
    /// Run a project's scenarios in virtual time, and again in other orders and with a crash at every entry
    #[command(after_help = "Example: stepwell test hello")]
    Test(test::Test),
    /// Make a project or component the version that a handler's new runs get
    #[command(after_help = "Example: stepwell deploy order --config currency=EUR")]
    Deploy(deploy::Deploy),
    /// Move open runs to the current version, each if a replay shows that it fits; exits 1 if any is kept
    #[command(after_help = "Example: stepwell upgrade order ./order --dry-run")]
    Upgrade(upgrade::UpgradeArgs),
    /// Make the previous version the one that new runs use; open runs keep theirs
    #[command(after_help = "Example: stepwell rollback order --to 3")]
    Rollback(upgrade::RollbackArgs),
    /// Start a run, follow it, and print its output
    #[command(after_help = r#"Example: stepwell run order --id order-1 --input '{"item": "lamp"}'"#)]
    Run(run::RunArgs),
    /// Send an event to a run
    #[command(after_help = r#"Example: stepwell send order-1 approval '{"approved": true}'"#)]
    Send(send::Send),
    /// Send an event to a run, and print the handler's reply; exits 3 if it refuses, and 4 if the time is up
    #[command(after_help = r#"Example: stepwell ask cart-1 add '{"item": "lamp"}' --start cart"#)]
    Ask(ask::Ask),
    /// Print the values that a run's handler has published, as JSON
    #[command(after_help = "Example: stepwell state cart-1")]
    State { run: String },
    /// Make a URL at which a browser can read a run's chunks and status, with no token
    #[command(after_help = "Example: stepwell link chat-1 --ttl 10m")]
    Link(link::LinkArgs),
    /// List runs, newest first
    #[command(after_help = "Example: stepwell runs --status waiting")]
    Runs(inspect::Runs),
    /// Count runs by status and by error code
    #[command(after_help = "Example: stepwell count --status failed --ended-since 'yesterday 18:00'")]
    Count(select::Filters),
    /// Show a run, its children, steps and journal, and what it waits for
    #[command(after_help = "Example: stepwell show order-1")]
    Show { run: String },
    /// List each version of each handler, with its open runs
    #[command(after_help = "Example: stepwell handlers --json")]
    Handlers,
    /// Follow a run until it ends or is blocked; exits 0 only if it completed
    #[command(after_help = "Example: stepwell watch order-1")]
    Watch { run: String },
    /// List what runs are asking, or answer one
    #[command(after_help = "Example: stepwell inbox --handler order")]
    Inbox(inbox::Inbox),
    /// Stop a run at its next boundary, until a resume
    #[command(after_help = "Example: stepwell pause order-1 --reason 'checking stock'")]
    Pause(control::Pause),
    /// Let a paused or blocked run go on
    #[command(after_help = "Example: stepwell resume chat-1 --budget output_tokens=50000")]
    Resume(control::Resume),
    /// Cancel a run, which undoes its work and then ends
    #[command(after_help = "Example: stepwell cancel order-1 --grace 10m")]
    Cancel(control::Cancel),
    /// Show each queue's waiting tasks, its oldest task and its workers
    #[command(after_help = "Example: stepwell queues --json")]
    Queues,
    /// Limit how often, and how many at once, the attempts of steps and calls may start
    #[command(subcommand, after_help = "Example: stepwell throttle set stripe --rate 25/s")]
    Throttle(throttle::ThrottleCommand),
    /// Show each relay's health, and what it has set aside
    #[command(after_help = "Example: stepwell relays --json")]
    Relays(relays::Relays),
    /// Continue a failed run from the operation that failed it, as a new run
    #[command(after_help = "Example: stepwell retry --error-code http-503 --since 12h --rate 10/s")]
    Retry(retry::RetryArgs),
    /// Start a run from a part of another's journal
    #[command(after_help = "Example: stepwell fork order-1 --from 3 --version 2")]
    Fork(control::Fork),
    /// Write a run's component, settings, journal and blobs to one file
    #[command(after_help = "Example: stepwell export order-1 order-1.tar.gz")]
    Export(export::ExportArgs),
    /// Replay an exported run with no host and no network, and print its logs
    #[command(after_help = "Example: stepwell replay order-1.tar.gz --with ./order")]
    Replay(export::Replay),
    /// Delete a run that has ended, with its journal and events
    #[command(after_help = "Example: stepwell delete --handler order --status completed --dry-run")]
    Delete(select::RunSelection),
    /// Upload and download blobs, which hold data that is too large for a payload
    #[command(subcommand, after_help = "Example: stepwell blob put sales.csv --type text/csv")]
    Blob(blob::BlobCommand),
    /// Start runs at set times
    #[command(
        subcommand,
        after_help = "Example: stepwell schedule add morning report --cron '0 8 * * *' --time-zone Europe/Oslo"
    )]
    Schedule(schedule::ScheduleCommand),
    /// Keep secrets that the host fills into requests, so that handlers never see them
    #[command(
        subcommand,
        after_help = "Example: stepwell secret set shop-key --origin https://api.example.com < key.txt"
    )]
    Secret(secret::SecretCommand),
    /// Keep tokens for the HTTP API, each for one namespace and one role
    #[command(subcommand, after_help = "Example: stepwell token create shop --role send --namespace orders")]
    Token(token::TokenCommand),
    /// Copy all data to one file, while the host runs
    #[command(after_help = "Example: stepwell backup monday.db")]
    Backup(upkeep::Backup),
    /// Make a data folder from a backup
    #[command(after_help = "Example: stepwell restore monday.db --data /var/lib/stepwell")]
    Restore(upkeep::Restore),
    /// Check the database, every blob, and every run against its journal; exits 1 if there is a fault
    #[command(after_help = "Example: stepwell verify --data /var/lib/stepwell")]
    Verify,
    /// Copy everything to another store, open runs too, and check the copy
    #[command(after_help = "Example: stepwell migrate --to postgres://stepwell@db.example.com/stepwell")]
    Migrate(upkeep::Migrate),
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example: stepwell completions bash > ~/.local/share/bash-completion/completions/stepwell")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    let (json, done) = if first == prepare::PREPARE {
        (false, prepare::execute().map(|()| ExitCode::SUCCESS))
    } else if first == test::driver::DRIVE {
        start_log("warn", LogFormat::Text);
        (false, test::driver::execute().map(|never| match never {}))
    } else {
        let Arguments { command, common } = Arguments::parse();
        (common.json, execute(command, common))
    };
    done.unwrap_or_else(|error| {
        terminal::fail(json, &error);
        ExitCode::FAILURE
    })
}

fn completions(shell: clap_complete::Shell) {
    // Generate the script in memory, since the generator panics if it writes to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "stepwell", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end());
}

fn start_log(level: &str, format: LogFormat) {
    let filter = EnvFilter::try_from_env("STEPWELL_LOG").unwrap_or_else(|_| level.into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(false)
        // The subscriber would report a failed write with `eprintln`, which panics if the log is on a full disk.
        .log_internal_errors(false)
        .with_target(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}

fn execute(command: Command, common: Common) -> anyhow::Result<ExitCode> {
    let loaded = Settings::load(common)?;
    let level = if matches!(command, Command::Serve(_) | Command::Dev(_)) { "warn,stepwell=info" } else { "warn" };
    start_log(level, loaded.log_format);
    let runtime = tokio::runtime::Runtime::new()?;
    let done = runtime.block_on(async {
        let settings = &loaded;
        match command {
            Command::Migrate(migrate) => return migrate.execute(loaded).await,
            Command::Run(start) => return start.execute(settings).await,
            Command::Serve(serve) => serve.execute(settings, systemd::report_ready()).await?,
            Command::New(new) => new.execute(settings)?,
            Command::Build(build) => build.execute(settings).await?,
            Command::Dev(dev) => dev.execute(settings).await?,
            Command::Deploy(deploy) => return deploy.execute(settings).await,
            Command::Upgrade(upgrade) => return upgrade.execute(settings).await,
            Command::Rollback(rollback) => rollback.execute(settings).await?,
            Command::Resume(resume) => return resume.execute(settings).await,
            Command::Pause(pause) => return pause.execute(settings).await,
            Command::Cancel(cancel) => return cancel.execute(settings).await,
            Command::Watch { run } => return watch::execute(settings, &run).await,
            Command::Inbox(inbox) => inbox.execute(settings).await?,
            Command::Queues => queues::execute(settings).await?,
            Command::Throttle(subcommand) => subcommand.execute(settings).await?,
            Command::Relays(relays) => relays.execute(settings).await?,
            Command::Retry(retry) => return retry.execute(settings).await,
            Command::Fork(fork) => fork.execute(settings).await?,
            Command::Export(export) => export.execute(settings).await?,
            Command::Replay(replay) => return replay.execute(settings).await,
            Command::Send(send) => send.execute(settings).await?,
            Command::Ask(ask) => return ask.execute(settings).await,
            Command::State { run } => inspect::state(settings, &run).await?,
            Command::Link(link) => link.execute(settings).await?,
            Command::Runs(runs) => runs.execute(settings).await?,
            Command::Count(filters) => count::execute(settings, filters).await?,
            Command::Show { run } => show::execute(settings, &run).await?,
            Command::Blob(subcommand) => subcommand.execute(settings).await?,
            Command::Secret(subcommand) => subcommand.execute(settings).await?,
            Command::Test(test) => return test.execute(settings).await,
            Command::Token(subcommand) => subcommand.execute(settings).await?,
            Command::Backup(backup) => backup.execute(settings).await?,
            Command::Restore(restore) => restore.execute(settings)?,
            Command::Verify => return upkeep::verify(settings).await,
            Command::Handlers => inspect::handlers(settings).await?,
            Command::Delete(target) => return control::delete(settings, target).await,
            Command::Schedule(subcommand) => subcommand.execute(settings).await?,
            Command::Completions { shell } => completions(shell),
        }
        Ok(ExitCode::SUCCESS)
    });
    // The timeout lets the store close, without waiting for a compilation that is no longer needed.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    done
}

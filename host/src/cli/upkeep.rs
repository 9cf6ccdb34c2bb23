//! `stepwell backup`, `restore`, `verify` and `migrate`: the commands that act on the whole store.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use http::HeaderMap;

use super::client::{Client, query};
use super::download;
use super::server::HostAddress;
use super::settings::{Settings, named_here};
use super::terminal::{self, count};
use crate::engine::Options;
use crate::engine::environment::{Clock, SystemClock};
use crate::engine::types::Verified;
use crate::store::Database;
use crate::store::sqlite::{self, DATABASE_FILE, LOCK_FILE, MARK_FILE};
use crate::store::transfer::{self, Location};

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write
    file: PathBuf,
    /// Replace the file, if it exists
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file that `backup` wrote
    file: PathBuf,
    /// If the data folder has a database, set that aside in a folder within it
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Migrate {
    /// The PostgreSQL or Redis database to copy [default: the data folder]
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// A new PostgreSQL or Redis database to copy it to [default: the data folder]
    #[arg(long, value_name = "URL")]
    to: Option<String>,
}

impl Migrate {
    pub async fn execute(self, mut settings: Settings) -> anyhow::Result<ExitCode> {
        let [from, to] = [self.from, self.to].map(|url| match url {
            Some(url) => Location::Database(Database::new(url).allow_unsafe_redis(settings.allows_unsafe_redis)),
            None => Location::Folder(settings.data.clone()),
        });
        if let (Location::Folder(_), Location::Database(target)) = (&from, &to) {
            check_folder_is_meant(&settings, target).await?;
        }
        let rows = transfer::copy(&from, &to).await?;
        settings.url = None;
        settings.database = if let Location::Database(database) = &to { Some(database.clone()) } else { None };
        if !settings.json {
            let runs = count(rows["runs"], "run");
            let all = count(rows.values().sum(), "row");
            let with = if settings.database.is_some() { "with" } else { "without" };
            terminal::print(format_args!("Copied {runs} from {from} to {to}, in {all} that all read back the same."));
            terminal::print(format_args!(
                "Serve {with} --database, and with the same key for secrets, which is in STEPWELL_SECRET_KEY or the old secret.key. Start no host on {from} again, or runs execute twice."
            ));
        }
        verify(&settings).await
    }
}

/// Other commands use the database that the settings name. If that has been used, the data folder may be what an earlier
/// move left behind. The settings may also name the target, perhaps by another URL, and that has no handlers yet.
async fn check_folder_is_meant(settings: &Settings, target: &Database) -> anyhow::Result<()> {
    let is_other = |database: &&Database| database.without_password() != target.without_password();
    let Some(database) = settings.database.as_ref().filter(is_other) else { return Ok(()) };
    let folder = settings.data.display();
    ensure!(
        named_here("--data") || !database.has_handlers().await.unwrap_or(false),
        "the settings name {database}, so {folder} may be out of date; give that database as --from, or name the folder with --data"
    );
    terminal::note(format_args!("warning: this copies {folder}, and not {database}, which the settings name"));
    Ok(())
}

/// Connects only if there is data already. Otherwise a mistyped folder or database would be set up, and reported to be
/// in good order.
pub async fn connect_to_data(settings: &Settings) -> anyhow::Result<Client<'_>> {
    if let (None, Some(database)) = (&settings.url, &settings.database) {
        database.check_exists().await?;
    }
    let has_data = settings.url.is_some()
        || settings.database.is_some()
        || sqlite::was_ever_used(&settings.data)
        || HostAddress::read(&settings.data).is_some();
    ensure!(has_data, "there is no data in {}; name the data folder with --data", settings.data.display());
    Client::connect(settings, None).await
}

/// Whether a data folder keeps its database, its lock, its key or its host's address at this path.
fn is_data_folder_s_own(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    // A file system that ignores case, as macOS's does, also finds the lock by this name.
    let name = if file.with_file_name(LOCK_FILE.to_uppercase()).exists() { name.to_lowercase() } else { name.into() };
    let others = [LOCK_FILE, MARK_FILE, Options::KEY_FILE, HostAddress::FILE];
    file.with_file_name(LOCK_FILE).exists() && (name.starts_with(DATABASE_FILE) || others.contains(&&*name))
}

impl Backup {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let name = self.file.display();
        ensure!(
            !download::is_device(&self.file),
            "{name} is a device or a pipe; name a file, since a backup is checked after it is written"
        );
        ensure!(self.force || !self.file.exists(), "{name} exists; choose another name, or add --force to replace it");
        ensure!(!is_data_folder_s_own(&self.file), "{name} is a data folder's own file; choose another name");
        let mut client = connect_to_data(settings).await?;
        let body = client.get_with("/v1/backup", HeaderMap::new()).await?;
        let copy = download::beside(body, &self.file).await.with_context(|| format!("cannot write {name}"))?;
        client.close().await;
        sqlite::check_backup(copy.path()).context("the backup was not kept")?;
        let bytes = copy.persist(&self.file).with_context(|| format!("cannot write {name}"))?.metadata()?.len();
        std::fs::File::open(std::path::absolute(&self.file)?.with_file_name(""))?.sync_all()?;
        if settings.json {
            terminal::print_json(&serde_json::json!({ "file": name.to_string(), "bytes": bytes }));
        } else {
            terminal::print(format_args!(
                "Wrote {name}, {bytes} bytes. The key for secrets is not in it; keep that apart."
            ));
        }
        Ok(())
    }
}

impl Restore {
    pub fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        ensure!(
            settings.url.is_none(),
            "a restore needs the data folder, with its host stopped; use --data, not --url"
        );
        ensure!(
            settings.database.is_none(),
            "a backup goes into a data folder; restore it without --database, and then use `stepwell migrate`; \
             a backup of PostgreSQL or Redis needs that server's own tools"
        );
        let aside = format!("replaced-{}", SystemClock::default().now()).replace(':', "");
        let aside = sqlite::restore(&self.file, &settings.data, self.force.then_some(&aside));
        let aside = aside.with_context(|| format!("{} was not restored", self.file.display()))?;
        let data = settings.data.display().to_string();
        let aside = aside.map(|aside| aside.display().to_string());
        if settings.json {
            terminal::print_json(&serde_json::json!({ "restored": data, "replaced": aside }));
        } else {
            terminal::print(format_args!(
                "Restored {data}. Its open runs go on when a host starts. Secrets need their old key, and tokens that were revoked since the backup work again."
            ));
            if let Some(aside) = aside {
                terminal::print(format_args!("The database that was there is now in {aside}."));
            }
        }
        Ok(())
    }
}

pub async fn verify(settings: &Settings) -> anyhow::Result<ExitCode> {
    let mut client = connect_to_data(settings).await?;
    let mut all = Verified::default();
    loop {
        let page: Verified = client.get(&format!("/v1/verify?{}limit=1000", query([("cursor", all.next)]))).await?;
        all = Verified {
            runs: all.runs + page.runs,
            busy: all.busy + page.busy,
            blobs: all.blobs + page.blobs,
            faults: all.faults,
            next: page.next,
        };
        all.faults.extend(page.faults);
        if all.next.is_none() {
            break;
        }
    }
    client.close().await;
    if settings.json {
        terminal::print_json(&all);
    } else {
        for fault in &all.faults {
            terminal::print(&fault.message);
        }
        let found = match all.faults.len() as u64 {
            0 => "no fault".into(),
            faults => format!("{}; restore a backup, or cancel and delete those runs", count(faults, "fault")),
        };
        let blobs = if all.blobs > 0 { format!(", {}", count(all.blobs, "blob")) } else { String::new() };
        terminal::print(format_args!("Checked the database{blobs} and {}, and found {found}.", count(all.runs, "run")));
        if all.busy > 0 {
            terminal::print(format_args!(
                "{} kept changing, so only their journals were checked.",
                count(all.busy, "run")
            ));
        }
    }
    Ok(if all.faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

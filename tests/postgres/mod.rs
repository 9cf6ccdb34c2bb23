//! Real hosts on a real PostgreSQL.

mod faults;
mod features;
mod libpq;
mod migrating;
mod opening;
mod pooler;
mod rolling;
mod tls;

use crate::support::*;

async fn list_runs(url: &str) -> Ran {
    list_runs_at(&Folder::bare(), url, &[]).await
}

/// Uses `home` as the home folder, where libpq's files are, and as the current one.
async fn list_runs_at(home: &Folder, url: &str, variables: &[(&str, &str)]) -> Ran {
    let mut command = home.command(&["runs", "--database", url]);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PG")) {
        command.env_remove(name);
    }
    Ran::of(command.env("HOME", home.path()).envs(variables.iter().copied()).spawn().unwrap()).await
}

/// Each host has a folder of its own, as on a machine of its own.
struct Cluster {
    url: String,
    hosts: Vec<Serving>,
    folders: Vec<Folder>,
}

impl Cluster {
    /// `settings` goes into each host's `stepwell.toml`. They start together, so they race to migrate.
    async fn on(url: &str, settings: &str) -> Self {
        let folders = Vec::from_iter((0..3).map(|_| Folder::new()));
        let key = folders[0].path().join("shared.key");
        for folder in &folders {
            folder.write("stepwell.toml", format!("database = {url:?}\nsecret_key_file = {key:?}\n{settings}"));
        }
        let hosts = futures::future::join_all(folders.iter().map(|folder| folder.serve(&[]))).await;
        Self { url: url.into(), hosts, folders }
    }

    async fn new(settings: &str) -> Self {
        Self::on(&Server::shared().new_database().await, settings).await
    }

    /// Also checks every index.
    async fn audit(&self, load: Load) -> Audit {
        let audit = load.audit(self.hosts.last().unwrap()).await;
        assert_eq!(self.folders[0].run(&["verify", "--json"]).await.json()["runs"], audit.runs);
        audit
    }

    async fn loaded(&self) -> Load {
        let load = Load::on(&self.hosts[0]).await;
        load.aim_at(&self.hosts);
        load.goes_on(10).await;
        load
    }
}

//! `stepwell deploy`, and the reading of a project or component, which other commands share.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use http::{Method, StatusCode};

use super::client::{Client, escape};
use super::settings::Settings;
use super::{input, project, redeploy, terminal, upgrade};
use crate::api::Uploaded;
use crate::engine::types::{Created, Upgrade};
use crate::model::limits::{COMPONENT_BYTES, check_name};
use crate::model::origin::OriginPattern;
use crate::model::version::{Deployment, Version};
use crate::project::{MANIFEST, Manifest, Project};

#[derive(clap::Args)]
pub struct Deploy {
    /// A project's folder, which is built first, or a component
    #[arg(value_name = "DIR|FILE.wasm")]
    source: PathBuf,
    /// Then move the open runs that fit, as `stepwell upgrade` does
    #[arg(long)]
    upgrade: bool,
    #[command(flatten)]
    flags: VersionFlags,
}

/// Flags that add to a project's manifest, and override it where both set a value.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub struct VersionFlags {
    /// Apply the manifest's [env.NAME] [default: only its top-level settings]
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// For a component: the handler.toml to take its name and settings from
    #[arg(long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// The handler's name [default: the manifest's, or the file's]
    #[arg(long)]
    name: Option<String>,
    /// A setting that the handler reads; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::pair)]
    config: Vec<(String, String)>,
    /// An origin that step bodies may call, such as https://api.example.com; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<OriginPattern>,
    /// A queue whose workers the handler may call; may be repeated
    #[arg(long = "allow-queue", value_name = "NAME")]
    allow_queues: Vec<String>,
    /// Serve the handler at /webhooks/NAME, to anyone
    #[arg(long)]
    webhook: bool,
    /// The most memory that a run may have [default: 256]
    #[arg(long, value_name = "N")]
    memory_mib: Option<u32>,
    /// The most processor time between two operations [default: 30000]
    #[arg(long, value_name = "N")]
    cpu_ms: Option<u32>,
    /// The edition that the handler was written for [default: 1]
    #[arg(long, value_name = "N")]
    edition: Option<u32>,
}

/// A component with its settings, read and ready to send.
pub struct Deployable {
    pub name: String,
    pub wasm: Vec<u8>,
    pub deployment: Deployment,
    pub has_manifest: bool,
    /// The manifest's environments, if it has some and none was chosen.
    unused_environments: Option<String>,
}

impl Deploy {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let deployable = Deployable::read(&self.source, self.flags).await?;
        deployable.note_unused_environments();
        let has_manifest = deployable.has_manifest;
        let mut client = Client::connect(settings, None).await?;
        let deployed = deployable.deploy(&mut client).await?;
        let Version { handler, version, .. } = &deployed.value;
        let mut json = serde_json::to_value(&deployed.value)?;
        if !settings.json {
            terminal::print(summary(&deployed));
            // A host of release 1 cannot name a token's namespace, and has no webhook handlers either.
            if deployed.value.deployment.webhook
                && let Some(address) = webhook_address(settings, client.namespace().await?.as_deref(), &deployed.value)
            {
                terminal::print(address);
            }
        }
        redeploy::warn_of_dropped_settings(&mut client, &deployed, has_manifest).await;
        let mut exit = ExitCode::SUCCESS;
        if self.upgrade {
            let report =
                upgrade::all(&mut client, handler, Upgrade { to: Some(*version), ..Upgrade::default() }).await?;
            if !settings.json {
                terminal::print(upgrade::summary(&report, false));
            }
            json["upgrade"] = serde_json::to_value(&report)?;
            exit = upgrade::exit_code(&report);
        }
        let behind = upgrade::count_runs_behind(&mut client, handler, Some(*version)).await?;
        client.close().await;
        json["runs_behind"] = behind.into();
        if settings.json {
            terminal::print_json(&json);
        } else if !self.upgrade {
            upgrade::print_runs_behind(settings, handler, behind);
        }
        Ok(exit)
    }
}

pub fn summary(deployed: &Created<Version>) -> String {
    let Version { handler, version, .. } = &deployed.value;
    if deployed.is_new {
        format!("Deployed {handler}, version {version}.")
    } else {
        format!("{handler} is unchanged, at version {version}.")
    }
}

/// Says where a version is served, if it is a webhook handler's.
pub fn webhook_address(settings: &Settings, namespace: Option<&str>, version: &Version) -> Option<String> {
    if !version.deployment.webhook {
        return None;
    }
    let mut url = url::Url::parse(&settings.public_url()).ok()?;
    let namespace = namespace.filter(|&name| name != "default");
    url.path_segments_mut().ok()?.pop_if_empty().push("webhooks").extend(namespace).push(&version.handler);
    Some(format!("Anyone can call it at {url}"))
}

impl VersionFlags {
    pub fn choosing(manifest: Option<PathBuf>, env: Option<String>) -> Self {
        Self { manifest, env, ..Self::default() }
    }

    /// Opens a project, and refuses the flags that do not fit it before anything is built.
    pub fn open_project(&self, folder: &Path) -> anyhow::Result<Project> {
        ensure!(
            self.manifest.is_none(),
            "--manifest is for a component that is already built, and {} is a folder; name the .wasm file, or leave \
             out --manifest",
            folder.display()
        );
        let project = project::open(folder)?;
        self.settings_in(Some(&project.manifest))?;
        Ok(project)
    }

    /// Returns the manifest's settings for the chosen environment, without the other flags.
    fn settings_in(&self, manifest: Option<&Manifest>) -> anyhow::Result<Deployment> {
        let Some(manifest) = manifest else {
            ensure!(self.env.is_none(), "a .wasm file has no environments; name its {MANIFEST} with --manifest");
            return Ok(Deployment::new(""));
        };
        manifest.deployment(self.env.as_deref())
    }

    /// Applies the flags to `deployment`. Returns the handler's name, which is not part of a deployment.
    fn apply(self, deployment: &mut Deployment) -> Option<String> {
        deployment.config.extend(self.config);
        deployment.allow_http.extend(self.allow_http);
        deployment.allow_queues.extend(self.allow_queues);
        deployment.webhook |= self.webhook;
        deployment.memory_mib = self.memory_mib.unwrap_or(deployment.memory_mib);
        deployment.cpu_ms = self.cpu_ms.unwrap_or(deployment.cpu_ms);
        deployment.edition = self.edition.unwrap_or(deployment.edition);
        self.name
    }
}

impl Deployable {
    /// Whether an argument names a project or a component, as opposed to a deployed handler.
    pub fn is_source(argument: &str) -> bool {
        let path = Path::new(argument);
        let is_path = argument.contains('/') || argument.starts_with('.');
        argument.ends_with(".wasm") || path.join(MANIFEST).exists() || (is_path && path.is_dir())
    }

    /// Reads a component and its settings. If `source` is a project's folder, the project is built first.
    pub async fn read(source: &Path, flags: VersionFlags) -> anyhow::Result<Self> {
        let read = |component: &Path| input::file(component, COMPONENT_BYTES);
        let (wasm, manifest) = if source.is_dir() {
            let mut project = flags.open_project(source)?;
            // A TypeScript build depends on the edition and on the config's keys. No build depends on `--env`.
            project.manifest.edition = flags.edition.or(project.manifest.edition);
            project.manifest.config.extend(flags.config.iter().cloned());
            (project.build_then(&terminal::note, read).await?, Some(project.manifest))
        } else {
            (read(source)?, flags.manifest.as_deref().map(project::read_manifest).transpose()?)
        };
        // The manifest's name matters only if no flag replaces it.
        if let Some(manifest) = manifest.as_ref().filter(|_| flags.name.is_none()) {
            let path = flags.manifest.clone().unwrap_or_else(|| source.join(MANIFEST));
            check_name(&format!("`name` in {}", path.display()), &manifest.name)?;
        }
        let mut deployment = flags.settings_in(manifest.as_ref())?;
        let has_manifest = manifest.is_some();
        let unused_environments =
            manifest.as_ref().filter(|_| flags.env.is_none()).and_then(Manifest::environment_names);
        let name = flags
            .apply(&mut deployment)
            .or(manifest.map(|manifest| manifest.name))
            .or_else(|| source.file_stem()?.to_str().map(String::from))
            .context("the file's name cannot name a handler; give --name")?;
        deployment.check_edition()?;
        Ok(Self { name, wasm, deployment, has_manifest, unused_environments })
    }

    /// A forgotten `--env` would otherwise send a developer's settings to production unnoticed.
    pub fn note_unused_environments(&self) {
        if let Some(names) = &self.unused_environments {
            terminal::note(format_args!(
                "warning: no --env was given, so this uses the manifest's top-level settings; its environments are {names}"
            ));
        }
    }

    pub async fn upload(self, client: &mut Client<'_>) -> anyhow::Result<Deployment> {
        let (_, Uploaded { digest }) = client.call(Method::POST, "/v1/components", self.wasm.into()).await?;
        Ok(Deployment { component: digest, ..self.deployment })
    }

    pub async fn deploy(self, client: &mut Client<'_>) -> anyhow::Result<Created<Version>> {
        let path = format!("/v1/handlers/{}/versions", escape(&self.name));
        let deployment = self.upload(client).await?;
        let (status, value) = client.post(&path, &deployment).await?;
        Ok(Created { value, is_new: status == StatusCode::CREATED })
    }
}

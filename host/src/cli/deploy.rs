//! `stepwell deploy`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use http::{Method, StatusCode};

use super::client::{Client, escape};
use super::settings::Settings;
use super::{input, terminal};
use crate::api::Uploaded;
use crate::engine::types::Created;
use crate::model::limits::COMPONENT_BYTES;
use crate::model::origin::OriginPattern;
use crate::model::version::{Deployment, Version};

#[derive(clap::Args)]
pub struct Deploy {
    /// A component
    #[arg(value_name = "FILE.wasm")]
    source: PathBuf,
    #[command(flatten)]
    flags: VersionFlags,
}

#[derive(clap::Args, Default, PartialEq)]
pub struct VersionFlags {
    /// The handler's name [default: the file's]
    #[arg(long)]
    name: Option<String>,
    /// A setting that the handler reads; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::pair)]
    config: Vec<(String, String)>,
    /// An origin that step bodies may call, such as https://api.example.com; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<OriginPattern>,
    /// The most memory that a run may have [default: 256]
    #[arg(long, value_name = "N")]
    memory_mib: Option<u32>,
    /// The most processor time between two operations [default: 30000]
    #[arg(long, value_name = "N")]
    cpu_ms: Option<u32>,
}

/// A component with its settings, read and ready to send.
pub struct Parcel {
    name: String,
    wasm: Vec<u8>,
    deployment: Deployment,
}

impl Deploy {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let parcel = Parcel::read(&self.source, self.flags)?;
        let mut client = Client::connect(settings, None).await?;
        let deployed = parcel.deploy(&mut client).await?;
        client.close().await;
        if settings.json {
            terminal::print_json(&deployed.value)
        } else {
            terminal::print(summary(&deployed))
        }
        Ok(())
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

impl Parcel {
    pub fn read(source: &Path, flags: VersionFlags) -> anyhow::Result<Self> {
        let wasm = input::file(source, COMPONENT_BYTES)?;
        let stem = source.file_stem().and_then(|stem| stem.to_str()).map(String::from);
        let name = flags.name.or(stem).context("the file's name cannot name a handler; give --name")?;
        let mut deployment = Deployment::new("");
        deployment.config.extend(flags.config);
        deployment.allow_http.extend(flags.allow_http);
        deployment.memory_mib = flags.memory_mib.unwrap_or(deployment.memory_mib);
        deployment.cpu_ms = flags.cpu_ms.unwrap_or(deployment.cpu_ms);
        Ok(Self { name, wasm, deployment })
    }

    pub async fn deploy(self, client: &mut Client<'_>) -> anyhow::Result<Created<Version>> {
        let (_, Uploaded { digest }) = client.call(Method::POST, "/v1/components", self.wasm.into()).await?;
        let deployment = Deployment { component: digest, ..self.deployment };
        let (status, value) =
            client.post(&format!("/v1/handlers/{}/versions", escape(&self.name)), &deployment).await?;
        Ok(Created { value, is_new: status == StatusCode::CREATED })
    }
}

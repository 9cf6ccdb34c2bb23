//! `stepwell token`, which creates, lists and revokes API tokens.

use http::Method;

use super::client::{self, Client, escape};
use super::settings::Settings;
use super::{input, terminal};
use crate::engine::types::{IssuedToken, List, NewToken};
use crate::model::token::{Role, Token};

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token for the namespace, and print its value; from then on the HTTP API needs one
    #[command(after_help = "Example: stepwell token create shop --role send --namespace orders")]
    Create {
        /// The token's name, which the journal records
        name: String,
        /// The token's role; admin includes every other, operate includes send, and send includes read
        #[arg(long, value_name = "work|deploy|read|send|operate|admin", value_parser = input::word::<Role>)]
        role: Role,
    },
    /// List the namespace's tokens, without their values
    #[command(after_help = "Example: stepwell token list --namespace orders")]
    List,
    /// Refuse a token from now on
    #[command(after_help = "Example: stepwell token revoke shop --namespace orders")]
    Revoke { name: String },
}

impl TokenCommand {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Create { name, role } => create(settings, NewToken { name, role }).await,
            Self::List => list(settings).await,
            Self::Revoke { name } => revoke(settings, &name).await,
        }
    }
}

async fn create(settings: &Settings, new: NewToken) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    let (_, issued): (_, IssuedToken) = client.post("/v1/tokens", &new).await?;
    client.close().await;
    if settings.json {
        terminal::print_json(&issued);
    } else {
        let Token { name, role, namespace, .. } = issued.token;
        terminal::note(format_args!(
            "The token {name} has the role {} in {namespace}. It is shown only once:",
            role.as_str()
        ));
        terminal::print(issued.value);
    }
    Ok(())
}

async fn list(settings: &Settings) -> anyhow::Result<()> {
    let tokens: List<Token> = client::list(settings, "/v1/tokens?", usize::MAX).await?;
    if settings.json {
        terminal::print_json(&tokens);
    } else if tokens.items.is_empty() {
        terminal::note("No tokens in this namespace. Make one with `stepwell token create`.");
    } else {
        let rows = tokens.items.into_iter().map(|Token { name, role, created_at, revoked_at, .. }| {
            vec![
                name,
                role.as_str().into(),
                created_at.to_string(),
                revoked_at.map(|at| at.to_string()).unwrap_or_default(),
            ]
        });
        terminal::print(terminal::table(&["TOKEN", "ROLE", "CREATED", "REVOKED"], rows));
    }
    Ok(())
}

async fn revoke(settings: &Settings, name: &str) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    client.call::<()>(Method::DELETE, &format!("/v1/tokens/{}", escape(name)), bytes::Bytes::new()).await?;
    client.close().await;
    if settings.json {
        terminal::print_json(&serde_json::json!({ "revoked": name }));
    } else {
        terminal::print(format_args!("The token {name} is revoked."));
    }
    Ok(())
}

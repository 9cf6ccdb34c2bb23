//! `stepwell secret`, which sets, lists and deletes secrets.

use std::io::IsTerminal;

use anyhow::ensure;
use http::Method;

use super::client::{self, Client, escape};
use super::settings::Settings;
use super::{input, terminal};
use crate::engine::types::List;
use crate::model::origin::OriginPattern;
use crate::model::secret::{NewSecret, Secret};

#[derive(clap::Subcommand)]
pub enum SecretCommand {
    /// Set a secret to what is on standard input, less a final line break
    #[command(after_help = "Example: stepwell secret set shop-key --origin https://api.example.com < key.txt")]
    Set(Set),
    /// List secrets, without their values
    #[command(after_help = "Example: stepwell secret list --namespace orders")]
    List,
    /// Delete a secret
    #[command(after_help = "Example: stepwell secret delete shop-key")]
    Delete { name: String },
}

#[derive(clap::Args)]
pub struct Set {
    /// Handlers write {{secret:NAME}} in a header
    name: String,
    /// An origin that it may be sent to; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    origin: Vec<OriginPattern>,
    /// Fill it into a URL's path and query too
    #[arg(long)]
    in_url: bool,
    /// Fill it into a request's body too
    #[arg(long)]
    in_body: bool,
    /// A handler whose step bodies may read it, for signing; may be repeated
    #[arg(long, value_name = "HANDLER")]
    reader: Vec<String>,
    /// Catches a value that is passed as an argument by mistake, so that clap's error does not print it again.
    #[arg(hide = true)]
    stray_value: Option<String>,
}

impl SecretCommand {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let (name, method, body, done) = match self {
            Self::List => return list(settings).await,
            Self::Set(set) => (set.name.clone(), Method::PUT, serde_json::to_vec(&set.read()?)?, "set"),
            Self::Delete { name } => (name, Method::DELETE, Vec::new(), "deleted"),
        };
        let mut client = Client::connect(settings, None).await?;
        client.call::<()>(method, &format!("/v1/secrets/{}", escape(&name)), body.into()).await?;
        client.close().await;
        if settings.json {
            terminal::print_json(&serde_json::json!({ done: name }));
        } else {
            terminal::print(format_args!("The secret {name} is {done}."));
        }
        Ok(())
    }
}

impl Set {
    fn read(self) -> anyhow::Result<NewSecret> {
        ensure!(
            self.stray_value.is_none(),
            "other users can see a command's arguments, so give the value on standard input"
        );
        let value = if std::io::stdin().is_terminal() {
            rpassword::prompt_password("Value: ")?
        } else {
            input::standard_input()?
        };
        // No header can hold a line break. Anywhere else one may be part of the value, as in a key that signs.
        let is_only_for_headers = self.reader.is_empty() && !self.in_url && !self.in_body;
        let value = if is_only_for_headers {
            without_final_blank_lines(&value)
        } else {
            value.strip_suffix("\r\n").or(value.strip_suffix('\n')).unwrap_or(&value)
        };
        if is_only_for_headers && value.contains(['\r', '\n']) {
            terminal::note("warning: the value has a line break, so no header can hold it; set it again on one line");
        } else if value.trim() != value {
            terminal::note(
                "warning: the value starts or ends with white space, which is kept; if that is a mistake, set it again",
            );
        }
        Ok(NewSecret {
            value: value.into(),
            origins: self.origin,
            in_url: self.in_url,
            in_body: self.in_body,
            readers: self.reader,
        })
    }
}

/// Cuts the text at the first line break that only white space follows.
fn without_final_blank_lines(text: &str) -> &str {
    let end = text.trim_end().len();
    text[end..].find(['\r', '\n']).map_or(text, |line_break| &text[..end + line_break])
}

async fn list(settings: &Settings) -> anyhow::Result<()> {
    let secrets: List<Secret> = client::list(settings, "/v1/secrets?", usize::MAX).await?;
    if settings.json {
        terminal::print_json(&secrets);
    } else if secrets.items.is_empty() {
        terminal::note("No secrets. Add one with `stepwell secret set`.");
    } else {
        let rows = secrets.items.into_iter().map(|Secret { name, origins, in_url, in_body, readers, updated_at }| {
            let places = [(true, "headers"), (in_url, "url"), (in_body, "body")];
            let places: Vec<_> =
                places.into_iter().filter_map(|(is_allowed, place)| is_allowed.then_some(place)).collect();
            let origins: Vec<_> = origins.into_iter().map(String::from).collect();
            vec![name, origins.join(" "), places.join(" "), readers.join(" "), updated_at.to_string()]
        });
        terminal::print(terminal::table(&["SECRET", "ORIGINS", "IN", "READERS", "UPDATED"], rows));
    }
    Ok(())
}

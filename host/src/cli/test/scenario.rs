//! A scenario's file. `docs/testing.md` explains its keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize};

use crate::cli::input::{self, HumanDuration};
use crate::model::json::Json;
use crate::model::rows::Status;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default)]
    pub input: Json,
    #[serde(default)]
    pub config: BTreeMap<String, String>,
    /// Other projects or components, for children.
    #[serde(default)]
    pub handlers: Vec<PathBuf>,
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub replies: Vec<Reply>,
    /// How long the scenario continues after the last event.
    #[serde(rename = "for")]
    pub length: Option<HumanDuration>,
    pub expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// The delay since the previous event, or since the start.
    #[serde(default)]
    pub after: HumanDuration,
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default)]
    pub payload: Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    method: Option<String>,
    pub url: String,
    /// How long after its request the reply comes.
    #[serde(default)]
    pub after: HumanDuration,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "keep_null")]
    json: Option<Json>,
    text: Option<String>,
    /// The data of server-sent events.
    stream: Option<Vec<Json>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    status: Option<Status>,
    #[serde(default, deserialize_with = "keep_null")]
    pub output: Option<Json>,
    /// A failure's code.
    pub error: Option<String>,
    pub messages: Option<Vec<Message>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub topic: String,
    pub payload: Json,
}

fn keep_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

impl Scenario {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        Self::parse(&input::text(file)?).with_context(|| format!("{} is not a valid scenario", file.display()))
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let scenario: Self = serde_json::from_str(text)?;
        for reply in &scenario.replies {
            reply.response().with_context(|| format!("in the reply for {}", reply.url))?;
        }
        if let Some(output) = &scenario.expect.output {
            output.check("the expected output")?;
        }
        Json::of(&scenario.expect.messages).check("the list of expected messages")?;
        Ok(scenario)
    }
}

impl Expect {
    pub fn status(&self) -> Status {
        self.status.unwrap_or(if self.error.is_some() { Status::Failed } else { Status::Completed })
    }
}

impl Reply {
    pub fn matches(&self, method: &str, url: &str) -> bool {
        self.method.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(method))
            && self.url.strip_suffix('*').map_or(url == self.url, |start| url.starts_with(start))
    }

    pub fn response(&self) -> anyhow::Result<http::Response<Bytes>> {
        let event = |data: &Json| {
            let text = serde_json::from_str(data.as_str()).unwrap_or_else(|_| data.as_str().replace(['\r', '\n'], " "));
            format!("data: {}\n\n", text.replace('\n', "\ndata: "))
        };
        let bodies = [
            self.json.as_ref().map(|json| ("application/json", json.as_str().to_owned())),
            self.text.clone().map(|text| ("text/plain; charset=utf-8", text)),
            self.stream.as_ref().map(|stream| ("text/event-stream", stream.iter().map(event).collect())),
        ];
        let mut bodies = bodies.into_iter().flatten();
        let (media_type, body) = bodies.next().unwrap_or(("text/plain", String::new()));
        ensure!(bodies.next().is_none(), "give only one of `json`, `text` and `stream`");
        let response = http::Response::builder().status(self.status.unwrap_or(200));
        let mut response =
            self.headers.iter().fold(response, |all, (name, value)| all.header(name, value)).body(body.into())?;
        response.headers_mut().entry("content-type").or_insert(media_type.try_into()?);
        Ok(response)
    }
}

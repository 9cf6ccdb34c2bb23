//! A mock of OpenAI's and Anthropic's APIs, and of the service behind the tool `lookup`.
//!
//! It holds every request until the test answers it, so a test accounts for each request that an agent makes.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::*;

pub struct Model {
    pub origin: String,
    requests: Mutex<mpsc::UnboundedReceiver<Request>>,
}

pub struct Request {
    path: String,
    pub body: String,
    reply: oneshot::Sender<Response>,
}

/// A reply whose events the test sends bit by bit. Dropping it ends the body cleanly, wherever the events have got to.
pub struct Streaming {
    vendor: Vendor,
    unsent: VecDeque<String>,
    body: mpsc::UnboundedSender<io::Result<String>>,
}

impl Model {
    pub async fn new() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let (arrivals, requests) = mpsc::unbounded_channel();
        let hold = async move |uri: http::Uri, body: String| {
            let (reply, replied) = oneshot::channel();
            let _ = arrivals.send(Request { path: uri.path().into(), body, reply });
            replied.await.unwrap_or_else(|_| StatusCode::GONE.into_response())
        };
        let router = axum::Router::new().fallback(hold).layer(axum::extract::DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { origin, requests: Mutex::new(requests) }
    }

    async fn next(&self) -> Request {
        self.requests.lock().await.recv().await.unwrap()
    }

    /// Returns the next request, which that run or its child is to make.
    pub async fn request(&self, host: &Api, id: &str) -> Request {
        while_open(host, id, self.next()).await
    }

    /// Returns the requests of `lookup` with these texts, in this order, once all of them are open together.
    pub async fn lookups<const N: usize>(&self, host: &Api, id: &str, texts: [&str; N]) -> [Request; N] {
        let mut held = Vec::new();
        while held.len() < N {
            held.push(self.request(host, id).await);
        }
        texts.map(|text| {
            let place = held.iter().position(|request| request.path == "/tool" && request.body == text);
            held.remove(place.unwrap_or_else(|| panic!("no lookup of {text} is among {held:?}")))
        })
    }

    /// Awaits `outcome`, and fails if a request comes before it.
    pub async fn stays_quiet<T>(&self, outcome: impl Future<Output = T>) -> T {
        tokio::select! {
            biased;
            request = self.next() => panic!("an unexpected request: {request:?}"),
            value = outcome => value,
        }
    }
}

impl std::fmt::Debug for Request {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {:.2000}", self.path, self.body)
    }
}

impl Request {
    pub fn vendor(&self) -> Vendor {
        match &*self.path {
            "/v1/chat/completions" => Vendor::OpenAi,
            "/v1/messages" => Vendor::Anthropic,
            _ => panic!("this is not a model call: {self:?}"),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("this is not a model call: {self:?}"))
    }

    /// Returns what the model sees, in one form for both vendors: `ROLE: TEXT`, `call ID` or `result of ID: TEXT`.
    pub fn messages(&self) -> Vec<String> {
        let request = self.json();
        let mut lines = Vec::from_iter(blocks(&request["system"]).iter().map(|block| line("system", block)));
        for message in request["messages"].as_array().unwrap() {
            let role = match message["tool_call_id"].as_str() {
                Some(id) => format!("result of {id}"),
                None => message["role"].as_str().unwrap().into(),
            };
            lines.extend(blocks(&message["content"]).iter().map(|block| line(&role, block)));
            lines.extend(blocks(&message["tool_calls"]).iter().map(|call| line(&role, call)));
        }
        lines
    }

    /// Checks the last messages that the model sees.
    #[track_caller]
    pub fn ends_with(self, last: &[&str]) -> Self {
        let messages = self.messages();
        assert_eq!(messages[messages.len().saturating_sub(last.len())..], *last);
        self
    }

    pub fn respond(self, response: impl IntoResponse) {
        // The caller may have gone.
        let _ = self.reply.send(response.into_response());
    }

    /// Answers a model call in full, as a stream if it asks for one.
    pub fn answer(self, answer: &Answer) {
        if self.json()["stream"] == true {
            self.begin(answer).finish();
        } else {
            let whole = self.vendor().whole(answer);
            self.respond(axum::Json(whole));
        }
    }

    pub fn refuse(self, status: u16, retry_after: Option<&'static str>) {
        let error = axum::Json(self.vendor().error(status));
        let header = retry_after.map(|seconds| [("retry-after", seconds)]);
        self.respond((StatusCode::from_u16(status).unwrap(), header, error));
    }

    /// Sends the head of a stream, and none of its events yet.
    pub fn begin(self, answer: &Answer) -> Streaming {
        let (vendor, request) = (self.vendor(), self.json());
        assert_eq!(request["stream"], true);
        let (body, mut sent) = mpsc::unbounded_channel();
        let events = futures::stream::poll_fn(move |context| sent.poll_recv(context));
        self.respond(([("content-type", "text/event-stream")], Body::from_stream(events)));
        Streaming { vendor, unsent: vendor.events(answer, &request).into(), body }
    }
}

impl Streaming {
    /// Sends the events up to and including the first that has this text.
    pub fn through(mut self, text: &str) -> Self {
        let count = self.unsent.iter().position(|event| event.contains(text)).unwrap() + 1;
        let _ = self.body.send(Ok(self.unsent.drain(..count).collect()));
        self
    }

    /// Sends the first half of the next event.
    pub fn and_a_half(self) -> Self {
        let _ = self.body.send(Ok(self.unsent[0][..self.unsent[0].len() / 2].into()));
        self
    }

    pub fn finish(self) {
        let _ = self.body.send(Ok(self.unsent.into_iter().collect()));
    }

    pub fn break_connection(self) {
        let _ = self.body.send(Err(io::Error::other("cut")));
    }

    /// Sends the error that a reply with this status would have, as the stream's last event.
    pub fn fail(self, status: u16) {
        let _ = self.body.send(Ok(self.vendor.event(&self.vendor.error(status))));
    }

    pub async fn loses_its_reader(&self) {
        tokio::time::timeout(Duration::from_secs(90), self.body.closed()).await.expect("the agent hangs up");
    }
}

/// Both vendors take a string in place of a list with one block of text.
fn blocks(content: &Value) -> Vec<Value> {
    match content {
        Value::Array(blocks) => blocks.clone(),
        Value::String(text) if !text.is_empty() => vec![json!({"type": "text", "text": text})],
        _ => Vec::new(),
    }
}

fn line(role: &str, block: &Value) -> String {
    let field = |name: &str| block[name].as_str().unwrap_or_else(|| panic!("{block} has no {name}"));
    match field("type") {
        "function" | "tool_use" => format!("call {}", field("id")),
        "thinking" => format!("thought {}, {}", field("thinking"), field("signature")),
        "tool_result" => line(&format!("result of {}", field("tool_use_id")), &blocks(&block["content"])[0]),
        _ => format!("{role}: {}", field("text")),
    }
}

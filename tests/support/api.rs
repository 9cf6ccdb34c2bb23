//! A client of the HTTP API, over a socket or straight into a router.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use futures::FutureExt;
use http::Request;
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tower::ServiceExt;

use super::*;

/// The first upload of a component compiles it into the shared cache. Other tests wait for that upload, since they
/// would otherwise all compile the same component at once.
static FIRST_UPLOADS: Mutex<BTreeMap<String, Arc<OnceCell<()>>>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Api {
    router: Option<Router>,
    http: Client<HttpConnector, Body>,
    pub url: String,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn has(&self, status: u16) {
        assert_eq!(self.status, status, "{}", self.text);
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        self.has(status);
        if self.text.is_empty() { Value::Null } else { self.json() }
    }

    /// Checks that the reply is a refusal with this status and code, and returns its body.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> Value {
        let problem = self.expect(status);
        assert_eq!((&problem["code"], &problem["status"]), (&json!(code), &json!(status)), "{problem}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        problem
    }
}

impl Api {
    pub fn at(url: &str) -> Self {
        Self {
            router: None,
            http: Client::builder(TokioExecutor::new()).build_http(),
            url: url.into(),
            headers: Vec::new(),
        }
    }

    pub fn of(router: Router) -> Self {
        Self { router: Some(router), ..Self::at("") }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        Self { headers: [&self.headers[..], &[(name, value.into())]].concat(), ..self.clone() }
    }

    pub async fn open(&self, method: &str, path: &str, body: impl Into<Body>) -> (http::response::Parts, Body) {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let request = request.body(body.into()).unwrap();
        match &self.router {
            Some(router) => router.clone().oneshot(request).await.unwrap().into_parts(),
            None => self.http.request(request).await.unwrap().map(Body::new).into_parts(),
        }
    }

    pub async fn call(&self, method: &str, path: &str, body: impl Into<Body>) -> Reply {
        let (parts, body) = self.open(method, path, body).await;
        let text = String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into_owned();
        Reply { status: parts.status.as_u16(), headers: parts.headers, text }
    }

    /// Returns `None` if the connection fails before the reply's head has come.
    pub async fn try_open(&self, method: &str, path: &str, body: impl Into<Body>) -> Option<(u16, Body)> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url)).body(body.into()).unwrap();
        let (head, body) = self.http.request(request).await.ok()?.into_parts();
        Some((head.status.as_u16(), Body::new(body)))
    }

    /// Returns `None` if the connection fails before the whole reply has come.
    pub async fn try_call(&self, method: &str, path: &str, body: impl Into<Body>) -> Option<(u16, Bytes)> {
        let (status, body) = self.try_open(method, path, body).await?;
        Some((status, body.collect().await.ok()?.to_bytes()))
    }

    pub async fn try_post(&self, path: &str, body: &Value) -> Option<(u16, Value)> {
        let (status, reply) = self.try_call("POST", path, body.to_string()).await?;
        Some((status, serde_json::from_slice(&reply).unwrap()))
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.call("GET", path, ()).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.call("POST", path, body.to_string()).await
    }

    /// Follows the cursors, and returns the items of every page.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        let joint = if path.contains('?') { '&' } else { '?' };
        loop {
            let page = self.get(&format!("{path}{joint}{cursor}")).await.expect(200);
            items.extend(page["items"].as_array().unwrap().clone());
            let Some(next) = page["next"].as_str() else { return items };
            cursor = format!("cursor={next}");
        }
    }

    /// Returns the component's digest.
    async fn upload(&self, file: &str) -> Value {
        self.call("POST", "/v1/components", std::fs::read(component(file)).unwrap()).await.expect(200)["digest"].take()
    }

    pub async fn deploy(&self, handler: &str, file: &str, mut settings: Value) -> Value {
        let first = FIRST_UPLOADS.lock().entry(file.into()).or_default().clone();
        first.get_or_init(|| self.upload(file).map(drop)).await;
        settings["component"] = self.upload(file).await;
        self.post(&format!("/v1/handlers/{handler}/versions"), settings).await.expect(201)
    }

    /// Deploys a probe that does `ops` when its input is `null`.
    pub async fn deploy_ops(&self, language: &str, ops: Value) -> Value {
        self.deploy("probe", &format!("probe-{language}"), json!({"config": {"ops": ops.to_string()}})).await
    }

    pub async fn upgrade(&self, body: Value) -> Value {
        self.post("/v1/handlers/probe/upgrade", body).await.expect(200)
    }

    /// Returns the value of one series of `/metrics`, such as `runs_handed_back_total`.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = self.get("/metrics").await.text;
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("stepwell_{series} ")));
        value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
    }

    pub async fn verb(&self, id: &str, verb: &str, body: Value) -> Reply {
        self.post(&format!("/v1/runs/{id}/{verb}"), body).await
    }

    /// Applies a verb to a run, and returns whether the verb was recorded.
    pub async fn order(&self, id: &str, verb: &str, body: Value) -> bool {
        self.verb(id, verb, body).await.expect(200)["recorded"].as_bool().unwrap()
    }

    pub async fn reaches(&self, id: &str, status: &str) -> Value {
        until(status, async || {
            Some(self.get(&format!("/v1/runs/{id}")).await.json()).filter(|run| run["status"] == status)
        })
        .await
    }

    /// Starts the probe, with more fields for the request.
    pub async fn start_with(&self, ops: Value, mut more: Value) -> String {
        (more["handler"], more["input"]) = ("probe".into(), ops);
        self.post("/v1/runs", more).await.expect(201)["id"].as_str().unwrap().into()
    }

    pub async fn kinds(&self, id: &str) -> Value {
        column(&self.journal(id).await, "kind")
    }

    pub async fn start_handler(&self, handler: &str, input: Value) -> String {
        self.post("/v1/runs", json!({"handler": handler, "input": input})).await.expect(201)["id"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Starts the probe.
    pub async fn start(&self, ops: Value) -> String {
        self.start_handler("probe", ops).await
    }

    /// Runs the probe to its end, and returns its output.
    pub async fn probe(&self, ops: Value) -> Value {
        self.output(&self.start(ops).await).await
    }

    pub async fn run(&self, id: &str) -> Value {
        self.get(&format!("/v1/runs/{id}")).await.expect(200)
    }

    /// Waits until the run has ended or is blocked, and checks that it has this status.
    pub async fn settled(&self, id: &str, status: &str) -> Value {
        let run = self.get(&format!("/v1/runs/{id}?wait=90s")).await.expect(200);
        assert_eq!(run["status"], status, "{run}");
        run
    }

    pub async fn output(&self, id: &str) -> Value {
        self.settled(id, "completed").await["output"].take()
    }

    /// Waits until the run is parked with that operation open.
    pub async fn parked(&self, id: &str, operation: u64) -> Value {
        let parked = async || {
            let run = self.run(id).await;
            assert!(["pending", "running", "waiting"].contains(&run["status"].as_str().unwrap()), "{run}");
            let is_open = run["waiting_on"].as_array().unwrap().iter().any(|wait| wait["operation"] == operation);
            (run["status"] == "waiting" && is_open).then_some(run)
        };
        // The host reads a run's row before its waits, so the first match may have the row of an earlier wait.
        until("the run parks", async || {
            parked().await?;
            parked().await
        })
        .await
    }

    pub async fn offer(&self, id: &str, event: impl ToString) -> Reply {
        self.post(&format!("/v1/runs/{id}/events"), event).await
    }

    pub async fn send(&self, id: &str, event_type: &str, payload: impl Into<Value>) {
        self.offer(id, json!({"type": event_type, "payload": payload.into()})).await.expect(201);
    }

    /// Asks a run, and waits for the outcome.
    pub async fn ask(&self, id: &str, event_type: &str, payload: impl Into<Value>) -> Reply {
        self.ask_with(id, json!({"type": event_type, "payload": payload.into()}), "60s").await
    }

    /// Asks a run with a whole request. With a `wait` of `0s`, the reply comes once the ask has been accepted.
    pub async fn ask_with(&self, id: &str, ask: impl ToString, wait: &str) -> Reply {
        self.post(&format!("/v1/runs/{id}/ask?wait={wait}"), ask).await
    }

    pub async fn state(&self, id: &str) -> Value {
        self.get(&format!("/v1/runs/{id}/state")).await.expect(200)
    }

    /// Returns, for each event in the run's mailbox, whether it has been consumed.
    pub async fn consumed(&self, id: &str) -> Value {
        column(&self.list(&format!("/v1/runs/{id}/events")).await, "consumed")
    }

    /// Returns the whole journal, having checked that it has no gap and no entry after the run's end.
    pub async fn journal(&self, id: &str) -> Vec<Value> {
        let entries = self.list(&format!("/v1/runs/{id}/journal?limit=1000")).await;
        for (entry, seq) in entries.iter().zip(1..) {
            assert_eq!(entry["seq"], seq);
            assert!(
                seq == entries.len()
                    || !["run.completed", "run.failed", "run.cancelled"].contains(&entry["kind"].as_str().unwrap())
            );
        }
        entries
    }

    pub async fn entries(&self, id: &str, kind: &str) -> Vec<Value> {
        self.journal(id).await.into_iter().filter(|entry| entry["kind"] == kind).collect()
    }

    /// Waits for the `count`th entry of a kind.
    pub async fn entry(&self, id: &str, kind: &str, count: usize) -> Value {
        until(kind, async || self.entries(id, kind).await.into_iter().nth(count - 1)).await
    }

    pub async fn logs(&self, id: &str) -> Value {
        column(&self.entries(id, "log").await, "message")
    }
}

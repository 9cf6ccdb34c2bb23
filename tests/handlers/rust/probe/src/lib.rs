//! Does what its input says, and returns the results. `tests/README.md` lists the operations.

mod asks;
mod blobs;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::hint::black_box;
use std::task::{self, Poll, Waker};
use std::time::{Duration, SystemTime};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use stepwell_sdk::{
    Attempt, Child, Context, Failure, Link, OnExhausted, Result, WebhookRequest, handler, http, join_all, map, race_all,
};

type Json = Box<RawValue>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Op {
    op: String,
    name: Option<String>,
    value: Json,
    attempts: Option<u32>,
    delay_ms: Option<u64>,
    backoff: Option<f64>,
    timeout_ms: Option<u64>,
    on_exhausted: Option<String>,
    fingerprint: Option<Json>,
    fail: u32,
    permanent: bool,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    secret: Option<String>,
    work_ms: u64,
    size: Option<usize>,
    #[serde(rename = "do")]
    inner: Option<Json>,
    #[serde(rename = "type")]
    event_type: String,
    prompt: Option<Json>,
    limit: Option<u32>,
    ms: u64,
    times: u32,
    ops: Ops,
    #[serde(rename = "else")]
    otherwise: Vec<Op>,
    text: Option<String>,
    message: Option<String>,
    interrupt_on: Option<String>,
    usage: BTreeMap<String, f64>,
    emit: Vec<Json>,
    first: Vec<Op>,
    clean_up: Option<Vec<Op>>,
    on_failure: Option<Vec<Op>>,
    flag: String,
    topic: String,
    payload: Json,
    current: Option<u64>,
    total: Option<u64>,
    handler: String,
    input: Json,
    id: Option<String>,
    detached: bool,
    budget: BTreeMap<String, f64>,
    concurrency_key: Option<String>,
    concurrency_limit: Option<u32>,
    run: String,
    key_header: Option<String>,
    latest_version: bool,
    task: String,
    queue: Option<String>,
    heartbeat_ms: Option<u64>,
    bytes: Option<u64>,
    blob: Option<Json>,
    range: Option<Vec<Option<u64>>>,
    throttle: Option<String>,
    throttle_key: Option<serde_json::Value>,
    priority: Option<i32>,
    label: String,
    refuse: Option<String>,
    bug: bool,
    wake: bool,
    start: Option<asks::NewRun>,
    idempotency_key: Option<String>,
    once: bool,
    key: String,
    ttl_ms: Option<u64>,
}

/// With their text, for `continue`.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Json")]
struct Ops {
    text: Option<Json>,
    list: Vec<Op>,
}

impl TryFrom<Json> for Ops {
    type Error = serde_json::Error;

    fn try_from(text: Json) -> serde_json::Result<Self> {
        Ok(Self { list: serde_json::from_str::<Option<_>>(text.get())?.unwrap_or_default(), text: Some(text) })
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Json")]
enum Input {
    Ops(Option<Vec<Op>>),
    /// A webhook's request, with its text.
    Request(WebhookRequest, Json),
}

impl TryFrom<Json> for Input {
    type Error = serde_json::Error;

    fn try_from(text: Json) -> serde_json::Result<Self> {
        let fields = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text.get());
        if fields.is_ok_and(|fields| fields.contains_key("method")) {
            return Ok(Self::Request(serde_json::from_str(text.get())?, text));
        }
        serde_json::from_str(text.get()).map(Self::Ops)
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output {
    Results(Vec<Json>),
    Reply(Json),
}

struct Probe {
    ctx: Context,
    results: RefCell<Vec<Json>>,
    flags: RefCell<BTreeSet<String>>,
    awaiting_flags: RefCell<Vec<Waker>>,
    reply: RefCell<Option<Json>>,
}

/// Does a step's `clean_up` if its body is dropped before it has ended.
struct CleanUp<'a> {
    probe: &'static Probe,
    name: &'a str,
    ops: Option<&'a [Op]>,
}

impl Drop for CleanUp<'_> {
    fn drop(&mut self) {
        let Some(ops) = self.ops else { return };
        // A destructor cannot await, so an operation that would have to wait gives `null`.
        let poll_once =
            |op| match Box::pin(self.probe.run(op)).as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
                Poll::Ready(result) => result.ok(),
                Poll::Pending => None,
            };
        let results: Vec<_> = ops.iter().map(poll_once).collect();
        println!("{}", json!({ "stopped": self.name, "results": results }));
    }
}

/// A step and a call have the same builders, but no common trait.
macro_rules! with_step_options {
    ($operation:expr, $op:expr) => {{
        let (mut operation, op) = ($operation, $op);
        if let Some(attempts) = op.attempts {
            operation = operation.attempts(attempts);
        }
        if let Some(delay_ms) = op.delay_ms {
            operation = operation.delay(Duration::from_millis(delay_ms));
        }
        if let Some(backoff) = op.backoff {
            operation = operation.backoff(backoff);
        }
        if let Some(timeout_ms) = op.timeout_ms {
            operation = operation.timeout(Duration::from_millis(timeout_ms));
        }
        if op.on_exhausted.as_deref() == Some("block") {
            operation = operation.on_exhausted(OnExhausted::Block);
        }
        if let Some(fingerprint) = &op.fingerprint {
            operation = operation.fingerprint(fingerprint);
        }
        if let Some(event_type) = &op.interrupt_on {
            operation = operation.interrupt_on(event_type);
        }
        if let Some(throttle) = &op.throttle {
            operation = operation.throttle(throttle);
        }
        if let Some(key) = &op.throttle_key {
            operation = operation.throttle_key(text_of(key));
        }
        operation
    }};
}

#[handler]
async fn probe(ctx: Context, input: Input) -> Result<Output> {
    let parse =
        |given: Option<String>| serde_json::from_str(&given.or_else(|| ctx.config("ops")).unwrap_or("[]".into()));
    let (ops, request) = match input {
        Input::Ops(Some(ops)) => (ops, None),
        Input::Ops(None) => (parse(None)?, None),
        Input::Request(mut request, text) => (parse(request.query.remove("ops"))?, Some(text)),
    };
    let more: Vec<Op> = ctx.config("more").map_or(Ok(Vec::new()), |more| serde_json::from_str(&more))?;
    // An answer cannot borrow from the handler.
    let probe: &Probe = Box::leak(Box::new(Probe {
        ctx,
        results: RefCell::default(),
        flags: RefCell::default(),
        awaiting_flags: RefCell::default(),
        reply: RefCell::default(),
    }));
    for op in ops.iter().chain(&more) {
        let result = probe.run(op).await?;
        probe.results.borrow_mut().push(result);
    }
    let results = probe.results.take();
    let Some(request) = request else { return Ok(Output::Results(results)) };
    let echo = || format!(r#"{{"status":200,"body":{{"request":{request},"results":{}}}}}"#, encode(results));
    Ok(Output::Reply(probe.reply.take().map_or_else(|| RawValue::from_string(echo()), Ok)?))
}

impl Probe {
    /// Only `fail` and `on_failure` give an error. Every other failure is a result.
    async fn run(&'static self, op: &Op) -> Result<Json> {
        let nested = |op| Box::pin(self.run(op));
        Ok(match &*op.op {
            "fail" => {
                return Err(Failure::permanent(
                    "failed",
                    op.message.as_deref().unwrap_or("the probe was told to fail"),
                ));
            }
            "all" => encode(join_all(op.ops.list.iter().map(nested)).await.into_iter().collect::<Result<Vec<_>>>()?),
            "map" => encode(map(&op.ops.list, op.limit.unwrap_or(1) as usize, nested).await?),
            "race" => {
                let (index, result) = race_all(op.ops.list.iter().map(nested)).await;
                RawValue::from_string(format!(r#"{{"index":{index},"result":{}}}"#, result?))?
            }
            "patched" => {
                let is_new = self.ctx.patched(op.name.as_ref().unwrap_or(&op.op))?;
                let mut results = vec![encode(is_new)];
                for op in if is_new { &op.ops.list } else { &op.otherwise } {
                    results.push(nested(op).await?);
                }
                encode(results)
            }
            "repeat" => {
                let mut results = Vec::new();
                for op in (0..op.times).flat_map(|_| &op.ops.list) {
                    results.push(nested(op).await?);
                }
                encode(results)
            }
            _ => match self.single(op).await {
                Ok(result) => result,
                Err(error) if let Some(ops) = &op.on_failure => {
                    for op in ops {
                        nested(op).await?;
                    }
                    return Err(error);
                }
                Err(error) => encode(json!({ "error": error.code(), "message": error.message() })),
            },
        })
    }

    async fn single(&'static self, op: &Op) -> Result<Json> {
        let (ctx, name) = (self.ctx, op.name.as_ref().unwrap_or(&op.op));
        Ok(match &*op.op {
            "step" | "echo" => self.step(name, op).await?,
            "call" => {
                let mut call = ctx.call::<Json>(&op.task, &self.or_last(&op.input));
                if let Some(queue) = &op.queue {
                    call = call.queue(queue);
                }
                if let Some(heartbeat_ms) = op.heartbeat_ms {
                    call = call.heartbeat(Duration::from_millis(heartbeat_ms));
                }
                with_step_options!(call, op).await?
            }
            "put-blob" | "get-blob" | "send-blob" => {
                let blob = self.or_last(op.blob.as_deref().unwrap_or(RawValue::NULL));
                with_step_options!(ctx.step(name, |attempt| blobs::body(op, &blob, attempt)), op).await?
            }
            "fetch" => encode(http::get(op.url.clone().unwrap_or_default()).send().await?.text().await?),
            "wait" => {
                let mut wait = ctx.wait_for_event::<Json>(&op.event_type).name(name);
                if let Some(prompt) = &op.prompt {
                    wait = wait.prompt(prompt);
                }
                let event = match op.timeout_ms {
                    Some(timeout_ms) => wait.timeout(Duration::from_millis(timeout_ms)).await?,
                    None => Some(wait.await?),
                };
                RawValue::from_string(
                    event.map_or("null".into(), |event| format!(r#"{{"payload":{}}}"#, event.payload)),
                )?
            }
            "take" => {
                let mut take = ctx.take_events::<Json>(&op.event_type).name(name);
                if let Some(limit) = op.limit {
                    take = take.limit(limit);
                }
                encode(take.await?.into_iter().map(|event| event.payload).collect::<Vec<_>>())
            }
            "sleep" => encode(ctx.sleep(name, Duration::from_millis(op.ms)).await?),
            "publish" => encode(ctx.publish(&op.topic, &op.payload).await?),
            "status" => {
                ctx.report_status(op.message.as_deref().unwrap_or_default());
                Json::default()
            }
            "label" => {
                let value: Option<serde_json::Value> = serde_json::from_str(op.value.get())?;
                encode(ctx.set_label(&op.label, value.as_ref().map(text_of).as_deref())?)
            }
            "progress" => encode(ctx.report_progress(name, op.current, op.total)?),
            "usage" => encode(op.usage.iter().try_for_each(|(metric, &amount)| ctx.report_usage(metric, amount))?),
            "child" => with_options::<Json>(ctx.child(&op.handler, &op.input), name, op).await?,
            "start-child" => encode(with_options(ctx.start_child(&op.handler, &op.input), name, op).await?),
            "await-child" => ctx.await_child(&op.run).name(name).await?,
            "cancel-child" => encode(ctx.cancel_child(&op.run).name(name).await?),
            "send" => encode(asks::send(ctx, name, op).await?),
            "ask" => asks::ask(ctx, name, op).await?,
            "on_ask" => encode(asks::listen(self, op.clone())?),
            "woken" => poll_fn(|context| self.poll_flag(asks::WOKEN, context)).await,
            "finish_asks" => encode(ctx.finish_asks().await?),
            "state" => encode(ctx.set_state(&op.key, &op.value)?),
            "get_state" => ctx.get_state(&op.run).name(name).await?,
            "link" => {
                let link = ctx.create_link(&op.run).name(name);
                encode(op.ttl_ms.map(Duration::from_millis).into_iter().fold(link, Link::ttl).await?)
            }
            "reply" => {
                self.reply.replace(Some(op.value.clone()));
                Json::default()
            }
            "hook" => {
                let hook = ctx.create_hook(&op.event_type).name(name);
                let hook = if op.once { hook.once() } else { hook };
                encode(op.key_header.iter().fold(hook, |hook, header| hook.key_header(header)).await?)
            }
            "continue" if op.latest_version => ctx.continue_as_new(&op.ops.text).latest_version().await?,
            "continue" => ctx.continue_as_new(&op.ops.text).await?,
            "id" => encode(ctx.info().id),
            "parent" => encode(ctx.info().parent),
            "entropy" => {
                let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis();
                let random = getrandom::u64().map_err(|error| Failure::permanent("random", error))?;
                encode(json!({ "now": now, "random": (random >> 11) as f64 / (1u64 << 53) as f64 }))
            }
            "note" => {
                let note = format!("{name} {} {}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis(), uuid::Uuid::new_v4());
                println!("{note}");
                self.results.borrow_mut().push(encode(note));
                Json::default()
            }
            "uuid" => encode(uuid::Uuid::new_v4().to_string()),
            "print" => {
                println!("{}", op.text.as_deref().unwrap_or_default());
                Json::default()
            }
            "set-flag" => {
                self.set_flag(&op.flag);
                Json::default()
            }
            "await-flag" => poll_fn(|context| self.poll_flag(&op.flag, context)).await,
            "churn" => {
                poll_fn(|context| {
                    context.waker().wake_by_ref();
                    Poll::Pending
                })
                .await
            }
            "spin" => loop {
                black_box(());
            },
            "alloc" => loop {
                black_box(vec![1u8; 1 << 20].leak());
            },
            "trap" => panic!("the probe was told to trap"),
            unknown => return Err(Failure::permanent("unknown-op", format!("there is no operation {unknown:?}"))),
        })
    }

    /// The string `$last` stands for the previous operation's result.
    fn or_last(&self, value: &RawValue) -> Json {
        if value.get() != r#""$last""# {
            return value.to_owned();
        }
        self.results.borrow().last().cloned().unwrap_or_default()
    }

    fn set_flag(&self, flag: &str) {
        self.flags.borrow_mut().insert(flag.into());
        self.awaiting_flags.take().into_iter().for_each(Waker::wake);
    }

    fn poll_flag(&self, flag: &str, context: &task::Context) -> Poll<Json> {
        if self.flags.borrow().contains(flag) {
            return Poll::Ready(Json::default());
        }
        self.awaiting_flags.borrow_mut().push(context.waker().clone());
        Poll::Pending
    }

    async fn step(&'static self, name: &str, op: &Op) -> Result<Json> {
        let value = if op.op == "echo" { encode(&*self.results.borrow()) } else { op.value.clone() };
        let step = self.ctx.step(name, |attempt| Box::pin(self.body_with_clean_up(name, op, &value, attempt)));
        with_step_options!(step, op).await
    }

    async fn body_with_clean_up(&'static self, name: &str, op: &Op, value: &Json, attempt: Attempt) -> Result<Json> {
        let mut clean_up = CleanUp { probe: self, name, ops: op.clean_up.as_deref() };
        let result = self.body(op, value, attempt).await;
        clean_up.ops = None;
        result
    }

    async fn body(&'static self, op: &Op, value: &Json, attempt: Attempt) -> Result<Json> {
        for first in &op.first {
            self.run(first).await?;
        }
        op.usage.iter().try_for_each(|(metric, &amount)| attempt.report_usage(metric, amount))?;
        (0..op.times.max(1)).flat_map(|_| &op.emit).try_for_each(|chunk| attempt.emit(chunk))?;
        if op.work_ms > 0 {
            attempt.sleep(Duration::from_millis(op.work_ms)).await;
        }
        let mut value = op.size.map_or_else(|| value.clone(), |size| encode("x".repeat(size)));
        if let Some(url) = &op.url {
            let request =
                op.headers.iter().fold(http::post(url), |request, (name, value)| request.header(name, &**value));
            let reply = request.header("idempotency-key", &*attempt.key).json(&value).send().await;
            let retryable = |error: Failure| match error.code().strip_prefix("http-").map(str::parse::<u16>) {
                Some(Ok(_)) if !error.is_retryable() => Failure::retryable(error.code(), error.message()),
                _ => error,
            };
            value = encode(reply.map_err(retryable)?.text().await?);
        }
        if let Some(name) = &op.secret {
            value = encode(attempt.secret(name)?.len());
        }
        if attempt.number <= op.fail {
            let fail = if op.permanent { Failure::permanent } else { Failure::retryable };
            return Err(fail("failed", format!("attempt {} was told to fail", attempt.number)));
        }
        if let Some(inner) = &op.inner {
            let named = serde_json::from_str(inner.get()).map(|op| Op { op, ..Op::default() });
            return self.single(&named.or_else(|_| serde_json::from_str(inner.get()))?).await;
        }
        Ok(value)
    }
}

fn encode(value: impl Serialize) -> Json {
    serde_json::value::to_raw_value(&value).expect("the probe's results are JSON")
}

/// The other SDKs take an integer in place of text.
fn text_of(id: &serde_json::Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), String::from)
}

fn with_options<T>(child: Child<T>, name: &str, op: &Op) -> Child<T> {
    let mut child = child.name(name);
    child = op.id.iter().fold(child, Child::id);
    child = op.budget.iter().fold(child, |child, (metric, &most)| child.budget(metric, most));
    child = op.concurrency_key.iter().fold(child, Child::concurrency_key);
    child = op.concurrency_limit.into_iter().fold(child, Child::concurrency_limit);
    child = op.priority.into_iter().fold(child, Child::priority);
    if op.detached { child.detached() } else { child }
}

//! The interfaces of `wit/task.wit` as native modules, in the shapes that `host.d.ts` declares.

use glue::{Exports, Text};
use rquickjs::function::Opt;
use rquickjs::{Array, BigInt, Coerced, Ctx, FromJs, IntoJs, Object, Result, Value};

use crate::Failure;
use crate::names::Name;
use crate::stepwell::task::operations::{Attempt, Event, Outcome, Progress};
use crate::stepwell::task::turns::{BodiesTurn, Stopped, Turn};
use crate::stepwell::task::{context, operations, turns};

/// A `u64`, which JavaScript gives as a number or a `bigint`, and gets as a `bigint`.
struct Count(u64);

impl<'js> FromJs<'js> for Count {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        match value.try_into_big_int() {
            Ok(big) => big.to_i64().map(|count| Self(count as u64)),
            Err(number) => f64::from_js(ctx, number).map(|count| Self(count as u64)),
        }
    }
}

impl<'js> IntoJs<'js> for Count {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        BigInt::from_u64(ctx.clone(), self.0).map(BigInt::into_value)
    }
}

/// An argument that may be left out, `undefined` or `null`.
type Optional<T> = Opt<Option<T>>;
type Options<'js> = Optional<Text<'js>>;

fn text(options: Options<'_>) -> Option<String> {
    options.0.flatten().map(|text| text.to_owned())
}

fn count(count: Optional<Count>) -> Option<u64> {
    count.0.flatten().map(|count| count.0)
}

macro_rules! object {
    ($ctx:expr, { $($key:ident: $value:expr),* $(,)? }) => {{
        let object = Object::new($ctx.clone())?;
        $(object.set(Name::$key, $value)?;)*
        Ok(object.into_value())
    }};
}

impl<'js> IntoJs<'js> for Failure {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        object!(ctx, { Code: self.code, Message: self.message, Retryable: self.retryable, Extra: self.extra })
    }
}

impl<'js> IntoJs<'js> for Event {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        object!(ctx, {
            Id: self.id,
            EventType: self.event_type,
            Payload: self.payload,
            AcceptedAt: Count(self.accepted_at),
            Extra: self.extra,
        })
    }
}

impl<'js> IntoJs<'js> for Attempt {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        object!(ctx, {
            Operation: Count(self.operation),
            Number: self.number,
            IdempotencyKey: self.idempotency_key,
            Extra: self.extra,
        })
    }
}

impl<'js> IntoJs<'js> for Outcome {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        match self {
            Self::Value(json) => object!(ctx, { Tag: Name::Value, Val: json }),
            Self::Events(events) => object!(ctx, { Tag: Name::Events, Val: events }),
            Self::Failed(failure) => object!(ctx, { Tag: Name::Failed, Val: failure }),
        }
    }
}

impl<'js> IntoJs<'js> for Progress {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        match self {
            Self::Finished((operation, outcome)) => finished(ctx, operation, outcome),
            Self::Execute(attempts) => object!(ctx, { Tag: Name::Execute, Val: attempts }),
        }
    }
}

impl<'js> IntoJs<'js> for Stopped {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        object!(ctx, { Operation: Count(self.operation), Reason: self.reason })
    }
}

impl<'js> IntoJs<'js> for BodiesTurn {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        object!(ctx, { Stop: self.stop, Start: self.start })
    }
}

impl<'js> IntoJs<'js> for Turn {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        match self {
            Self::Finished((operation, outcome)) => finished(ctx, operation, outcome),
            Self::Bodies(turn) => object!(ctx, { Tag: Name::Bodies, Val: turn }),
            Self::Wave(attempts) => object!(ctx, { Tag: Name::Wave, Val: attempts }),
        }
    }
}

fn finished<'js>(ctx: &Ctx<'js>, operation: u64, outcome: Outcome) -> Result<Value<'js>> {
    let pair = Array::new(ctx.clone())?;
    pair.set(0, Count(operation))?;
    pair.set(1, outcome)?;
    object!(ctx, { Tag: Name::Finished, Val: pair })
}

/// Reads `{tag: "ok", val: JSON}` or `{tag: "err", val: FAILURE}`.
pub fn completion(tagged: Object<'_>) -> Result<std::result::Result<String, Failure>> {
    let value: Value = tagged.get(Name::Val)?;
    if &*tagged.get::<_, Text>(Name::Tag)? == "ok" {
        return Ok(Ok(value.get::<Text>()?.to_owned()));
    }
    let failure: Object = value.get()?;
    Ok(Err(Failure {
        code: failure.get::<_, Text>(Name::Code)?.to_owned(),
        message: failure.get::<_, Text>(Name::Message)?.to_owned(),
        retryable: failure.get::<_, Coerced<bool>>(Name::Retryable)?.0,
        extra: failure.get::<_, Option<Text>>(Name::Extra)?.map(|extra| extra.to_owned()),
    }))
}

/// Throws a refusal as an object whose `payload` is the failure.
fn or_throw<T>(ctx: &Ctx<'_>, answer: std::result::Result<T, Failure>) -> Result<T> {
    answer.or_else(|failure| {
        let error = rquickjs::Exception::from_message(ctx.clone(), &failure.message)?;
        error.set(Name::Payload, failure)?;
        Err(error.throw())
    })
}

fn begun(ctx: &Ctx<'_>, answer: std::result::Result<u64, Failure>) -> Result<Count> {
    or_throw(ctx, answer).map(Count)
}

pub fn define_operations(exports: &Exports<'_>) -> Result<()> {
    use operations::*;
    exports.function("step", |ctx: Ctx, name: Text, options| begun(&ctx, step(&name, &text(options))))?;
    exports.function("call", |ctx: Ctx, task: Text, input: Text, options| {
        begun(&ctx, call(&task, &input, &text(options)))
    })?;
    exports.function("waitForEvent", |ctx: Ctx, name: Text, kind: Text, timeout, options| {
        begun(&ctx, wait_for_event(&name, &kind, count(timeout), &text(options)))
    })?;
    exports.function("takeEvents", |ctx: Ctx, name: Text, kind: Text, limit: Optional<u32>, options| {
        begun(&ctx, take_events(&name, &kind, limit.0.flatten(), &text(options)))
    })?;
    exports.function("sleep", |ctx: Ctx, name: Text, duration: Count, options| {
        begun(&ctx, sleep(&name, duration.0, &text(options)))
    })?;
    exports.function("sleepUntil", |ctx: Ctx, name: Text, time: Count, options| {
        begun(&ctx, sleep_until(&name, time.0, &text(options)))
    })?;
    exports.function("publish", |ctx: Ctx, topic: Text, payload: Text, options| {
        begun(&ctx, publish(&topic, &payload, &text(options)))
    })?;
    exports.function("startChild", |ctx: Ctx, name: Text, handler: Text, input: Text, options| {
        begun(&ctx, start_child(&name, &handler, &input, &text(options)))
    })?;
    exports.function("awaitChild", |ctx: Ctx, name: Text, run: Text, options| {
        begun(&ctx, await_child(&name, &run, &text(options)))
    })?;
    exports.function("cancelChild", |ctx: Ctx, name: Text, run: Text, options| {
        begun(&ctx, cancel_child(&name, &run, &text(options)))
    })?;
    exports.function("sendEvent", |ctx: Ctx, name: Text, run: Text, kind: Text, payload: Text, options| {
        begun(&ctx, send_event(&name, &run, &kind, &payload, &text(options)))
    })?;
    exports.function("ask", |ctx: Ctx, name: Text, run: Text, kind: Text, payload: Text, options| {
        begun(&ctx, ask(&name, &run, &kind, &payload, &text(options)))
    })?;
    exports.function("getState", |ctx: Ctx, name: Text, run: Text, options| {
        begun(&ctx, get_state(&name, &run, &text(options)))
    })?;
    exports.function("createLink", |ctx: Ctx, name: Text, run: Text, options| {
        begun(&ctx, create_link(&name, &run, &text(options)))
    })?;
    exports.function("createHook", |ctx: Ctx, name: Text, kind: Text, options| {
        begun(&ctx, create_hook(&name, &kind, &text(options)))
    })?;
    exports.function("next", |ctx: Ctx| or_throw(&ctx, next()))?;
    exports.function("complete", |step: Count, outcome: Object| {
        completion(outcome).map(|outcome| complete(step.0, outcome.as_deref()))
    })?;
    exports.function("abandon", |loser: Count| abandon(loser.0))?;
    exports.function("answer", |ctx: Ctx, event: Text, outcome: Object, options| {
        or_throw(&ctx, answer(&event, completion(outcome)?.as_deref(), &text(options)))
    })?;
    exports.function("patched", |ctx: Ctx, name: Text| or_throw(&ctx, patched(&name)))?;
    exports.function("continueAsNew", |input: Text, options| continue_as_new(&input, &text(options)))
}

pub fn define_turns(exports: &Exports<'_>) -> Result<()> {
    use turns::*;
    exports.function("nextTurn", |ctx: Ctx| or_throw(&ctx, next_turn()))?;
    exports.function("enter", |step: Count| enter(step.0))?;
    exports.function("leave", leave)?;
    exports.function("idle", idle)
}

pub fn define_context(exports: &Exports<'_>) -> Result<()> {
    use context::*;
    exports.function("info", info)?;
    exports.function("config", |key: Text| config(&key))?;
    exports.function("configKeys", config_keys)?;
    exports.function("secret", |ctx: Ctx, name: Text| or_throw(&ctx, secret(&name)))?;
    exports.function("httpFailure", |authority: Text| http_failure(&authority))?;
    exports.function("decodeReply", |reply: Count| decode_reply(reply.0))?;
    exports.function("reportStatus", |ctx: Ctx, message: Text, options| {
        or_throw(&ctx, report_status(&message, &text(options)))
    })?;
    exports.function("reportProgress", |ctx: Ctx, stage: Text, current, total, options| {
        or_throw(&ctx, report_progress(&stage, count(current), count(total), &text(options)))
    })?;
    exports.function("reportUsage", |ctx: Ctx, metric: Text, amount: Coerced<f64>, options| {
        or_throw(&ctx, report_usage(&metric, amount.0, &text(options)))
    })?;
    exports.function("setLabel", |ctx: Ctx, name: Text, value, options| {
        or_throw(&ctx, set_label(&name, text(value).as_deref(), &text(options)))
    })?;
    exports.function("setState", |ctx: Ctx, key: Text, value, options| {
        or_throw(&ctx, set_state(&key, text(value).as_deref(), &text(options)))
    })?;
    exports.function("emit", |ctx: Ctx, chunk: Text, options| or_throw(&ctx, emit(&chunk, &text(options))))
}

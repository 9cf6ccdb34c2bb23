//! Uses most of the SDK. The handler is also its own child, which continues as new until `rounds` is 0.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use stepwell_sdk::{Attempt, Context, Either, Event, Failure, Info, OnExhausted, Result};
use stepwell_sdk::{handler, http, join, join_all, map, race, race_all};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(serde::Deserialize)]
struct Order {
    item: Option<String>,
    rounds: Option<u32>,
}

async fn charge(item: &str, attempt: Attempt) -> Result<Value> {
    let request = http::post("https://shop.example/charge").header("idempotency-key", &*attempt.key);
    let receipt: Value = request.json(item).send().await?.json().await?;
    let stock = http::get("https://shop.example/stock").any_status().send().await?;
    attempt.report_usage("cents", 42.0)?;
    attempt.emit("charged")?;
    Ok(json!([receipt, stock.status(), stock.text().await?, attempt.number, attempt.secret("key")?]))
}

#[handler]
async fn frozen(ctx: Context, order: Order) -> Result<Value> {
    let Info { id, handler, namespace, parent, .. } = ctx.info();
    match order.rounds {
        Some(0) => return Ok(json!([parent, ctx.wait_for_event::<Value>("go").await?.payload])),
        Some(rounds) => return ctx.continue_as_new(&json!({"rounds": rounds - 1})).await,
        None => ctx.report_status("charging"),
    }
    ctx.report_progress("order", Some(1), Some(2))?;
    ctx.report_usage("orders", 1.0)?;
    let item = order.item.unwrap_or_default();
    let step = ctx.step("charge", |attempt| charge(&item, attempt)).attempts(2).delay(HOUR).backoff(2.0);
    let paid = step.timeout(HOUR).on_exhausted(OnExhausted::Block).fingerprint(&item).interrupt_on("stop").await?;
    let refuse = async |_| Err::<(), _>(Failure::permanent("refused", "no").with_details(&[1]));
    let failure = ctx.step("refuse", refuse).await.unwrap_err();
    let double = |number: u32| ctx.step("double", async move |_| Ok(number * 2));
    let (mapped, joined) = join(map([1, 2], 1, |number| double(number).into_future()), join_all([double(3)])).await;

    let approval = ctx.wait_for_event::<bool>("approval").name("ask").prompt("Ship it?");
    let Either::First(approval) = race(approval, ctx.sleep("deadline", 48 * HOUR)).await else { panic!("too late") };
    let Event { payload: approved, accepted_at, .. } = approval?;
    let notes = ctx.take_events::<String>("note").limit(5).await?;
    let missing = ctx.wait_for_event::<()>("never").timeout(HOUR).await?;
    let (first, _) = race_all([3, 1].map(|hours| ctx.sleep_until("until", accepted_at + hours * 2 * HOUR))).await;

    let child = ctx.start_child(&handler, &json!({"rounds": 1})).id("kid").label("a", "b").budget("cents", 9.0).await?;
    ctx.send_event(&child, "go", &7).await?;
    let output: Value = ctx.await_child(&child).await?;
    let hook = ctx.create_hook("called").key_header("x-delivery").await?;
    ctx.publish("shipped", &item).await?;
    Ok(json!({
        "info": [id, handler, namespace, ctx.config("currency"), ctx.patched("new")?, hook.contains("/hooks/")],
        "steps": [paid, mapped?, joined.into_iter().collect::<Result<Vec<_>>>()?],
        "failure": [failure.code(), failure.message(), failure.is_retryable(), failure.details()],
        "events": [approved, notes[0].payload, missing.is_none(), first],
        "child": [child, output],
        "now": SystemTime::UNIX_EPOCH.elapsed()?.as_secs(),
    }))
}

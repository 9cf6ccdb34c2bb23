//! Uses what the SDK gained in release 2. By its input, the handler is an order, an account or a webhook.

use std::time::Duration;

use serde_json::{Value, json};
use stepwell_sdk::{Attempt, Blob, Context, Either, Failure, Result, Shared, Start, WebhookReply, WebhookRequest};
use stepwell_sdk::{handler, http, race};

const SECOND: Duration = Duration::from_secs(1);

fn new_account() -> Start {
    Start::new("frozen", &json!({})).label("kind", "account").priority(5)
}

/// Adds up the amounts that it is asked to, until the event `close`.
async fn account(ctx: Context) -> Result<u32> {
    let total = Shared::new(0);
    ctx.on_ask("add", async move |amount: u32| {
        if amount == 0 {
            return Err(Failure::permanent("nothing", "the amount is 0"));
        }
        let booked: u32 = ctx.step("book", async move |_| Ok(amount)).await?;
        total.update(|total| *total += booked);
        ctx.set_state("total", &total.get())?;
        Ok(total.get())
    })?;
    ctx.wait_for_event::<()>("close").await?;
    ctx.finish_asks().await?;
    Ok(total.get())
}

async fn webhook(ctx: Context, request: WebhookRequest) -> Result<WebhookReply> {
    let verify = async |attempt: Attempt| Ok(request.header("X-Signature") == Some(&attempt.secret("key")?));
    if !ctx.step("verify", verify).await? {
        return Ok(WebhookReply::new(401).text("forged"));
    }
    let amount = &request.json::<Value>()?["amount"];
    let total: u32 = ctx.ask(&request.query["account"], "add", amount).start(new_account()).await?;
    WebhookReply::new(200).header("x-method", &request.method).json(&json!({"total": total}))
}

async fn endless(attempt: Attempt) -> Result<()> {
    attempt.sleep(60 * SECOND).await;
    Ok(())
}

async fn price(ctx: Context, item: &str) -> Result<u32> {
    let fetch = async |_| http::get("https://shop.example/old").send().await?.json::<u32>().await;
    let cents = ctx.step("price", fetch).throttle("shop").throttle_key(item).await?;
    ctx.step("check", async |_| Ok(cents)).await
}

async fn write(item: &str, attempt: Attempt) -> Result<Blob> {
    let mut writer = attempt.blob_writer("text/plain")?;
    writer.write(item).await?;
    writer.write(",4.20").await?;
    let draft = writer.finish().await?;
    attempt.put_blob(attempt.get_blob(&draft).await?).media_type("text/csv").await
}

async fn order(ctx: Context, item: &str) -> Result<Value> {
    ctx.set_label("item", Some(item))?;
    ctx.set_state("draft", &true)?;
    let Either::Second(cents) = race(ctx.step("endless", endless), price(ctx, item)).await else { panic!("too late") };

    let written = ctx.step("write", |attempt| write(item, attempt)).await?;
    let call = ctx.call::<Blob>("print", &written).queue("backend").heartbeat(10 * SECOND);
    let printed = call.attempts(2).delay(SECOND).await?;
    let read = ctx.step("read", async |attempt| attempt.get_blob(&printed).range(5..9).await?.text().await).await?;

    let ask = ctx.ask::<u32>("peer", "add", &5).start(new_account());
    let reply = ask.idempotency_key("once").timeout(3600 * SECOND).await?;
    let state: Value = ctx.get_state("peer").name("peek").await?;
    ctx.send_event("peer", "close", &()).idempotency_key("close").await?;
    let link = ctx.create_link("peer").ttl(3600 * SECOND).await?;
    let hook = ctx.create_hook("approved").once().await?;
    ctx.set_label("item", None)?;
    ctx.set_state("draft", &())?;
    let total = account(ctx).await?;
    Ok(json!({
        "winner": [1, cents?],
        "blobs": [written, read],
        "peer": [reply, state],
        "urls": [link.contains("/links/"), hook.contains("/hooks/")],
        "total": total,
    }))
}

#[handler]
async fn frozen(ctx: Context, input: Value) -> Result<Value> {
    Ok(match input["item"].as_str() {
        Some(item) => order(ctx, item).await?,
        None if input["method"].is_null() => account(ctx).await?.into(),
        None => serde_json::to_value(webhook(ctx, serde_json::from_str(&input.to_string())?).await?)?,
    })
}

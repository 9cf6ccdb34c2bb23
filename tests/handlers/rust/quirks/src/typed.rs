//! Asks, state and requests, read as the handler's own types.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepwell_sdk::{Context, Failure, Result, Shared, Start, WebhookReply, WebhookRequest};

/// An item and its count.
type Line = (String, u32);
type Cart = BTreeMap<String, u32>;

pub async fn keeps_a_cart(ctx: Context) -> Result<Value> {
    let total = Shared::new(0);
    ctx.on_ask("add", async move |(item, count): Line| {
        if count == 0 {
            return Err(Failure::permanent("empty-line", "the count is 0").with_details(&(item, count)));
        }
        let count = ctx.step("reserve", async |_| Ok(count)).await?;
        total.update(|total| *total += count);
        ctx.set_state("total", &total.get())?;
        Ok(Cart::from([("total".into(), total.get())]))
    })?;
    ctx.on_ask("ratio", async |()| Ok(f64::NAN))?;
    if let Err(cancel) = total.until(|&total| total >= 3).await {
        return ctx.step("release", async |_| Ok(json!([cancel.code(), total.get()]))).await;
    }
    ctx.finish_asks().await?;
    Ok(json!(total.get()))
}

pub async fn asks_a_cart(ctx: Context) -> Result<Value> {
    let line = ("tea", 1);
    let reply: Cart = ctx.ask("cart", "add", &line).start(Start::new("quirks", "keeps-a-cart")).await?;
    let state: Cart = ctx.get_state("cart").await?;
    let code = |outcome: Result<Line>| outcome.err().map(|failure| failure.code().to_owned());
    Ok(json!([
        reply["total"],
        state["total"],
        code(ctx.ask("cart", "add", &line).await),
        code(ctx.get_state("cart").await)
    ]))
}

pub async fn answers_wrongly(ctx: Context) -> Result<Value> {
    ctx.on_ask("finish", async move |_: Value| ctx.finish_asks().await)?;
    ctx.on_ask("parse", async |text: String| Ok(text.parse::<u32>()?))?;
    Ok(ctx.wait_for_event("go").await?.payload)
}

pub async fn shares_with_a_body(ctx: Context) -> Result<Value> {
    let shared = Shared::new(0);
    let change = async |_| {
        shared.set(1);
        Ok(Value::Null)
    };
    ctx.step("change", change).attempts(1).await
}

pub async fn echoes_requests(ctx: Context) -> Result<Value> {
    ctx.create_hook("request").await?;
    let mut replies = Vec::new();
    for _ in 0..5 {
        let request: WebhookRequest = ctx.wait_for_event("request").await?.payload;
        replies.push(match request.json::<Line>() {
            Ok((item, count)) => {
                WebhookReply::new(200).json(&json!({"item": item, "count": count, "bytes": request.bytes().len()}))?
            }
            Err(error) => {
                let seen =
                    format!("{} {} {}", request.method, request.header("X-Kind").unwrap_or_default(), error.code());
                WebhookReply::new(400).header("X-Seen", seen).bytes(request.bytes())
            }
        });
    }
    Ok(json!(replies))
}

pub fn replies_with_scalars() -> Result<Value> {
    let reply = WebhookReply::new(200);
    Ok(json!([reply.clone().json("a")?, reply.clone().json(&())?, reply.clone().text("a"), reply]))
}

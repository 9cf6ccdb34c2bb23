//! Makes each request that the setting `requests` describes, and describes the replies.
//!
//! A request has `url`, and may have `method`, `headers`, `body`, `redirect` and `read`, which is "text", "json" or
//! "bytes". A reply has `status`, `url`, `body`, and in `headers` the names of those that decoding concerns.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepwell_sdk::http::{self, Redirect};
use stepwell_sdk::{Context, Result};

pub async fn run(ctx: Context) -> Result<Value> {
    let mut results = Vec::new();
    for request in serde_json::from_str::<Vec<Value>>(&ctx.config("requests").unwrap_or_default())? {
        let result = ctx.step("exchange", async |_| exchange(&request).await).attempts(1).await;
        results.push(result.unwrap_or_else(|failure| json!({ "error": failure.code(), "message": failure.message() })));
    }
    Ok(results.into())
}

/// Keeps many replies of which it has read one chunk, and returns the length of one more.
pub async fn half_reads(ctx: Context, url: &str) -> Result<Value> {
    let body = async |_| {
        let mut kept = Vec::new();
        for _ in 0..20 {
            let mut reply = http::get(url).send().await?;
            reply.chunk().await?;
            kept.push(reply);
        }
        Ok(http::get(url).send().await?.bytes().await?.len().into())
    };
    ctx.step("read", body).attempts(1).await
}

/// Awaits the headers of many replies before it reads any body, and returns the bodies' total length.
pub async fn heads_first(ctx: Context, url: &str) -> Result<Value> {
    let body = async |_| {
        let mut length = 0;
        for reply in stepwell_sdk::join_all((0..30).map(|_| http::get(url).send())).await {
            length += reply?.bytes().await?.len();
        }
        Ok(length.into())
    };
    ctx.step("read", body).attempts(1).await
}

/// Makes more requests than a run may have open, reads none, and counts their outcomes.
pub async fn unread_replies(ctx: Context, url: &str) -> Result<Value> {
    let body = async |_| {
        let mut codes = BTreeMap::<String, u32>::new();
        for _ in 0..300 {
            let reply = http::request("POST", url).send().await;
            *codes.entry(reply.as_ref().map_or_else(|failure| failure.code(), |_| "ok").into()).or_default() += 1;
        }
        Ok(json!(codes))
    };
    ctx.step("post", body).attempts(1).await
}

async fn exchange(described: &Value) -> Result<Value> {
    let text = |key: &str| described[key].as_str();
    let mut request = http::request(text("method").unwrap_or("GET"), text("url").unwrap_or_default())
        .body(text("body").unwrap_or_default());
    for (name, value) in described["headers"].as_object().into_iter().flatten() {
        request = request.header(name, value.as_str().unwrap_or_default());
    }
    if let Some(mode) = text("redirect") {
        request = request.redirect(if mode == "manual" { Redirect::Manual } else { Redirect::Error });
    }
    let reply = request.send().await?;
    let mut headers = vec!["content-encoding", "content-length", "stepwell-extra"];
    headers.retain(|name| reply.header(name).is_some());
    let mut result = json!({ "status": reply.status(), "url": reply.url(), "headers": headers });
    result["body"] = match text("read") {
        Some("bytes") => reply.bytes().await?.into(),
        Some("json") => reply.json().await?,
        _ => reply.text().await?.into(),
    };
    Ok(result)
}

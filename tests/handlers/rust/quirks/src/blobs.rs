//! Uses of blobs that the probe has no word for.

use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};
use stepwell_sdk::{Attempt, Blob, Context, Result, http};

const MIB: usize = 1 << 20;

/// Drops one writer, interrupts a write of another, and writes lines to a third, which it copies and reads back.
pub async fn writers(ctx: Context) -> Result<Value> {
    let body = async |attempt: Attempt| {
        attempt.blob_writer("a/b")?.write(vec![0; 3 * MIB]).await?;

        let mut interrupted = attempt.blob_writer("a/b")?;
        while let Some(Ok(())) = interrupted.write(vec![0; 3 * MIB]).now_or_never() {}
        let refusal = interrupted.finish().await.err().map(|failure| failure.code().to_owned());

        let mut lines = attempt.blob_writer("text/csv")?;
        for number in 0..20_000 {
            lines.write(format!("{number:05}\n")).await?;
        }
        let blob = lines.finish().await?;
        let copying = http::post("http://blobs.stepwell.invalid/").header("content-type", "a/c");
        let copying = copying.header("stepwell-options", json!({"blobs": true, "body_blob": blob.id}).to_string());
        let copy: Blob = copying.send().await?.json().await?;
        let part = attempt.get_blob(&copy).range(65_532..=65_543).await?;
        let head = json!([part.status(), part.header("content-range"), part.header("content-length")]);
        Ok(json!([refusal, head, part.text().await?, copy.media_type]))
    };
    ctx.step("write", body).attempts(1).await
}

/// Asks for a blob's first chunk without waiting for it, and then hangs on a request.
pub async fn leaves_half_read(ctx: Context, url: &str) -> Result<Value> {
    let body = async |attempt: Attempt| {
        let mut reply = attempt.get_blob(&attempt.put_blob("text").await?).await?;
        reply.chunk().now_or_never();
        http::get(url).send().await?.json().await
    };
    ctx.step("read", body).attempts(1).timeout(Duration::from_secs(1)).await
}

/// Sends a blob that no socket's buffer can hold, and gives the reply's status.
pub async fn leaves_half_sent(ctx: Context, url: &str) -> Result<Value> {
    let body = async |attempt: Attempt| {
        let blob = attempt.put_blob(vec![0; 24 * MIB]).await?;
        Ok(http::post(url).blob(&blob).any_status().send().await?.status().into())
    };
    ctx.step("send", body).attempts(1).await
}
